"""The forward algorithm, which scoring and the blocked sampler share."""

import numpy as np

from ..numerics.compiling import as_int, compiled, inlined
from ..numerics.products import VALUE, multiply
from ..numerics.simd import WIDTH, load, repeated, store, table, total
from .arrays import Floats, HiddenMarkovModel, emit, longest


@compiled
def log_likelihoods(hmm: HiddenMarkovModel) -> Floats:
    """(M,) log p(each sequence), with its states summed out."""
    filtered = table(longest(hmm.sequence_offsets), hmm.num_states, np.float64)
    products = table(2, hmm.num_states, np.float64)
    result = np.empty(len(hmm.sequence_offsets) - 1)
    for sequence in range(len(result)):
        result[sequence] = filter_sequence(hmm, sequence, filtered, products)
    return result


@inlined
def filter_sequence(
    hmm: HiddenMarkovModel, sequence: int, filtered: Floats, products: Floats
) -> float:
    """Put p(s_t | documents up to t) in filtered[t], and return log p(sequence)."""
    states = hmm.num_states
    start, stop = hmm.sequence_offsets[sequence], hmm.sequence_offsets[sequence + 1]
    value, power = repeated(1.0), repeated(0.0)
    for time in range(stop - start):
        power += emit(hmm, start + time, products)
        rows = as_int(hmm.contexts[start + time]) * (states + 1)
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
