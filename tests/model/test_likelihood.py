import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from sttm import Corpus, InputError
from sttm.model.hmm import backward, forward
from sttm.model.hmm.arrays import HiddenMarkovModel
from sttm.model.hmm.viterbi import best_paths
from sttm.model.likelihood import hidden_markov_model, sequence_log_likelihoods, state_probabilities

documents = st.lists(st.integers(0, 3), max_size=4)
sequences = st.lists(st.lists(documents, min_size=1, max_size=3), min_size=1, max_size=3)


def every_path(sequence, contexts, pi, emissions):
    states = len(emissions)
    paths = np.array(list(itertools.product(range(states), repeat=len(sequence))))
    previous = np.column_stack([np.full(len(paths), states), paths[:, :-1]])
    logs = np.log(pi[contexts, previous, paths]).sum(axis=1)
    for time, document in enumerate(sequence):
        logs += np.log(emissions[:, document]).sum(axis=1)[paths[:, time]]
    return paths, logs


def marginals(paths, logs, states):
    weights = np.exp(logs - logsumexp(logs))
    return np.array([np.bincount(column, weights, states) for column in paths.T])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(sequences, st.sampled_from([1, 2, 8, 11]), st.integers(0, 1000))
def test_everything_matches_a_sum_over_paths(ids, states, seed):
    generator = np.random.default_rng(seed)
    corpus = Corpus.from_ids(ids, 4, contexts=[generator.integers(2, size=len(s)) for s in ids])
    pi = generator.dirichlet(np.full(states, 0.5), (corpus.num_contexts, states + 1))
    emissions = generator.dirichlet(np.full(4, 0.5), states)
    likelihoods = sequence_log_likelihoods(corpus, pi, emissions)
    smoothed = state_probabilities(corpus, pi, emissions)
    filtered = state_probabilities(corpus, pi, emissions, filtered=True)
    best = best_paths(hidden_markov_model(corpus, pi, emissions))
    for number, sequence in enumerate(ids):
        span = slice(*corpus.sequence_offsets[number : number + 2])
        contexts = corpus.contexts[span]
        paths, logs = every_path(sequence, contexts, pi, emissions)
        assert likelihoods[number] == pytest.approx(logsumexp(logs), abs=1e-12)
        np.testing.assert_allclose(smoothed[span], marginals(paths, logs, states), atol=1e-12)
        assert logs[(paths == best[span]).all(axis=1)][0] == pytest.approx(logs.max(), abs=1e-12)
        for stop in range(1, len(sequence) + 1):
            so_far = marginals(*every_path(sequence[:stop], contexts[:stop], pi, emissions), states)
            np.testing.assert_allclose(filtered[span][stop - 1], so_far[-1], atol=1e-12)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(sequences, st.sampled_from([1, 2, 8, 11]), st.sampled_from([0, -5000, 5000]))
def test_a_table_of_log_likelihoods_gives_what_the_fused_words_give(ids, states, shift):
    """A shift of every cell far outside a float's range changes only the likelihood."""
    generator, corpus = np.random.default_rng(0), Corpus.from_ids(ids, 4)
    pi = generator.dirichlet(np.ones(states), (1, states + 1))
    first, second = generator.dirichlet(np.ones(4), (2, states))
    bags = np.array(
        [np.bincount(np.array(document, int), minlength=4) for row in ids for document in row]
    )
    fused = hidden_markov_model(corpus, pi, first * second)
    bare = HiddenMarkovModel.of(pi, corpus.sequence_offsets, corpus.contexts)
    half_fused = hidden_markov_model(corpus, pi, first)
    for hmm, emissions in ((bare, first * second), (half_fused, second)):
        tabled = hmm.with_log_likelihoods(bags @ np.log(emissions).T + shift)
        expected = forward.log_likelihoods(fused) + shift * corpus.sequence_lengths
        np.testing.assert_allclose(forward.log_likelihoods(tabled), expected, rtol=0, atol=1e-10)
        np.testing.assert_allclose(
            backward.probabilities(tabled), backward.probabilities(fused), atol=1e-10
        )
        np.testing.assert_array_equal(best_paths(tabled), best_paths(fused))


def test_a_log_likelihood_of_minus_infinity_rules_a_state_out():
    corpus = Corpus.from_ids([[[], []]], 1)
    hmm = HiddenMarkovModel.of(np.full((1, 3, 2), 0.5), corpus.sequence_offsets, corpus.contexts)
    tabled = hmm.with_log_likelihoods(np.array([[-np.inf, -900.0], [0.0, 0.0]]))
    np.testing.assert_allclose(backward.probabilities(tabled), [[0, 1], [0.5, 0.5]])
    with pytest.raises(ValueError, match="must have the shape"):
        hmm.with_log_likelihoods(np.zeros((1, 2)))


def test_a_state_far_behind_midway_through_a_long_document_still_wins():
    corpus = Corpus.from_ids([[[0] * 5000 + [1] * 5001]], 2)
    pi, emissions = np.full((3, 2), 0.5), np.array([[0.9, 0.1], [0.1, 0.9]])
    np.testing.assert_allclose(state_probabilities(corpus, pi, emissions), [[0.1, 0.9]], rtol=1e-12)
    expected = 5000 * np.log(0.09) + np.log(0.5)
    assert sequence_log_likelihoods(corpus, pi, emissions)[0] == pytest.approx(expected, rel=1e-14)


def test_an_empty_document_has_probability_one():
    pi, emissions = np.full((3, 2), 0.5), np.array([[0.9, 0.1], [0.1, 0.9]])
    assert sequence_log_likelihoods(Corpus.from_ids([[[]]], 2), pi, emissions) == [0.0]


def test_parameters_of_another_shape_are_refused():
    with pytest.raises(InputError, match="emissions of shape"):
        sequence_log_likelihoods(Corpus.from_ids([[[2]]], 3), np.ones((2, 1)), np.ones((1, 2)))
