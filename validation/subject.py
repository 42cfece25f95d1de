"""What the tests of a whole sampler need to know of it, and that knowledge for our own samplers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator

from sttm.model.corpus import Corpus
from sttm.model.counts import count, log_dirichlet
from sttm.model.simulation import draw_from_rows, simulate_like
from sttm.samplers.chain import Configuration, Sampler

if TYPE_CHECKING:
    from sttm.model.declaration import STTM


@dataclass(frozen=True)
class SamplerUnderTest:
    """A model and its sampler, as four functions. `latent` and `data` may be any objects.

    The functions must take all their randomness from the generator that they are given.

    Attributes:
        simulate: `(generator) -> (latent, data)`, a draw from the joint distribution.
        advance: `(latent, data, num_steps, generator) -> latent`, the sampler. For calibration,
            `latent` is None, and the sampler starts wherever it normally would.
        statistics: `(latent, data) -> {name: number}`. Those that mix the latent with the data,
            such as the log joint, catch the most.
        resimulate: `(latent, data, generator) -> data`, fresh data given the latent. Geweke's test
            uses it between steps, and without it keeps the data as they were drawn.
    """

    simulate: Callable[[Generator], tuple[Any, Any]]
    advance: Callable[[Any, Any, int, Generator], Any]
    statistics: Callable[[Any, Any], Mapping[str, float]]
    resimulate: Callable[[Any, Any, Generator], Any] | None = None


def sttm_under_test(
    sampler: Sampler, model: "STTM", layout: Corpus | None = None
) -> SamplerUnderTest:
    """Any `Sampler` of `model`, on corpora with the lengths and contexts of `layout`.

    The default layout is tiny, and has first, last, lone and empty documents.
    """
    if layout is None:
        layout = Corpus.from_ids([[[0, 0, 0], [0], [], [0, 0], [0, 0]], [[0, 0]], [[0], [0]]], 3)
    model.check(layout)

    def simulate(generator: Generator) -> tuple[Configuration, Corpus]:
        truth = simulate_like(model, layout, generator)
        return Configuration(truth.s, truth.z, truth.priors), truth.corpus

    def advance(
        initial: Configuration | None, corpus: Corpus, num_steps: int, generator: Generator
    ) -> Configuration:
        num_warmup = num_steps // 2 if initial is None else 0
        chain = sampler.start(corpus, int(generator.integers(2**63)), num_warmup, initial)
        for _ in range(num_steps):
            chain.sweep()
        return Configuration(chain.states(), chain.topics(), chain.priors())

    def resimulate(latent: Configuration, corpus: Corpus, generator: Generator) -> Corpus:
        # phi is independent of s and z until words are seen, so it comes from its prior.
        concentration = np.full((model.num_topics, corpus.num_words), latent.priors.beta)
        phi = np.exp(log_dirichlet(concentration, generator))
        return replace(corpus, words=draw_from_rows(phi, latent.z, generator))

    def statistics(latent: Configuration, corpus: Corpus) -> dict[str, float]:
        s, z, priors = latent
        counts = count(corpus, s, z, model.num_states, model.num_topics)
        transitions, state_topics, topic_words = (np.sum(t * (t - 1.0)) / 2 for t in counts)
        same_document = np.diff(corpus.token_documents) == 0
        return {
            "log joint": counts.log_joint(priors),
            "first state": s[0],
            "states used": len(np.unique(s)),
            "topics used": len(np.unique(z)),
            "self-transitions": np.trace(counts.transitions.sum(axis=0)),
            "neighbouring tokens in one topic": np.sum((z[1:] == z[:-1]) & same_document),
            "pairs of like transitions": transitions,
            "pairs in one state and topic": state_topics,
            "pairs in one topic and word": topic_words,
        } | {name: getattr(priors, name) for name in model.learned_priors}

    return SamplerUnderTest(simulate, advance, statistics, resimulate)
