"""A hidden Markov model with its data, laid out for compiled loops."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numerics.compiling import inlined
from ..numerics.products import POWER, SMALLEST_PROBABILITY, VALUE, multiply, share_power
from ..numerics.simd import WIDTH, Lanes, load, store, table

Floats = NDArray[np.float64]

# The power of two of a likelihood of 0, which is also that of the padding.
_IMPOSSIBLE = -1e9


class HiddenMarkovModel(NamedTuple):
    """States lie along a padded last axis.

    A document's likelihood in a state is its cell of a table, times the probabilities of its
    levels and its symbols. Those are multiplied in as the filter reaches them, which is far quicker
    than making a table of them. Any factor may be left out. With backgrounds, a symbol's
    probability is its emission plus the state's share of its own background.
    """

    num_states: int
    sequence_offsets: NDArray[np.int64]
    contexts: NDArray[np.uint32]  # [document], which transition table leads into it
    outgoing: Floats  # [context * (S + 1) + previous, state]
    incoming: Floats  # [context * S + next, state]
    values: Floats  # [document, state]: the table is values * 2^powers; one row can serve all
    powers: Floats
    symbol_offsets: NDArray[np.int64]  # [document], and one past the last
    symbols: NDArray[np.uint32]
    emissions: Floats  # [symbol, state]
    backgrounds: Floats  # one for each of `symbols`, or none
    shares: Floats  # [0, state]
    level_offsets: NDArray[np.int64]  # [document] and one past the last, or none
    levels: NDArray[np.uint32]
    level_emissions: Floats  # [level, state]

    @classmethod
    def of(
        cls, pi: Floats, sequence_offsets: NDArray[np.int64], contexts: NDArray[np.int32]
    ) -> HiddenMarkovModel:
        """A model that emits nothing yet. pi is (C, S + 1, S), with the start last."""
        states, floored = pi.shape[-1], np.maximum(pi, SMALLEST_PROBABILITY)
        return cls(
            states,
            sequence_offsets,
            contexts.view(np.uint32),  # Unsigned indices spare Numba a test for negative ones.
            _padded(floored.reshape(-1, states)),
            _padded(floored[:, :states].transpose(0, 2, 1).reshape(-1, states)),
            _padded(np.ones((1, states))),
            _padded(np.zeros((1, states)), _IMPOSSIBLE),
            np.zeros(len(contexts) + 1, np.int64),
            np.zeros(0, np.uint32),
            np.zeros((0, WIDTH)),
            np.zeros(0),
            np.zeros((0, WIDTH)),
            np.zeros(0, np.int64),
            np.zeros(0, np.uint32),
            np.zeros((0, WIDTH)),
        )

    def with_log_likelihoods(self, logs: Floats) -> HiddenMarkovModel:
        """Give it a (D, S) table of log p(document | state)."""
        if logs.shape != (needed := (len(self.contexts), self.num_states)):
            raise ValueError(f"The table must have the shape {needed}, not {logs.shape}.")
        bits = np.maximum(logs / np.log(2), _IMPOSSIBLE)
        powers = np.floor(bits)
        values = np.exp2(bits - powers)
        return self._replace(values=_padded(values), powers=_padded(powers, _IMPOSSIBLE))

    def with_symbols(
        self, symbols: NDArray[np.int32], offsets: NDArray[np.int64], emissions: Floats
    ) -> HiddenMarkovModel:
        """Let each document also emit a bag of symbols. `emissions` is padded."""
        unsigned = symbols.view(np.uint32)
        return self._replace(symbol_offsets=offsets, symbols=unsigned, emissions=emissions)

    def with_levels(
        self, levels: NDArray[np.int32], offsets: NDArray[np.int64], emissions: Floats
    ) -> HiddenMarkovModel:
        """The same for a second bag, which has no backgrounds."""
        unsigned = levels.view(np.uint32)
        return self._replace(level_offsets=offsets, levels=unsigned, level_emissions=emissions)


def _padded(rows: NDArray[Any], padding: float = 0.0) -> Floats:
    copy = table(len(rows), rows.shape[1], np.float64)
    copy[:, : rows.shape[1]], copy[:, rows.shape[1] :] = rows, padding
    return copy


@inlined
def longest(offsets: NDArray[np.int64]) -> int:
    """The length of the longest sequence or document."""
    length = 0
    for number in range(len(offsets) - 1):
        length = max(length, offsets[number + 1] - offsets[number])
    return length


@inlined
def emit(hmm: HiddenMarkovModel, document: int, products: Floats) -> float:
    """Put p(document | state) / 2^power in products[VALUE], and return the power."""
    start, stop = hmm.symbol_offsets[document], hmm.symbol_offsets[document + 1]
    for first in range(0, products.shape[1], WIDTH):
        value, power = _beside_symbols(hmm, document, first)
        if len(hmm.backgrounds):
            shares = load(hmm.shares, 0, first)
            for place in range(np.uint64(start), np.uint64(stop)):
                own = load(hmm.emissions, hmm.symbols[place], first)
                value, power = multiply(value, power, own + shares * hmm.backgrounds[place])
        else:
            for place in range(np.uint64(start), np.uint64(stop)):
                own = load(hmm.emissions, hmm.symbols[place], first)
                value, power = multiply(value, power, own)
        store(products, VALUE, first, value)
        store(products, POWER, first, power)
    return share_power(products)


@inlined
def emit_beside_symbols(hmm: HiddenMarkovModel, document: int, products: Floats) -> float:
    """The same, leaving out the symbols."""
    for first in range(0, products.shape[1], WIDTH):
        value, power = _beside_symbols(hmm, document, first)
        store(products, VALUE, first, value)
        store(products, POWER, first, power)
    return share_power(products)


@inlined
def _beside_symbols(hmm: HiddenMarkovModel, document: int, first: int) -> tuple[Lanes, Lanes]:
    row = min(document, len(hmm.values) - 1)
    value, power = load(hmm.values, row, first), load(hmm.powers, row, first)
    if len(hmm.levels):
        for place in range(hmm.level_offsets[document], hmm.level_offsets[document + 1]):
            level = hmm.levels[np.uint64(place)]
            value, power = multiply(value, power, load(hmm.level_emissions, level, first))
    return value, power
