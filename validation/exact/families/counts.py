"""The probability of a table of counts, with its Dirichlet rows integrated out.

It is Π_rows [Π_cells prior^(count)] / (Σ prior)^(Σ count), where x^(n) = x (x + 1) ... (x + n - 1).
"""

from fractions import Fraction
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, gammaln

from ..rational import MOST_EXACT_DRAWS, as_fraction

_LONGEST_SUM = 4096


class CountTable(NamedTuple):
    """One parameter's counts at a batch of configurations. A big vocabulary is mostly unused."""

    prior: NDArray[np.float64]  # (batch or 1, *table)
    cells: NDArray[np.int64]  # (used,) rising flat positions in the table
    counts: NDArray[Any]  # (batch, used)

    def first(self) -> NDArray[Any]:
        """The whole table at the first configuration."""
        table = np.zeros(self.prior.shape[1:], self.counts.dtype)
        table.flat[self.cells] = self.counts[0]
        return table

    def log_evidence(self) -> NDArray[np.float64]:
        """(batch,) NaN where a row in use has a prior that is negative, or is 0 throughout."""
        if not self.cells.size:
            return np.zeros(len(self.counts))
        prior = self.prior.reshape(len(self.prior), -1, self.prior.shape[-1])
        rows, starts = np.unique(self.cells // prior.shape[-1], return_index=True)
        valid = ((prior >= 0) & (prior < np.inf)).all(axis=-1) & prior.any(axis=-1)
        row_prior = np.where(valid, prior.sum(axis=-1), np.nan)[:, rows]
        above = _sum_log_rising(prior.reshape(len(prior), -1)[:, self.cells], self.counts)
        return above - _sum_log_rising(row_prior, np.add.reduceat(self.counts, starts, axis=1))

    def magnitude(self) -> float:
        """About the most that the log-gammas of this table add up to, ignoring their signs."""
        totals = self.prior.sum(axis=-1)
        fullest = np.nanmax(totals, initial=1) + self.counts.sum(axis=1).max()
        empty = [np.abs(gammaln(x[x > 0])).sum() / len(x) for x in (self.prior, totals)]
        return float(2 * abs(gammaln(fullest)) + sum(empty))

    def exact_evidence(self, error: float) -> Fraction | None:
        """The evidence at the first configuration, if its priors are plainly fractions."""
        if self.counts[0].sum() > MOST_EXACT_DRAWS or self.counts.dtype != np.int64:
            return None
        result, width = Fraction(1), self.prior.shape[-1]
        counts, priors = self.first().reshape(-1, width), self.prior[0].reshape(-1, width)
        for row in np.flatnonzero(counts.any(axis=1)):
            distinct, _, which, repeats = np.unique_all(priors[row])
            bases = [
                x for value in distinct.tolist() if (x := as_fraction(value, error)) is not None
            ]
            if len(bases) < len(distinct):
                return None
            for cell in np.flatnonzero(counts[row]):
                result *= _rising(bases[which[cell]], counts[row, cell])
            result /= _rising(np.array(bases) @ repeats.astype(object), counts[row].sum())
        return result


def log_rising(base: Any, length: Any) -> NDArray[np.float64]:
    """log Γ(base + length) / Γ(base), for any length from 0 up."""
    with np.errstate(all="ignore"):
        return np.where(length > 0, gammaln(length) - betaln(base, length), 0)


def _rising(base: Fraction, length: int) -> Fraction:
    return prod((base + step for step in range(length)), start=Fraction(1))


def _sum_log_rising(bases: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.float64]:
    if lengths.dtype != np.int64:
        return np.where((bases == 0) & (lengths > 0), -np.inf, log_rising(bases, lengths)).sum(1)
    # Sums of logs, since a difference of log-gammas loses digits when the prior is large.
    if lengths.max() > _LONGEST_SUM:
        # A long sum gathers rounding, so the rest is a difference of Stirling's series.
        x, n = bases + _LONGEST_SUM, np.maximum(lengths - _LONGEST_SUM, 0)
        with np.errstate(all="ignore"):
            rest = (x - 0.5) * np.log1p(n / x) + n * (np.log(x + n) - 1) - n / (12 * x * (x + n))
        return _sum_log_rising(bases, lengths - n) + np.where(n > 0, rest, 0).sum(axis=1)
    distinct, which = np.unique(bases, return_inverse=True)
    table = np.zeros((len(distinct), lengths.max() + 1))
    with np.errstate(all="ignore"):
        table[:, 1:] = np.log(distinct[:, None] + np.arange(table.shape[1] - 1)).cumsum(axis=1)
    return table.take(which.reshape(bases.shape) * table.shape[1] + lengths).sum(axis=1)
