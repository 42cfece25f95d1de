"""Pooling runs, support and blank text, on labels that are constructed and so are known.

Each limit is many standard deviations from its expectation: false alarms are under 1e-6.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from sttm.validation.agreement import adjusted_rand_index
from sttm.validation.agreement.alignment import memberships, summarise
from sttm.validation.agreement.blank import groups_differ, is_blank
from sttm.validation.agreement.consensus import find_consensus, without_strays
from sttm.validation.agreement.support import support

TRUTH = np.random.default_rng(0).integers(10, size=1000)


def noisy(truth, length, share, size, generator):
    """Draws in raw labels, in which this share of the documents are anywhere."""
    noise = generator.integers(size, size=(length, len(truth)))
    draws = np.where(generator.random(noise.shape) < share, noise, truth)
    return np.array([generator.permutation(size)[s] for s in draws], np.uint8)


def test_runs_that_each_merge_two_states_and_split_another_pool_into_the_truth():
    generator, runs = np.random.default_rng(1), []
    for _ in range(60):
        kept, lost, split = generator.choice(10, 3, replace=False)
        run = np.where(np.equal(TRUTH, lost), kept, TRUTH)
        run[np.equal(TRUTH, split) & (generator.random(len(run)) < 0.5)] = lost
        runs.append(noisy(run, 1, 0.2, 10, generator)[0])
    runs = np.array(runs)
    assert max(adjusted_rand_index(run, TRUTH) for run in runs) < 0.7
    assert adjusted_rand_index(summarise(runs, find_consensus(runs, 10, 8)).states, TRUTH) == 1


def test_runs_that_lack_a_small_state_do_not_swell_it():
    truth, generator = np.repeat([0, 1, 2], [500, 490, 10]), np.random.default_rng(1)
    split = [np.where(truth == 0, generator.choice([0, 0, 0, 2], 1000), 1) for _ in range(8)]
    runs = np.array([truth] * 12 + split, np.uint8)
    labels = find_consensus(runs, 3, 4)
    assert memberships(runs, labels).mean(axis=0).min() > 0.05
    shares = memberships(runs, without_strays(runs, labels)).mean(axis=0)
    assert sorted(shares) == pytest.approx([0.006, 0.494, 0.5])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 10), st.integers(1, 6), st.integers(1, 30), st.integers(0, 1000))
def test_each_run_is_matched_one_to_one(states, runs, documents, seed):
    draws = np.random.default_rng(seed).integers(states, size=(runs, documents), dtype=np.uint8)
    assert (np.sort(find_consensus(draws, states, 4)) == np.arange(states)).all()


def test_a_state_has_no_support_from_results_that_both_merge_it():
    merged = np.maximum(TRUTH, 1)
    found = support(np.eye(10)[TRUTH], [(TRUTH, 9 - TRUTH), (merged, merged)])
    assert found.tolist() == [0.5, 0.5] + [1] * 8
    assert np.isnan(support(np.eye(10)[TRUTH], [])).all()


def test_a_state_has_no_support_from_results_that_are_each_like_it_but_unlike_one_another():
    usual = np.repeat([0, 1], [100, 900])
    first, second = np.roll(usual, 17), np.roll(usual, -17)
    assert support(np.eye(2)[usual], [(first, second)]).tolist() == [0, 1]


def test_a_state_that_is_usual_only_by_its_size_has_no_support():
    memberships = np.repeat([[0.6, 0.4], [0, 1]], [970, 30], axis=0)
    usual = memberships.argmax(axis=1)
    assert support(memberships, [(usual, usual)]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("true_states", "copies", "share", "blank"),
    [
        (1, 10, 0, True),
        (10, 1, 1, True),
        (10, 1, 0.6, False),
        (2, 20, 0, False),
        (2, 1, 0.3, False),
    ],
)
def test_only_draws_with_nothing_in_common_are_blank(true_states, copies, share, blank):
    generator, size = np.random.default_rng(2), true_states * copies

    def draw():
        copied = TRUTH % true_states * copies + generator.integers(copies, size=len(TRUTH))
        return noisy(copied, 1, share, size, generator)[0]

    assert is_blank([np.array([draw() for _ in range(32)]) for _ in range(4)], size) == blank


def test_chains_that_keep_to_unrelated_states_are_not_blank():
    generator = np.random.default_rng(3)
    chains = [noisy(generator.permutation(TRUTH), 32, 0.1, 10, generator) for _ in range(4)]
    assert not is_blank(chains, 10)


def test_groups_differ_only_if_their_words_do():
    """Five false alarms in 40 would take a rate far above the nominal 1%: p < 0.0001."""
    generator, sequences = np.random.default_rng(0), np.arange(300) // 10
    by_turn, by_sequence = np.arange(300) % 3, sequences % 3

    def differ(groups, effect, subjects=0.0):
        rates = 0.2 + effect * (groups[:, None] == np.arange(30)) + subjects * np.eye(30)[sequences]
        return groups_differ(sparse.csr_array(generator.poisson(rates)), groups, sequences)

    assert sum(differ(by_turn, 0, subjects) for subjects in [0, 9] * 20) < 5
    assert differ(by_turn, 1, subjects=9) and differ(by_sequence, 1)
