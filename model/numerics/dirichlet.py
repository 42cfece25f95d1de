"""The probability of a count table as a function of its prior, with its rows integrated out."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..parameters import HYPERPRIOR_LOCATION, HYPERPRIOR_SCALE
from .compiling import compiled, inlined
from .simd import WIDTH, positive_cells, take_lane

Counts = NDArray[np.int64]

# Counts below this are tallied, so that the density costs one lgamma for each distinct value.
_TALLIED = 256


class Tally(NamedTuple):
    """All that a table's probability depends on."""

    values: Counts  # the positive counts
    repeats: Counts  # how many cells hold each
    row_totals: Counts
    row_size: int


def tally(counts: NDArray[Any]) -> Tally:
    """Summarise a table whose last axis is the outcome. It is read in the order of its memory."""
    rows = counts.reshape(-1, counts.shape[-1])
    by_column = rows.strides[0] < rows.strides[1]
    cells = np.ascontiguousarray(rows.T if by_column else rows, np.int32)
    values, repeats = np.empty((2, _TALLIED + cells.size), np.int64)
    totals = np.zeros(len(rows), np.int64)
    size = _tally(cells, by_column, values, repeats, totals)
    return Tally(values[:size], repeats[:size], totals, rows.shape[1])


@compiled
def log_evidence(table: Tally, prior: float) -> float:
    """The log probability of the table's draws."""
    evidence = 0.0
    for entry in range(len(table.values)):
        evidence += table.repeats[entry] * _log_rising(prior, table.values[entry])
    for row_total in table.row_totals:
        evidence -= _log_rising(table.row_size * prior, row_total)
    return evidence


@inlined
def log_hyperprior(log_prior: float) -> float:
    """The normal density of log(prior), as a log."""
    standardised = (log_prior - HYPERPRIOR_LOCATION) / HYPERPRIOR_SCALE
    return -0.5 * standardised**2 - math.log(HYPERPRIOR_SCALE * math.sqrt(2 * math.pi))


@compiled
def _tally(
    cells: NDArray[np.int32], by_column: bool, values: Counts, repeats: Counts, totals: Counts
) -> int:
    """Fill the parts of a `Tally`, and return how many values it has."""
    for value in range(_TALLIED):
        values[value], repeats[value] = value, 0
    end = _TALLIED
    for row in range(len(cells)):
        for first in range(0, cells.shape[1], WIDTH):
            positive = positive_cells(cells, row, first)
            while positive:
                lane, positive = take_lane(positive)
                value = cells[row, first + lane]
                totals[first + lane if by_column else row] += value
                if value < _TALLIED:
                    repeats[value] += 1
                else:
                    values[end], repeats[end] = value, 1
                    end += 1
    size = 0
    for entry in range(end):
        values[size], repeats[size] = values[entry], repeats[entry]
        size += repeats[entry] > 0
    return size


@inlined
def _log_rising(x: float, count: int) -> float:
    """log of x (x + 1) ... (x + count - 1)."""
    if x < 1e4:
        return math.lgamma(x + count) - math.lgamma(x)
    # Stirling's series, since the difference of two huge lgammas is only rounding error.
    leading = count * (math.log(x) - 1) + (x + count - 0.5) * math.log1p(count / x)
    return leading - count / (12 * x * (x + count))
