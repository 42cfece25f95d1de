"""The update of a learned prior, with its Dirichlet rows integrated out."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.compiling import compiled, inlined
from sttm.model.parameters import HYPERPRIOR_LOCATION, HYPERPRIOR_SCALE
from sttm.samplers.variates import Stream, uniform

# Counts below this are tallied, so that the density costs one lgamma for each distinct value.
_TALLIED = 256


@compiled
def update_prior(
    prior: float, cells: NDArray[np.int32], row_totals: NDArray[Any], row_size: int, stream: Stream
) -> float:
    """One slice-sampling step (Neal, 2003) on log(prior).

    `cells` holds the table's counts in any order; zeros, and so padding, have no effect.
    """
    values, repeats = _distinct(cells)
    # About four standard deviations. It may depend on the counts, but not on the prior.
    width = 6 / math.sqrt(repeats.sum() + 2)
    current = math.log(prior)
    level = _log_density(current, values, repeats, row_totals, row_size) + math.log(uniform(stream))
    low = current - width * uniform(stream)
    high = low + width
    while _log_density(low, values, repeats, row_totals, row_size) > level:
        low -= width
    while _log_density(high, values, repeats, row_totals, row_size) > level:
        high += width
    while True:
        proposal = low + (high - low) * uniform(stream)
        if _log_density(proposal, values, repeats, row_totals, row_size) >= level:
            return math.exp(proposal)
        if proposal < current:
            low = proposal
        else:
            high = proposal


@compiled
def log_evidence(
    prior: float, cells: NDArray[np.int32], row_totals: NDArray[Any], row_size: int
) -> float:
    """The log probability of one table's draws, with its Dirichlet rows integrated out."""
    values, repeats = _distinct(cells)
    return _log_evidence(prior, values, repeats, row_totals, row_size)


@compiled
def _distinct(cells: NDArray[np.int32]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The positive counts, and how many cells hold each."""
    tally = np.zeros(_TALLIED, np.int64)
    values, repeats = [0][:0], [0][:0]
    for value in cells:
        if value >= _TALLIED:
            values.append(value)
            repeats.append(1)
        elif value > 0:
            tally[value] += 1
    for value in range(1, _TALLIED):
        if tally[value]:
            values.append(value)
            repeats.append(tally[value])
    return np.array(values), np.array(repeats)


@inlined
def _log_density(
    log_prior: float,
    values: NDArray[np.int64],
    repeats: NDArray[np.int64],
    row_totals: NDArray[Any],
    row_size: int,
) -> float:
    evidence = _log_evidence(math.exp(log_prior), values, repeats, row_totals, row_size)
    return log_hyperprior(log_prior) + evidence


@inlined
def log_hyperprior(log_prior: float) -> float:
    """The normal density of log(prior), as a log."""
    standardised = (log_prior - HYPERPRIOR_LOCATION) / HYPERPRIOR_SCALE
    return -0.5 * standardised**2 - math.log(HYPERPRIOR_SCALE * math.sqrt(2 * math.pi))


@inlined
def _log_evidence(
    prior: float,
    values: NDArray[np.int64],
    repeats: NDArray[np.int64],
    row_totals: NDArray[Any],
    row_size: int,
) -> float:
    evidence = 0.0
    for entry in range(len(values)):
        evidence += repeats[entry] * _log_rising(prior, values[entry])
    for row_total in row_totals:
        evidence -= _log_rising(row_size * prior, row_total)
    return evidence


@inlined
def _log_rising(x: float, count: int) -> float:
    """log of x (x + 1) ... (x + count - 1)."""
    if x < 1e4:
        return math.lgamma(x + count) - math.lgamma(x)
    # Stirling's series, since the difference of two huge lgammas is only rounding error.
    leading = count * (math.log(x) - 1) + (x + count - 0.5) * math.log1p(count / x)
    return leading - count / (12 * x * (x + count))
