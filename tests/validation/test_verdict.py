"""The verdict on runs that are constructed to be good or bad.

Draws are independent unless a test says otherwise, so that R-hat's limit is over 10 standard
deviations away, and a good run fails by chance less than once in a million.
"""

import numpy as np
import pytest
from scipy.signal import lfilter

from sttm.model import Corpus
from sttm.model.counts import count_transitions, tabulate
from sttm.validation.convergence.monitors import Draws, Outcomes, Text
from sttm.validation.convergence.statistics import assess, load_arviz, r_hat_limit
from sttm.validation.convergence.verdict import judge

DOCUMENTS = 300
TRUTH = np.random.default_rng(0).choice(3, DOCUMENTS, p=[0.5, 0.3, 0.2])
LAYOUT = Corpus.from_ids([[[0]] * DOCUMENTS], 1)


def good_states(chains=4, length=300, seed=1):
    generator = np.random.default_rng(seed)
    noise = generator.integers(3, size=(chains, length, DOCUMENTS))
    return np.where(generator.random(noise.shape) < 0.05, noise, TRUTH)


def run(states, num_states=3, **scalars):
    """Each document is one token, whose word and topic are its true state."""
    shape, generator = states.shape[:2], np.random.default_rng(2)
    noise = {name: generator.normal(size=shape) for name in ("log_joint", "log_likelihood")}
    moves = np.array([[count_transitions(LAYOUT, s, num_states)[0] for s in c] for c in states])
    topics = np.array([[tabulate((s, TRUTH), (num_states, 3)) for s in c] for c in states])
    words, prior = np.broadcast_to(np.diag(np.bincount(TRUTH)), (*shape, 3, 3)), np.full(shape, 0.5)
    return Draws(
        scalars=noise | scalars,
        states=states.astype(np.uint8),
        documents=np.arange(DOCUMENTS),
        transitions=Outcomes(moves, prior),
        texts=[Text(Outcomes(topics, prior), Outcomes(words, prior, ("a", "b", "c"), 5))],
    )


def noise(seed=3, length=300):
    return np.random.default_rng(seed).normal(size=(4, length))


def test_a_good_run_passes():
    mixing = judge(run(good_states()))
    assert mixing.status == "converged"
    assert mixing.agreement.poolable == (0, 1, 2, 3)
    assert mixing.agreement.adjusted_rand == pytest.approx(1)


def test_labels_permuted_between_chains_or_midway_change_nothing():
    states = good_states()
    switched = states.copy()
    switched[1] = np.array([2, 0, 1])[states[1]]
    switched[0, 120:] = np.array([1, 0, 2])[states[0, 120:]]
    plain, permuted = judge(run(states)), judge(run(switched))
    assert plain[:3] == permuted[:3]
    assert plain.table.equals(permuted.table)


@pytest.mark.parametrize("leader", [0, 2])
def test_a_chain_in_another_mode_fails_though_its_likelihood_is_the_same(leader):
    states = good_states()
    states[2] = np.where(states[2] == 2, 1, states[2])
    states[2, :, :100] = np.where(states[2, :, :100] == 0, 2, states[2, :, :100])
    mixing = judge(run(states), leader)
    assert mixing.status == "different modes"
    assert sorted(mixing.agreement.groups) == [(0, 1, 3), (2,)]
    assert mixing.agreement.poolable == ((2,) if leader == 2 else (0, 1, 3))
    assert "fewer states" in mixing.advice


def test_a_small_real_state_that_one_chain_lacks_fails():
    states = good_states()
    states[1:, :, :6] = 3
    assert judge(run(states, 4)).status == "different modes"


def test_chains_with_the_same_states_but_another_likelihood_fail():
    for name in ("log_likelihood", "log_joint"):
        mixing = judge(run(good_states(), **{name: noise() - [[0], [0], [8], [0]]}))
        assert mixing.status == "different modes"
        assert "chain 2" in mixing.reason


def test_two_chains_fixed_at_one_state_and_two_moving_between_others_fail():
    states = good_states()
    states[:2, :, 7] = 1
    states[2:, :, 7] = 2 * (noise()[2:] > 0)
    assert load_arviz().rhat(states[:, :, 7].astype(float), method="z_scale") < 1.01
    mixing = judge(run(states))
    assert mixing.status != "converged"
    assert "same_state[7," in mixing.reason


def test_a_drifting_chain_fails():
    climbing = noise()
    climbing[3] -= np.linspace(12, 0, 300)
    mixing = judge(run(good_states(), log_likelihood=climbing))
    assert mixing.status == "drifting"
    assert "warm-up" in mixing.advice


def test_rare_dips_from_one_level_are_not_a_drift():
    level = np.full((4, 300), -200.0)
    level[:, 240:280] -= 3
    assert judge(run(good_states(), log_likelihood=level)).status == "too few draws"


def test_a_chain_that_reaches_the_others_midway_is_drifting_and_not_settled():
    states, level = good_states(), noise()
    states[2, :140] = np.minimum(states[2, :140], 1)
    level[2, :140] -= 30
    assert judge(run(states, log_likelihood=level)).status == "drifting"


def test_slow_mixing_fails_unless_only_the_topic_priors_are_slow():
    slow = lfilter([1], [1, -0.97], noise(length=1300))[:, 1000:]
    mixing = judge(run(good_states(), gamma=slow))
    assert mixing.status == "too few draws"
    assert "Resume" in mixing.advice
    mixing = judge(run(good_states(), alpha=slow))
    assert mixing.status == "converged"
    assert not mixing.table.at["alpha", "passed"]


@pytest.mark.parametrize(
    ("length", "budget", "status"),
    [(300, 0, "too few draws"), (1000, 0, "too slow"), (1000, 32_000, "too few draws")],
)
def test_chains_that_never_overlap_are_given_up_once_the_budget_cannot_do(length, budget, status):
    apart = noise(length=length) + 3 * np.arange(4)[:, None]
    mixing = judge(run(good_states(length=length), gamma=apart), budget=budget)
    assert mixing.status == status
    assert ("Resume" in mixing.advice) == (status == "too few draws")


@pytest.mark.parametrize(
    ("chains", "length", "advice"),
    [(4, 1, "more samples"), (4, 5, "more samples"), (1, 900, "4 chains")],
)
def test_a_few_draws_or_one_chain_never_pass(chains, length, advice):
    mixing = judge(run(good_states(chains, length)))
    assert mixing.status != "converged"
    assert advice in mixing.advice


def test_constant_draws_are_counted_and_a_frozen_run_fails():
    mixing = judge(run(good_states(), gamma=np.full((4, 300), 0.1)))
    assert not mixing.table.at["gamma", "assessable"]
    assert np.isnan(mixing.table.at["gamma", "ess_bulk"])
    frozen = run(np.tile(TRUTH, (4, 300, 1)), log_joint=np.full((4, 300), -7.3))
    assert judge(frozen).status == "not assessable"


@pytest.mark.parametrize("name", ["log_likelihood", "alpha"])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_one_draw_that_is_not_finite_fails(name, value):
    spoiled = noise()
    spoiled[1, 17] = value
    mixing = judge(run(good_states(), **{name: spoiled}))
    assert mixing.status == "not assessable"
    assert name in mixing.reason


def test_duplicates_of_different_states_pass_as_one():
    states, generator = good_states(), np.random.default_rng(4)
    wandering = 0.3 + 0.15 * np.sin(np.arange(300) / 60)[:, None]
    for chain, copied in enumerate([0, 0, 1, 2]):
        states[chain][
            (states[chain] == copied) & (generator.random(states[0].shape) < wandering)
        ] = 3
    mixing = judge(run(states, 4))
    assert mixing.status == "converged"
    assert mixing.agreement.distinct_states()[0].tolist() == [0, 1, 2, 0]


def test_spare_states_pass():
    states, generator = good_states(), np.random.default_rng(4)
    for chain, borrowed in enumerate(generator.integers(DOCUMENTS, size=(4, 10, 2))):
        states[chain, np.arange(300)[:, None], np.repeat(borrowed, 30, axis=0)] = 3
    mixing = judge(run(states, 5))
    assert mixing.status == "converged"
    assert mixing.agreement.substantial[0].tolist() == [True] * 3 + [False] * 2


def test_statistics_are_those_of_arviz():
    values, arviz = noise().cumsum(axis=1), load_arviz()
    row = assess({"x": values}).loc["x"]
    assert row["r_hat"] == pytest.approx(float(arviz.rhat(values)), rel=1e-12)
    assert row["ess_bulk"] == pytest.approx(float(arviz.ess(values)), rel=1e-12)
    assert row["mcse"] == pytest.approx(arviz.mcse(values).item(), rel=1e-12)


def test_the_limit_allows_for_the_worst_of_many_quantities():
    # 100 stationary quantities with an ESS of 400. By design, this fails for 1 seed in 100.
    generator = np.random.default_rng(0)
    values = lfilter([1], [1, -2 / 3], generator.normal(size=(100, 4, 550)))[..., 50:]
    worst = assess(dict(enumerate(values)))["r_hat"].max()
    assert 1.01 < worst < r_hat_limit(100, 4) < 1.05
