import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from sttm.validation.agreement.alignment import (
    align_states,
    align_topics,
    find_reference,
    memberships,
    relabel,
)
from sttm.validation.agreement.states import adjusted_rand_index, topic_agreement


def aligned(draws, num_states):
    labels = align_states(draws, find_reference(draws, num_states).by_falling_share())
    return np.take_along_axis(labels, draws, axis=1)


def permuted(draws, num_states, generator):
    return np.array([generator.permutation(num_states)[s] for s in draws], np.uint8)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 6), st.integers(1, 12), st.integers(1, 40), st.integers(0, 1000))
def test_aligned_draws_do_not_depend_on_raw_labels(states, documents, length, seed):
    generator = np.random.default_rng(seed)
    draws = generator.integers(states, size=(length, documents), dtype=np.uint8)
    relabelled = permuted(draws, states, generator)
    np.testing.assert_array_equal(aligned(draws, states), aligned(relabelled, states))


def test_switching_labels_are_undone_and_numbered_by_size():
    generator = np.random.default_rng(0)
    truth = generator.choice(4, 3000, p=[0.4, 0.3, 0.2, 0.1])
    noise = generator.integers(4, size=(50, 3000))
    draws = np.where(generator.random(noise.shape) < 0.3, noise, truth)
    np.testing.assert_array_equal(aligned(permuted(draws, 4, generator), 4), draws)


def test_a_lesser_duplicate_is_not_mixed_up_with_an_empty_state():
    generator = np.random.default_rng(0)
    draws = np.tile(np.repeat([0, 1], 100), (60, 1))
    draws[:, 100:] += generator.random((60, 100)) < 0.2
    draws = permuted(draws, 4, generator)
    reference = find_reference(draws, 4).by_falling_share()
    shares = memberships(draws, align_states(draws, reference)).mean(axis=0)
    assert shares[3] == 0
    assert shares[:3] == pytest.approx([0.5, 0.4, 0.1], abs=0.02)


def test_relabelling_moves_rows_and_columns_and_leaves_the_start_last():
    table = np.arange(12).reshape(1, 4, 3)
    moved = relabel(table, np.array([[2, 0, 1]]), 3, 1, 2)[0]
    assert moved[2, 0] == table[0, 0, 1]
    assert moved[3].tolist() == [10, 11, 9]


def test_relabelling_adds_up_labels_that_are_merged():
    merged = relabel(np.arange(12).reshape(1, 4, 3), np.array([[1, 0, 1]]), 2, 1, 2)[0]
    assert merged.tolist() == [[4, 3 + 5], [1 + 7, 0 + 2 + 6 + 8], [10, 9 + 11]]


def test_topics_are_followed_through_permutations():
    generator = np.random.default_rng(0)
    rates = 300 * generator.dirichlet(np.full(40, 0.1), size=5)
    orders = [generator.permutation(5) for _ in range(20)]
    labels = align_topics([sparse.csc_array(generator.poisson(rates[o]) * 1.0) for o in orders])
    identities = [order[np.argsort(label)] for order, label in zip(orders, labels, strict=True)]
    assert len(np.unique(identities, axis=0)) == 1


def test_topics_agree_when_permuted_but_not_when_blended():
    topics = 100 * np.eye(3)
    assert topic_agreement(topics, [topics[[2, 0, 1]]]) == pytest.approx(1)
    blended = np.array([[50, 50, 0], [50, 50, 0], [0, 0, 100]])
    assert topic_agreement(topics, [topics, blended]) == pytest.approx([0.5**0.5, 0.5**0.5, 1])


def test_adjusted_rand_index_on_a_case_counted_by_hand():
    # 6 pairs: 1 is together in both, 2 in the first and 1 in the second, so chance gives 1/3.
    index = adjusted_rand_index(np.array([0, 0, 1, 1]), np.array([0, 0, 1, 2]))
    assert index == pytest.approx((1 - 1 / 3) / (3 / 2 - 1 / 3))
