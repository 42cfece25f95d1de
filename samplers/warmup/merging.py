"""Splitting and merging labels, of states or of topics, for the warm-up's search."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.numerics.compiling import compiled, inlined

# The share of the labels that one batch merges away.
MERGED_SHARE = 0.1


def split_labels(sizes: NDArray[Any], spare: int) -> NDArray[np.int64]:
    """New labels for the cells of a table that crosses the old labels (rows) with something else.

    Each row's largest cell keeps its label, the `spare` largest others get their own, and the
    rest stay with their row.
    """
    rows, columns = sizes.shape
    others = sizes.astype(np.float64)
    others[np.arange(rows), sizes.argmax(axis=1)] = -1
    chosen = np.argsort(-others.ravel(), kind="stable")[: min(spare, rows * (columns - 1))]
    labels = np.repeat(np.arange(rows), columns)
    labels[chosen] = rows + np.arange(len(chosen))
    return labels.reshape(rows, columns)


class Merges:
    """What the log evidence of Dirichlet tables gains, up to a constant, when two labels merge."""

    def __init__(self, num_labels: int) -> None:
        self.num_labels = num_labels
        self.gains = np.where(np.tri(num_labels, dtype=bool), -np.inf, 0.0)

    def pool_rows(self, counts: NDArray[Any], prior: Any) -> None:
        """Count a table [..., outcome, label], in which each label has its own distribution."""
        self.pool_cells(counts, prior)
        self.pool_cells(counts.sum(axis=-2), np.full(counts.shape[-2], prior).sum(), sign=-1.0)

    def pool_cells(self, counts: NDArray[Any], prior: Any, sign: float = 1.0) -> None:
        """Count a table [..., label], in which the labels are the outcomes."""
        rows = np.ascontiguousarray(counts, np.uint32).reshape(-1, self.num_labels)
        _add_pooling_gains(rows, np.full(len(rows), prior), sign, self.gains)

    def choose(self, fewest: int, share: float = MERGED_SHARE) -> NDArray[np.int64]:
        """Each label's new label after one batch of the best merges, leaving at least `fewest`."""
        gains, merged = self.gains.copy(), np.arange(self.num_labels)
        for _ in range(min(self.num_labels - fewest, math.ceil(share * self.num_labels))):
            pair = list(divmod(int(gains.argmax()), self.num_labels))
            merged[pair[1]] = pair[0]
            gains[pair, :] = gains[:, pair] = -np.inf
        return np.unique(merged, return_inverse=True)[1]


@compiled
def _add_pooling_gains(
    counts: NDArray[np.uint32], priors: NDArray[np.float64], sign: float, gains: NDArray[np.float64]
) -> None:
    """Add what each row's log Gamma terms gain when two of its cells are pooled."""
    used = np.empty(counts.shape[1], np.int64)
    known = np.empty(256)
    for row in range(len(counts)):
        size, known[:] = 0, np.nan
        for state in range(counts.shape[1]):
            used[size] = state
            size += counts[row, state] > 0
        for second in range(size):
            for first in range(second):
                a, b = int(counts[row, used[first]]), int(counts[row, used[second]])
                pooled = _log_gamma(a + b, priors[row], known) + _log_gamma(0, priors[row], known)
                apart = _log_gamma(a, priors[row], known) + _log_gamma(b, priors[row], known)
                gains[used[first], used[second]] += sign * (pooled - apart)


@inlined
def _log_gamma(count: Any, prior: float, known: NDArray[np.float64]) -> float:
    if count >= len(known):
        return math.lgamma(count + prior)
    if math.isnan(known[count]):
        known[count] = math.lgamma(count + prior)
    return known[count]
