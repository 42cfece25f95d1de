"""The likelihood and the states of any corpus under one set of parameters.

`pi` is (C, S + 1, S), or (S + 1, S) without contexts. `emissions` is (S, V): theta @ phi.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.compiling import as_int, compiled, inlined
from sttm.model.corpus import Corpus
from sttm.model.errors import InputError
from sttm.model.forward import (
    SMALLEST_PROBABILITY,
    HiddenMarkovModel,
    Text,
    emit,
    filter_sequence,
    longest,
)
from sttm.model.products import VALUE
from sttm.model.simd import WIDTH, load, repeated, store, table, total

Floats = NDArray[np.float64]


def sequence_log_likelihoods(corpus: Corpus, pi: Floats, emissions: Floats) -> Floats:
    """(M,) log p(words of each sequence), with s and z summed out."""
    return _log_likelihoods(*_arrange(corpus, pi, emissions))


def state_probabilities(
    corpus: Corpus, pi: Floats, emissions: Floats, filtered: bool = False
) -> Floats:
    """(D, S) p(state | its whole sequence) or, if `filtered`, given no later document."""
    probabilities = np.empty((corpus.num_documents, len(emissions)))
    _fill_probabilities(*_arrange(corpus, pi, emissions), bool(filtered), probabilities)
    return probabilities


def most_probable_path(corpus: Corpus, pi: Floats, emissions: Floats) -> NDArray[np.int32]:
    """(D,) the single most probable path through each sequence (Viterbi)."""
    return _best_paths(*_arrange(corpus, pi, emissions))


def arrange_transitions(pi: Floats) -> tuple[Floats, Floats]:
    """The `outgoing` and `incoming` tables of a `HiddenMarkovModel`."""
    contexts, _, states = pi.shape
    floored = np.maximum(pi, SMALLEST_PROBABILITY)
    outgoing = table(contexts * (states + 1), states, np.float64)
    incoming = table(contexts * states, states, np.float64)
    outgoing[:, :states] = floored.reshape(-1, states)
    incoming[:, :states] = floored[:, :states].transpose(0, 2, 1).reshape(-1, states)
    return outgoing, incoming


def _arrange(corpus: Corpus, pi: Floats, emissions: Floats) -> tuple[Text, HiddenMarkovModel]:
    pi, emissions = np.array(pi, np.float64, ndmin=3), np.asarray(emissions)
    states = len(emissions)
    needed = (corpus.num_contexts, states + 1, states), (states, corpus.num_words)
    if (pi.shape, emissions.shape) != needed:
        raise InputError(
            f"This corpus needs pi of shape {needed[0]} and emissions of shape {needed[1]}, "
            f"not {pi.shape} and {emissions.shape}."
        )
    by_word = table(corpus.num_words, states, np.float64)
    np.maximum(emissions.T, SMALLEST_PROBABILITY**2, out=by_word[:, :states], dtype=np.float64)
    hmm = HiddenMarkovModel(states, *arrange_transitions(pi), by_word)
    return Text.of(corpus), hmm


@compiled
def _log_likelihoods(text: Text, hmm: HiddenMarkovModel) -> Floats:
    filtered = table(longest(text.sequence_offsets), hmm.num_states, np.float64)
    products = table(2, hmm.num_states, np.float64)
    result = np.empty(len(text.sequence_offsets) - 1)
    for sequence in range(len(result)):
        result[sequence] = filter_sequence(text, sequence, hmm, filtered, products)
    return result


@compiled
def _fill_probabilities(text: Text, hmm: HiddenMarkovModel, filtered: bool, result: Floats) -> None:
    beliefs = table(longest(text.sequence_offsets), hmm.num_states, np.float64)
    scratch = table(2, hmm.num_states, np.float64)
    for sequence in range(len(text.sequence_offsets) - 1):
        start, stop = text.sequence_offsets[sequence], text.sequence_offsets[sequence + 1]
        filter_sequence(text, sequence, hmm, beliefs, scratch)
        for time in range(stop - start - 1, -1, -1):
            if not filtered and start + time + 1 < stop:
                _smooth(hmm, as_int(text.contexts[start + time + 1]), beliefs, time, scratch)
            for state in range(hmm.num_states):
                result[start + time, state] = beliefs[time, state]


@inlined
def _smooth(
    hmm: HiddenMarkovModel, context: int, beliefs: Floats, time: int, ratios: Floats
) -> None:
    """Turn the filtered belief at `time` into the smoothed one, given the next smoothed one."""
    states = hmm.num_states
    for first in range(0, beliefs.shape[1], WIDTH):
        predicted = repeated(0.0)
        for state in range(states):
            step = load(hmm.outgoing, context * (states + 1) + state, first)
            predicted += step * beliefs[time, state]
        store(ratios, 0, first, load(beliefs, time + 1, first) / predicted)
    mass = repeated(0.0)
    for first in range(0, beliefs.shape[1], WIDTH):
        correction = repeated(0.0)
        for state in range(states):
            correction += load(hmm.incoming, context * states + state, first) * ratios[0, state]
        smoothed = load(beliefs, time, first) * correction
        store(beliefs, time, first, smoothed)
        mass += smoothed
    for first in range(0, beliefs.shape[1], WIDTH):
        store(beliefs, time, first, load(beliefs, time, first) * (1.0 / total(mass)))


@compiled
def _best_paths(text: Text, hmm: HiddenMarkovModel) -> NDArray[np.int32]:
    states = hmm.num_states
    best = table(longest(text.sequence_offsets), states, np.float64)
    products = table(2, states, np.float64)
    path = np.empty(len(text.contexts), np.int32)
    for sequence in range(len(text.sequence_offsets) - 1):
        start, stop = text.sequence_offsets[sequence], text.sequence_offsets[sequence + 1]
        for time in range(stop - start):
            emit(text, start + time, hmm.emissions, products)
            context, highest = as_int(text.contexts[start + time]), 0.0
            for state in range(states):
                if time == 0:
                    reach = hmm.outgoing[context * (states + 1) + states, state]
                else:
                    reach = _best_previous(hmm, best, time - 1, context * states + state)[1]
                best[time, state] = reach * products[VALUE, state]
                highest = max(highest, best[time, state])
            for state in range(states):
                best[time, state] /= highest
        path[stop - 1] = np.argmax(best[stop - start - 1])
        for document in range(stop - 1, start, -1):
            row = as_int(text.contexts[document]) * states + path[document]
            path[document - 1] = _best_previous(hmm, best, document - start - 1, row)[0]
    return path


@inlined
def _best_previous(hmm: HiddenMarkovModel, best: Floats, time: int, row: int) -> tuple[Any, float]:
    winner, highest = 0, -1.0
    for state in range(hmm.num_states):
        reach = best[time, state] * hmm.incoming[row, state]
        if reach > highest:
            winner, highest = state, reach
    return winner, highest
