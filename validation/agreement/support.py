"""Whether a state comes back in results that have no run in common.

Here a state is the set of documents that are usually in it, as a user would count them.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.counts import tabulate

from .states import FEWEST_DOCUMENTS

Usual = NDArray[Any]  # (D,) each document's usual state

# The Dice coefficient at which two states count as one finding.
REPEATED = 0.8
LEAST_SUPPORT = 0.8


def dice(first: Usual, second: Usual, shape: tuple[int, int]) -> NDArray[np.float64]:
    """The documents that each two states share, over the mean of their sizes."""
    shared = tabulate((first, second), shape)
    return 2 * shared / np.maximum(shared.sum(axis=1)[:, None] + shared.sum(axis=0), 1)


def support(
    usual: Usual, pairs: Iterable[tuple[Usual, Usual]], num_states: int
) -> NDArray[np.float64]:
    """(S,) the share of these pairs of independent results in which both have each state.

    `usual` may come from the same runs, which flatters its likeness to each. So the two must also
    have the state in common with one another. A few documents can meet by chance, and so have none.
    With no pair the result is NaN.
    """
    shape, hits = (num_states, num_states), []
    for first, second in pairs:
        one, other = dice(usual, first, shape), dice(usual, second, shape)
        between = dice(first, second, shape)[one.argmax(axis=1), other.argmax(axis=1)]
        hits.append(np.min([one.max(axis=1), other.max(axis=1), between], axis=0) >= REPEATED)
    is_large = np.bincount(usual, minlength=num_states) >= FEWEST_DOCUMENTS
    return np.mean(hits, axis=0) * is_large if hits else np.full(num_states, np.nan)
