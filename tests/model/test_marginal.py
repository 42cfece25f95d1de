import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro import handlers
from scipy.special import logsumexp

from sttm.model import STTM, Corpus, marginal_model, simulate
from sttm.model.hmm.packing import pack
from sttm.model.simulation import simulate_like

SEQUENCES = [[[0, 1], [], [2, 2]], [[0]], [[1], [2]], [[]]]
CONTEXTS = [["a", "b", "a"], ["b"], ["a", "b"], ["a"]]


def factor(model, corpus, parameters):
    pi, theta, phi = parameters
    values = {"pi": pi.reshape(model.pi_shape(corpus)), "theta": theta, "phi": phi}
    trace = handlers.trace(handlers.substitute(marginal_model(model), values)).get_trace(corpus)
    return trace["w"]["fn"].log_factor


def sum_over_paths(corpus, parameters):
    states = parameters.pi.shape[-1]
    s = np.array(list(itertools.product(range(states), repeat=corpus.num_documents)))
    previous = np.where(corpus.is_first, states, np.roll(s, 1, axis=1))
    paths = np.log(parameters.pi[corpus.contexts, previous, s]).sum(axis=1)
    words = np.log(parameters.emissions[s[:, corpus.token_documents], corpus.words]).sum(axis=1)
    return logsumexp(paths + words)


@pytest.mark.parametrize(
    "corpus",
    [
        Corpus.from_ids(SEQUENCES, 3),
        Corpus.from_ids(SEQUENCES, 3, contexts=CONTEXTS),
        Corpus.from_ids([[[0] * 10_000, [1, 2] * 5_000]], 3),
        Corpus.from_ids([[[], []]], 3),
    ],
    ids=["ragged", "contexts", "long documents", "no tokens"],
)
def test_the_factor_is_the_sum_over_all_paths(corpus):
    model = STTM(3, 2, alpha=0.5, beta=0.5, gamma=0.5)
    parameters = simulate_like(model, corpus, seed=1).parameters
    with jax.enable_x64(True):
        found = float(jax.jit(lambda values: factor(model, corpus, values))(parameters))
    assert found == pytest.approx(sum_over_paths(corpus, parameters), rel=1e-12, abs=1e-12)


def test_the_gradient_is_finite_where_parameters_underflow():
    model = STTM(3, 4, alpha=0.001, beta=0.001, gamma=0.001)
    truth = simulate(model, num_words=50, num_sequences=3, sequence_length=4, document_length=5)
    gradient = jax.jit(jax.grad(lambda values: factor(model, truth.corpus, values)))
    assert all(np.isfinite(table).all() for table in gradient(truth.parameters))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.one_of(st.integers(1, 4), st.integers(1, 300)), min_size=1, max_size=60))
def test_lanes_hold_each_sequence_whole_and_are_at_least_half_full(lengths):
    corpus = Corpus.from_ids([[[]] * length for length in lengths], 1)
    lanes = pack(corpus, 2).T
    assert sorted(lanes[lanes >= 0]) == list(range(corpus.num_documents))
    before = np.pad(lanes, [(0, 0), (1, 0)], constant_values=-2)[:, :-1]
    continuing = (lanes >= 0) & ~corpus.is_first[lanes]
    assert (before[continuing] == lanes[continuing] - 1).all()
    assert lanes.size <= 2 * corpus.num_documents
