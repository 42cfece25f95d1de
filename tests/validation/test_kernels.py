"""All three kernels, and NUTS, under the tests of whole samplers: false-alarm rate 1e-5 each."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpyro.infer import MCMC, NUTS

from sttm import STTM, Corpus, simulate
from sttm.model import marginal_model
from sttm.model.counts import count
from sttm.model.likelihood import sequence_log_likelihoods
from sttm.model.parameters import Parameters, Priors
from sttm.samplers import BlockedGibbs, CollapsedGibbs, UncollapsedGibbs
from sttm.validation import (
    check_against_enumeration,
    check_calibration,
    check_joint,
    compare_means,
    draw_chains,
    sttm_under_test,
)

KERNELS = [CollapsedGibbs, BlockedGibbs, UncollapsedGibbs]
FIXED, LEARNED = STTM(3, 2, alpha=1, beta=0.7, gamma=0.8), STTM(3, 2)
LAYOUT = Corpus.from_ids(
    [[[0, 1], [], [2]], [[0]], [[2], [1]]], 4, contexts=[["a", "b", "a"], ["b"], ["a", "a"]]
)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_joint_is_invariant(kernel):
    """`sttm verify` has learned priors."""
    report = check_joint(sttm_under_test(kernel(FIXED), FIXED, LAYOUT), num_replicates=500)
    assert report.ok, report


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.slow
def test_draws_are_calibrated(kernel):
    subject = sttm_under_test(kernel(LEARNED), LEARNED, LAYOUT)
    report = check_calibration(subject, num_replicates=150, num_draws=2, num_steps=30)
    assert report.ok, report


@pytest.mark.parametrize("prior", Priors._fields)
@pytest.mark.slow
def test_a_kernel_with_one_wrong_prior_fails_every_test(prior):
    wrong = CollapsedGibbs(replace(FIXED, **{prior: 0.1}))
    subject = sttm_under_test(wrong, FIXED)
    assert not check_joint(subject, num_replicates=500).ok
    assert not check_calibration(subject, num_replicates=150, num_draws=2, num_steps=30).ok
    assert not check_against_enumeration(wrong, FIXED, LAYOUT).ok


def test_a_prior_that_is_not_learned_fails():
    report = check_joint(sttm_under_test(CollapsedGibbs(STTM(3, 2, beta=0.4)), LEARNED))
    assert "beta" in report.failures


def of_parameters(corpus, draws, priors):
    """Quantities that no renaming changes, from a (chain, draw) nest of parameters."""

    def quantities(parameters):
        pi, theta, phi = parameters
        return {
            "log likelihood": sequence_log_likelihoods(corpus, pi, parameters.emissions).sum(),
            "staying": np.trace(pi[0]),
            "first word": pi[0, -1] @ parameters.emissions[:, corpus.words[0]],
            **{name: (table**2).sum() for name, table in parameters._asdict().items()},
        }

    rows = [[quantities(parameters) for parameters in chain] for chain in draws]
    found = {name: [[row[name] for row in chain] for chain in rows] for name in rows[0][0]}
    return found | {name: np.log(values) for name, values in priors.items()}


@pytest.mark.slow
def test_nuts_on_the_summed_out_model_agrees_with_every_kernel():
    model = STTM(2, 2, gamma=1, alpha=1)
    corpus = simulate(
        STTM(2, 2, 1, 1, 1),
        num_words=4,
        num_sequences=3,
        sequence_length=[1, 4, 7],
        document_length=3,
    ).corpus
    mcmc = MCMC(
        NUTS(marginal_model(model), target_accept_prob=0.85),
        num_warmup=300,
        # NUTS moves slowly through the funnel of a learned prior.
        num_samples=7_000,
        thinning=7,
        num_chains=2,
        chain_method="sequential",
        progress_bar=False,
    )
    with jax.enable_x64(True):
        mcmc.run(jax.random.key(0), corpus)
        sites = jax.tree.map(np.array, mcmc.get_samples(group_by_chain=True))
    chains = zip(sites["pi"][:, :, None], sites["theta"], sites["phi"], strict=True)
    nuts = [list(map(Parameters, *chain)) for chain in chains]
    reference = of_parameters(corpus, nuts, {name: sites[name] for name in model.learned_priors})

    generator = np.random.default_rng(0)

    def recover(s, z, *priors):
        logs = count(corpus, s, z, 2, 2).draw_log_parameters(Priors(*priors), generator)
        return Parameters(*map(np.exp, logs))

    for kernel in KERNELS:
        draws = draw_chains(kernel(model), corpus, num_chains=2, num_draws=5_000)
        draws = {name: values[:, ::5] for name, values in draws.items()}
        chains = zip(*(draws[name] for name in ("s", "z", *Priors._fields)), strict=True)
        gibbs = [list(map(recover, *chain)) for chain in chains]
        found = of_parameters(corpus, gibbs, {name: draws[name] for name in model.learned_priors})
        report = compare_means(found, reference)
        assert report.ok, (kernel, report)
