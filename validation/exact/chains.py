"""Where a finite Markov chain ends up."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

_BLOCK = 64


def closed_sets(
    matrix: NDArray[Any], starts: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], list[NDArray[np.bool_]]]:
    """What can be reached from the starts, and the sets within it that are never left."""
    moves, reachable = matrix > 0, starts.copy()
    while (new := moves[reachable].any(axis=0) & ~reachable).any():
        reachable |= new
    _, labels = connected_components(csr_array(moves), connection="strong")
    leaves = (moves & (labels[:, None] != labels)).any(axis=1)
    return reachable, [labels == label for label in np.setdiff1d(labels[reachable], labels[leaves])]


def limit(matrix: NDArray[np.float64], is_member: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The stationary distribution of one closed set."""
    # Weights are found relative to the first, and overflow if that is very improbable.
    members = np.flatnonzero(is_member)
    members = members[np.argsort(-(is_member @ matrix)[members], kind="stable")]
    result = np.zeros(len(is_member))
    result[members] = _stationary(matrix[np.ix_(members, members)])
    return result


def _stationary(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Solve an irreducible chain in place, by Grassmann, Taksar and Heyman's elimination.

    It never subtracts, so it stays accurate where small priors all but split the chain in two and
    a general solver fails.
    """
    for high in range(len(matrix), 1, -_BLOCK):
        low = max(high - _BLOCK, 1)
        for k in range(high - 1, low - 1, -1):
            matrix[:k, k] /= matrix[k, :k].sum()
            matrix[low:k, :k] += np.outer(matrix[low:k, k], matrix[k, :k])
            matrix[:low, low:k] += np.outer(matrix[:low, k], matrix[k, low:k])
        matrix[:low, :low] += matrix[:low, low:high] @ matrix[low:high, :low]
    weights = np.ones(len(matrix))
    for k in range(1, len(matrix)):
        weights[k] = weights[:k] @ matrix[:k, k]
    return weights / weights.sum()
