"""Back through each filtered sequence: the probabilities of its states, or a draw of them."""

import numpy as np
from numpy.typing import NDArray

from ..numerics.compiling import as_int, compiled, inlined
from ..numerics.simd import WIDTH, load, repeated, store, table, total
from ..numerics.variates import Stream, accumulate, pick, running_sums
from .arrays import Floats, HiddenMarkovModel, longest
from .forward import filter_sequence


def probabilities(hmm: HiddenMarkovModel, filtered: bool = False) -> Floats:
    """(D, S) p(state | its whole sequence) or, if `filtered`, given no later document."""
    result = np.empty((len(hmm.contexts), hmm.num_states))
    _fill_probabilities(hmm, bool(filtered), result)
    return result


@compiled
def draw_paths(
    hmm: HiddenMarkovModel, s: NDArray[np.int32], transitions: NDArray[np.int32], stream: Stream
) -> float:
    """Draw s by forward filtering and backward sampling, and count its transitions.

    Returns the log likelihood of all the sequences.
    """
    states = hmm.num_states
    filtered = table(longest(hmm.sequence_offsets), states, np.float64)
    products, running = table(2, states, np.float64), running_sums(states)
    transitions[:] = 0
    log_likelihood = 0.0
    for sequence in range(len(hmm.sequence_offsets) - 1):
        start, stop = hmm.sequence_offsets[sequence], hmm.sequence_offsets[sequence + 1]
        log_likelihood += filter_sequence(hmm, sequence, filtered, products)
        state = pick(accumulate(filtered, stop - start - 1, running), running, states, stream)
        for document in range(stop - 1, start, -1):
            s[document], context = state, as_int(hmm.contexts[document])
            for first in range(0, states, WIDTH):
                step = load(hmm.incoming, context * states + state, first)
                store(products, 0, first, step * load(filtered, document - start - 1, first))
            previous = pick(accumulate(products, 0, running), running, states, stream)
            transitions[context, previous, state] += 1
            state = previous
        s[start] = state
        transitions[hmm.contexts[start], states, state] += 1
    return log_likelihood


@compiled
def _fill_probabilities(hmm: HiddenMarkovModel, filtered: bool, result: Floats) -> None:
    beliefs = table(longest(hmm.sequence_offsets), hmm.num_states, np.float64)
    scratch = table(2, hmm.num_states, np.float64)
    for sequence in range(len(hmm.sequence_offsets) - 1):
        start, stop = hmm.sequence_offsets[sequence], hmm.sequence_offsets[sequence + 1]
        filter_sequence(hmm, sequence, beliefs, scratch)
        for time in range(stop - start - 1, -1, -1):
            if not filtered and start + time + 1 < stop:
                _smooth(hmm, as_int(hmm.contexts[start + time + 1]), beliefs, time, scratch)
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
