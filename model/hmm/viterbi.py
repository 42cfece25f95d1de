"""The single most probable path through each sequence."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..numerics.compiling import as_int, compiled, inlined
from ..numerics.products import VALUE
from ..numerics.simd import table
from .arrays import Floats, HiddenMarkovModel, emit, longest


@compiled
def best_paths(hmm: HiddenMarkovModel) -> NDArray[np.int32]:
    """(D,) the state of each document on its sequence's path."""
    states = hmm.num_states
    best = table(longest(hmm.sequence_offsets), states, np.float64)
    products = table(2, states, np.float64)
    path = np.empty(len(hmm.contexts), np.int32)
    for sequence in range(len(hmm.sequence_offsets) - 1):
        start, stop = hmm.sequence_offsets[sequence], hmm.sequence_offsets[sequence + 1]
        for time in range(stop - start):
            emit(hmm, start + time, products)
            context, highest = as_int(hmm.contexts[start + time]), 0.0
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
            row = as_int(hmm.contexts[document]) * states + path[document]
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
