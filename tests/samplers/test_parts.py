"""Channels, observations and subjects, alone and together. Each false-alarm rate is 1e-5."""

from dataclasses import replace
from functools import cache, partial

import jax
import numpy as np
import pytest
from numpyro.infer import MCMC

from sttm import STTM, Corpus, InputError, simulate
from sttm.model import marginal_model
from sttm.model.counts import count_parts
from sttm.model.simulation import generate_from
from sttm.samplers import BlockedGibbs, CollapsedGibbs, ReferenceGibbs, UncollapsedGibbs
from sttm.samplers.blocked.block_draw import draw_block
from sttm.samplers.blocked.glide import glide
from sttm.samplers.collapsed.topic_pass import update_topics
from sttm.samplers.warmup import search
from sttm.samplers.warmup.short_run import ShortRuns, run_afresh
from sttm.validation import check_joint, exact_posterior, sttm_under_test
from sttm.validation.agreement import adjusted_rand_index
from sttm.validation.this_model.witnesses import as_chains_label
from tests.samplers.test_moves import FALSE_ALARM_RATE, after_move, exact_draws, p_value

PLAIN = STTM(2, 2, 0.5, 0.25, 0.4, eta=0.3)
SUBJECTS = replace(PLAIN, num_subjects=2, mu=0.8, kappa=0.35, delta=0.15)


def with_channels(corpus):
    return replace(corpus, channel_names=("a", "b"), channel_offsets=[0, 2, corpus.num_words])


def observed(corpus):
    """The documents have two values, none and one of the first variable."""
    first = corpus.with_observation("first", [0, 0, 2], [1, 1, 0], "abc")
    return first.with_observation("second", [1, 2], [1, 0], "ab")


SMALL = Corpus.from_ids([[[2, 0], [0]], [[2]]], 5)
CASES = {
    "channels": (PLAIN, with_channels(Corpus.from_ids([[[2, 0, 3], [], [1]], [[0, 2]]], 5))),
    "observations": (PLAIN, observed(SMALL)),
    "subjects": (SUBJECTS, SMALL),
    "more subjects than lanes": (
        replace(SUBJECTS, num_states=1, num_topics=1, num_subjects=9),
        Corpus.from_ids([[[0, 0]], [[0]]], 2),
    ),
    "small priors": (replace(SUBJECTS, mu=1e-3, kappa=1e-3, delta=1e-3), SMALL),
    "all": (SUBJECTS, observed(with_channels(SMALL)).with_contexts([0, 1, 1])),
}


def glide_each(chain):
    for channel in chain.channels:
        glide(chain, steps=4, step_size=1.3, channel=channel)


MOVES = {"block": draw_block, "topics": update_topics, "glide": glide_each}


@cache
def posterior_of(case):
    return as_chains_label(exact_posterior(*CASES[case]), *CASES[case])


def p_after(move, case, model=None):
    posterior, (own, corpus) = posterior_of(case), CASES[case]
    moved = after_move(BlockedGibbs, move, model or own, corpus, exact_draws(posterior, 6_000))
    return p_value(posterior.index(moved), posterior.probabilities)


@pytest.mark.parametrize(
    ("case", "move"),
    [
        *((case, "block") for case in CASES),
        ("all", "topics"),
        ("all", "glide"),
        ("channels", "glide"),
    ],
)
def test_a_move_leaves_the_posterior_invariant(case, move):
    assert p_after(MOVES[move], case) > FALSE_ALARM_RATE


@pytest.mark.parametrize("prior", ["eta", "mu", "kappa", "delta"])
def test_a_move_with_one_wrong_prior_is_caught(prior):
    assert p_after(draw_block, "all", replace(SUBJECTS, **{prior: 4.0})) < FALSE_ALARM_RATE


@pytest.mark.parametrize("case", ["channels", "observations", "subjects", "all"])
def test_the_log_joint_is_the_declarations(case):
    model, corpus = CASES[case]
    posterior, evidence = posterior_of(case), exact_posterior(model, corpus).log_evidence
    chain = BlockedGibbs(model).start(corpus, 0, 0)
    for _ in range(20):
        chain.sweep()
        exact = np.log(posterior.probability({"s": chain.states(), "z": chain.topics()}))
        assert chain.log_joint() == pytest.approx(exact + evidence, rel=1e-10)


@pytest.mark.parametrize("case", ["channels", "observations", "subjects"])
def test_gewekes_test_passes_with_every_prior_learned(case):
    """`sttm verify` has all parts together."""
    model = STTM(2, 3, num_subjects=CASES[case][0].num_subjects)
    subject = sttm_under_test(BlockedGibbs(model), model, CASES[case][1])
    assert check_joint(subject, num_replicates=250).ok


@pytest.fixture(scope="module")
def planted():
    model = STTM(3, 3, 0.05, 0.1, 1.0, num_subjects=4, eta=1.0, mu=20.0, kappa=0.1, delta=0.1)
    sizes = {"num_sequences": 40, "sequence_length": 12, "observed": {"ward": 4}}
    lengths = {"a": np.resize([12, 0, 20], 480), "b": 8}
    drawn = simulate(model, num_words={"a": 60, "b": 30}, document_length=lengths, **sizes)
    # Under the prior, two states often have the same topic and cannot be told apart.
    distinct = drawn.parameters | {"theta_0": np.eye(3), "theta_1": np.eye(3)}
    corpus, s, _ = generate_from(model, distinct, drawn.corpus)
    return drawn._replace(corpus=corpus, s=s)


@pytest.mark.parametrize("sampled", [False, True])
def test_warm_up_and_short_runs_find_planted_states_and_keep_true_counts(
    planted, sampled, monkeypatch
):
    if sampled:
        monkeypatch.setattr(search, "DOCUMENTS_PER_STATE", 100)
        monkeypatch.setattr(search, "TOKENS_PER_STATE", 1)
    corpus = planted.corpus
    chain = BlockedGibbs(STTM(3, 3, num_subjects=4)).start(corpus, 0, 0)
    for move in [*(partial(search.run_round, number=n) for n in range(6)), run_afresh]:
        move(chain)
        model, place = chain.model, chain.configuration()
        expected = count_parts(model.parts, model.sizes(corpus), corpus, place.s, place.z)
        np.testing.assert_equal(chain.tables(), expected)
        assert adjusted_rand_index(place.s, planted.s) > 0.8


@pytest.mark.parametrize("kernel", [BlockedGibbs, ShortRuns])
def test_a_snapshot_resumes_bit_for_bit(planted, kernel):
    sampler = kernel(STTM(3, 3, num_subjects=4))
    chain = sampler.start(planted.corpus, 0, 50)
    for _ in range(3):
        copy = sampler.restore(planted.corpus, chain.snapshot())
        for _ in range(10 if kernel is BlockedGibbs else 1):
            chain.sweep(), copy.sweep()
        np.testing.assert_equal(copy.snapshot(), chain.snapshot())
    with pytest.raises(InputError, match="y"):
        sampler.restore(planted.corpus, chain.snapshot() | {"y": chain.snapshot()["y"] + 1})


def test_mcmc_keeps_the_parameters_of_every_part():
    model, corpus = STTM(2, 3, num_subjects=4), CASES["all"][1]
    shapes = {"phi_1": (3, 3), "psi_0": (2, 3), "omega": (2, 4), "chi_0": (4, 2), "rho": (2, 2)}
    run = partial(MCMC, num_warmup=2, num_samples=3, progress_bar=False)
    mcmc = run(BlockedGibbs(model, keep=shapes))
    mcmc.run(jax.random.key(0), corpus)
    draws = mcmc.get_samples()
    assert {name: draws[name].shape[1:] for name in shapes} == shapes
    assert {"alpha_1", "eta_1", "kappa", "delta_0"} < draws.keys()
    with pytest.raises(InputError, match="Cannot keep .*theta_0"):
        run(BlockedGibbs(model, keep="theta")).run(jax.random.key(0), corpus)


@pytest.mark.parametrize("part", ["channels", "observations", "subjects"])
def test_code_that_lacks_a_part_refuses_it_by_name(part):
    model, corpus = CASES[part]
    for kernel in (CollapsedGibbs, ReferenceGibbs, UncollapsedGibbs):
        with pytest.raises(InputError, match=f"{kernel.__name__} .* has {part}"):
            kernel(model).start(corpus, 0, 0)
    with pytest.raises(InputError, match=f"marginal_model .* has {part}"):
        marginal_model(model)(corpus)


@pytest.mark.parametrize("tokens", [0, 1])
def test_a_corpus_with_almost_no_tokens_can_be_searched(planted, tokens):
    corpus = planted.corpus.keep_tokens(np.arange(planted.corpus.num_tokens) < tokens)
    chain = BlockedGibbs(STTM(3, 3, num_subjects=4)).start(corpus, 0, 0)
    for move in [*(partial(search.run_round, number=n) for n in range(6)), run_afresh, glide_each]:
        move(chain)
        assert np.isfinite(chain.log_joint())
        assert chain.tables()["state_sources"].sum() == tokens
