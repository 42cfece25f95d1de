"""Whether a text has any states: whether two draws of s have more in common than chance gives.

Matching labels would make something of nothing, so this compares draws as partitions.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .alignment import evenly_spaced
from .states import adjusted_rand_index

PAIRS = 16
# On shuffled and random words, chains shared under S^2 / D contrasts, and at most 0.11.
CHANCE, LEAST_SHARED, MOST_SHARED = 2.0, 0.005, 0.15
LEAST_KEPT = 0.2


def is_blank(chains: Sequence[NDArray[Any]], num_states: int) -> bool:
    """Whether these (draws, D) chains share no states, and one does not even keep its own."""
    length, documents = chains[0].shape
    if num_states == 1 or len(chains) == 1 or length == 1:
        return False
    rows = evenly_spaced(length // 2, PAIRS)
    kept = [_contrasts(chain[rows], chain[rows + length // 2]) for chain in chains]
    shared = [
        _contrasts(chain[-1 - rows], chains[n - 1][-1 - rows]) for n, chain in enumerate(chains)
    ]
    by_chance = np.clip(CHANCE * num_states**2 / documents, LEAST_SHARED, MOST_SHARED)
    return bool(np.mean(shared) < by_chance and min(kept) < LEAST_KEPT)


def _contrasts(first: NDArray[Any], second: NDArray[Any]) -> float:
    """About how many ways of dividing the documents these pairs of draws have in common.

    Copies of a state dilute the adjusted Rand index, so it is scaled by the states in use.
    """
    contrasts = []
    for one, other in zip(first, second, strict=True):
        in_use = [len(s) ** 2 / np.sum(np.bincount(s) ** 2) for s in (one, other)]
        # Two draws that each put everything in one state agree, but on no division.
        index = adjusted_rand_index(one, other) if min(in_use) > 1 else 0.0
        contrasts.append(index * max(np.mean(in_use) - 1, 1))
    return float(np.mean(contrasts))
