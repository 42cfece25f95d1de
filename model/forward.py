"""The forward algorithm with z summed out, which scoring and the blocked sampler share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.compiling import as_int, inlined
from sttm.model.corpus import Corpus
from sttm.model.products import POWER, VALUE, multiply, share_power
from sttm.model.simd import WIDTH, load, repeated, store, total

# With no transition rarer than this, a state that underflows in the filter cannot matter later.
SMALLEST_PROBABILITY = 1e-100


class Text(NamedTuple):
    """The arrays of a corpus that compiled loops read."""

    words: NDArray[np.uint32]
    token_documents: NDArray[np.uint32]
    document_offsets: NDArray[np.int64]
    sequence_offsets: NDArray[np.int64]
    contexts: NDArray[np.uint32]

    @classmethod
    def of(cls, corpus: Corpus) -> "Text":
        # Unsigned indices spare Numba a test for negative ones at every token.
        return cls(
            corpus.words.view(np.uint32),
            corpus.token_documents.view(np.uint32),
            corpus.document_offsets,
            corpus.sequence_offsets,
            corpus.contexts.view(np.uint32),
        )


class HiddenMarkovModel(NamedTuple):
    """pi and theta @ phi, with the states along a padded last axis."""

    num_states: int
    outgoing: NDArray[np.float64]  # [context * (S + 1) + previous, state]
    incoming: NDArray[np.float64]  # [context * S + next, state]
    emissions: NDArray[np.float64]  # [word, state]


@inlined
def longest(offsets: NDArray[np.int64]) -> int:
    """The length of the longest sequence or document."""
    length = 0
    for number in range(len(offsets) - 1):
        length = max(length, offsets[number + 1] - offsets[number])
    return length


@inlined
def emit(text: Text, document: int, emissions: NDArray[Any], products: NDArray[Any]) -> float:
    """Put p(document | state) / 2^power in products[VALUE], and return the power."""
    start, stop = text.document_offsets[document], text.document_offsets[document + 1]
    for first in range(0, products.shape[1], WIDTH):
        value, power = repeated(1.0), repeated(0.0)
        for token in range(np.uint64(start), np.uint64(stop)):
            value, power = multiply(value, power, load(emissions, text.words[token], first))
        store(products, VALUE, first, value)
        store(products, POWER, first, power)
    return share_power(products)


@inlined
def filter_sequence(
    text: Text,
    sequence: int,
    hmm: HiddenMarkovModel,
    filtered: NDArray[np.float64],
    products: NDArray[np.float64],
) -> float:
    """Put p(s_t | documents up to t) in filtered[t], and return log p(sequence)."""
    states = hmm.num_states
    start, stop = text.sequence_offsets[sequence], text.sequence_offsets[sequence + 1]
    value, power = repeated(1.0), repeated(0.0)
    for time in range(stop - start):
        power += emit(text, start + time, hmm.emissions, products)
        rows = as_int(text.contexts[start + time]) * (states + 1)
        mass = repeated(0.0)
        for first in range(0, filtered.shape[1], WIDTH):
            if time == 0:
                predicted = load(hmm.outgoing, rows + states, first)
            else:
                predicted = repeated(0.0)
                for previous in range(states):
                    step = load(hmm.outgoing, rows + previous, first)
                    predicted += step * filtered[time - 1, previous]
            joint = predicted * load(products, VALUE, first)
            store(filtered, time, first, joint)
            mass += joint
        evidence = total(mass)
        for first in range(0, filtered.shape[1], WIDTH):
            store(filtered, time, first, load(filtered, time, first) * (1.0 / evidence))
        value, power = multiply(value, power, evidence)
    return np.log(total(value) / WIDTH) + np.log(2.0) * total(power) / WIDTH
