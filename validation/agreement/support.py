"""Whether a state comes back in results that have no run in common.

Here a state is the set of documents that are usually in it, as a user would count them.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.counts import tabulate

from .states import FEWEST_DOCUMENTS, Floats

Usual = NDArray[Any]  # (D,) each document's usual state

# The Dice coefficient at which two states count as one finding.
REPEATED = 0.8
# Each of a pair has fewer runs than a whole fit, and so agrees less often than two fits do.
LEAST_SUPPORT = 0.5
# How far from its share towards certainty a state's own documents must lift its probability.
LEAST_GAIN = 0.2


def dice(first: Usual, second: Usual, shape: tuple[int, int]) -> NDArray[np.float64]:
    """The documents that each two states share, over the mean of their sizes."""
    shared = tabulate((first, second), shape)
    return 2 * shared / np.maximum(shared.sum(axis=1)[:, None] + shared.sum(axis=0), 1)


def support(memberships: Floats, pairs: Iterable[tuple[Usual, Usual]]) -> Floats:
    """(S,) the share of these pairs of independent results in which both have each state.

    The (D, S) memberships may come from the same runs, which flatters their likeness to each. So
    the two must also have the state in common with one another. With no pair the result is NaN.
    """
    usual, hits = memberships.argmax(axis=1), []
    for first, second in pairs:
        size = max(memberships.shape[1], int(first.max()) + 1, int(second.max()) + 1)
        one, other = (dice(usual, s, (memberships.shape[1], size)) for s in (first, second))
        between = dice(first, second, (size, size))[one.argmax(axis=1), other.argmax(axis=1)]
        hits.append(np.min([one.max(axis=1), other.max(axis=1), between], axis=0) >= REPEATED)
    if not hits:
        return np.full(memberships.shape[1], np.nan)
    return np.mean(hits, axis=0) * _says_something(memberships, usual)


def _says_something(memberships: Floats, usual: Usual) -> NDArray[np.bool_]:
    """A few documents can meet by chance, and a state can be the usual one only by its size."""
    shares = memberships.mean(axis=0)
    sizes = np.bincount(usual, minlength=len(shares))
    sureness = np.bincount(usual, memberships.max(axis=1), len(shares)) / np.maximum(sizes, 1)
    return (sizes >= FEWEST_DOCUMENTS) & (sureness - shares >= LEAST_GAIN * (1 - shares))
