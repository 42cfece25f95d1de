"""The probability of a count table as a function of its prior, with its rows integrated out."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..parameters import HYPERPRIOR_LOCATION, HYPERPRIOR_SCALE
from .compiling import compiled, inlined

# Counts below this are tallied, so that the density costs one lgamma for each distinct value.
_TALLIED = 256


class Tally(NamedTuple):
    """All that a table's probability depends on."""

    values: NDArray[np.int64]  # the positive counts
    repeats: NDArray[np.int64]  # how many cells hold each
    row_totals: NDArray[np.int64]
    row_size: int


def tally(counts: NDArray[Any]) -> Tally:
    """Summarise a table whose last axis is the outcome. It is read in the order of its memory."""
    rows = np.asarray(counts, np.int32).reshape(-1, counts.shape[-1])
    by_column = rows.strides[0] < rows.strides[1]
    return Tally(*_tally(rows.T if by_column else rows, by_column), rows.shape[1])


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
def _tally(cells: NDArray[np.int32], by_column: bool) -> tuple[Any, Any, Any]:
    small = np.zeros(_TALLIED, np.int64)
    totals = np.zeros(cells.shape[1] if by_column else cells.shape[0], np.int64)
    values = [0][:0]
    for row in range(cells.shape[0]):
        for column, value in enumerate(cells[row]):
            if value > 0:
                totals[np.uint64(column if by_column else row)] += value
                if value < _TALLIED:
                    small[value] += 1
                else:
                    values.append(value)
    repeats = [1] * len(values)
    for value in range(1, _TALLIED):
        if small[value]:
            values.append(value)
            repeats.append(small[value])
    return np.array(values), np.array(repeats), totals


@inlined
def _log_rising(x: float, count: int) -> float:
    """log of x (x + 1) ... (x + count - 1)."""
    if x < 1e4:
        return math.lgamma(x + count) - math.lgamma(x)
    # Stirling's series, since the difference of two huge lgammas is only rounding error.
    leading = count * (math.log(x) - 1) + (x + count - 0.5) * math.log1p(count / x)
    return leading - count / (12 * x * (x + count))
