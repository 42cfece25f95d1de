"""Draws of this model against independent witnesses: enumeration, or another sampler."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.declaration import STTM
from sttm.samplers.chain import Sampler
from sttm.validation.enumeration import ExactPosterior, exact_posterior
from sttm.validation.means import MeansReport, judge_means

Arrays = dict[str, NDArray[Any]]

# Pairs are taken among this many documents, and this many tokens, spread through the corpus.
_MOST_PAIRED = 8


def draw_chains(
    sampler: Sampler,
    corpus: Corpus,
    *,
    num_chains: int = 4,
    num_warmup: int = 100,
    num_draws: int = 2_500,
    seed: int = 0,
) -> Arrays:
    """s, z, alpha, beta and gamma after each sweep, with leading axes (chain, draw)."""
    s = np.empty((num_chains, num_draws, corpus.num_documents), np.int32)
    z = np.empty((num_chains, num_draws, corpus.num_tokens), np.int32)
    priors = np.empty((num_chains, num_draws, 3))
    seeds = np.random.default_rng(seed).integers(2**63, size=num_chains).tolist()
    for number, chain_seed in enumerate(seeds):
        chain = sampler.start(corpus, chain_seed, num_warmup)
        for _ in range(num_warmup):
            chain.sweep()
        for draw in range(num_draws):
            chain.sweep()
            s[number, draw], z[number, draw] = chain.states(), chain.topics()
            priors[number, draw] = chain.priors()
    return {
        "s": s,
        "z": z,
        "alpha": priors[..., 0],
        "beta": priors[..., 1],
        "gamma": priors[..., 2],
    }


def label_free(values: Mapping[str, Any]) -> Arrays:
    """Quantities of s and z, where present, that renaming states or topics leaves alone."""
    quantities = {}
    for site, noun in (("s", "states"), ("z", "topics")):
        if site not in values or not (labels := np.asarray(values[site])).size:
            continue
        size = labels.shape[-1]
        chosen = np.unique(np.linspace(0, size - 1, _MOST_PAIRED).round().astype(int))
        for i, j in combinations(chosen, 2):
            quantities[f"{site}[{i}] = {site}[{j}]"] = labels[..., i] == labels[..., j]
        members = np.stack([(labels == label).sum(axis=-1) for label in np.unique(labels)])
        quantities[f"{noun} used"] = (members > 0).sum(axis=0)
        quantities[f"largest of the {noun}"] = members.max(axis=0)
        quantities[f"equal neighbours in {site}"] = (np.diff(labels) == 0).sum(axis=-1)
    return quantities


def judge_draws(
    posterior: ExactPosterior, draws: Mapping[str, Any], false_alarm_rate: float = 1e-5
) -> MeansReport:
    """Judge (chain, draw, ...) arrays of s, z or both against the exact posterior."""
    sites = [name for name in posterior.space.sites if name in draws]

    def quantities(values: Mapping[str, Any]) -> Arrays:
        values = {name: np.asarray(values[name]) for name in sites}
        found = label_free(values)
        if len(sites) == len(posterior.space.sites):
            # The floor keeps an impossible draw from giving an infinite mean and error.
            found["log posterior"] = np.log(np.maximum(posterior.probability(values), 1e-300))
        return found

    def moments(values: Mapping[str, Any]) -> NDArray[Any]:
        columns = np.stack(list(quantities(values).values()), axis=-1).astype(float)
        return np.stack([columns, columns**2], axis=1)

    sampled = quantities(draws)
    means, squares = posterior.expectation(moments, vectorized=True)
    variances = dict(zip(sampled, squares - means**2, strict=True))
    return judge_means(sampled, dict(zip(sampled, means, strict=True)), variances, false_alarm_rate)


def check_against_enumeration(
    sampler: Sampler,
    model: STTM,
    corpus: Corpus,
    *,
    num_chains: int = 4,
    num_draws: int = 2_500,
    false_alarm_rate: float = 1e-5,
    seed: int = 0,
) -> MeansReport:
    """Run any `Sampler` on a tiny corpus with fixed priors, and judge it against enumeration."""
    posterior = exact_posterior(model, corpus)
    draws = draw_chains(sampler, corpus, num_chains=num_chains, num_draws=num_draws, seed=seed)
    return judge_draws(posterior, draws, false_alarm_rate)
