"""Whether a text has any states: whether two draws of s have more in common than chance gives.

Matching labels would make something of nothing, so this compares draws as partitions.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .alignment import evenly_spaced
from .states import adjusted_rand_index

PAIRS = 16
# On shuffled and random words, chains shared under S^2 / D contrasts, and at most 0.11.
CHANCE, LEAST_SHARED, MOST_SHARED = 2.0, 0.005, 0.15
LEAST_KEPT = 0.2
# Groups differ if their contrast is this many standard deviations above that of shuffled ones.
SHUFFLES, LEAST_EXCESS = 32, 4.0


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


def groups_differ(counts: sparse.csr_array, groups: NDArray[Any], sequences: NDArray[Any]) -> bool:
    """Whether (D, outcomes) counts differ between groups of documents that were made without them.

    Shuffling within sequences sees past their subjects, and shuffling all sees whole sequences.
    """
    generator, every = np.random.default_rng(0), np.arange(len(groups))

    def contrast(labels: NDArray[Any]) -> float:
        seen = (sparse.csr_array((np.ones(len(labels)), (labels, every))) @ counts).toarray()
        expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / max(seen.sum(), 1)
        return float((np.square(seen - expected) / (expected + 1)).sum())  # Rare words say little.

    for blocks in (sequences, 0):
        orders = (np.argsort(blocks + generator.random(len(groups))) for _ in range(SHUFFLES))
        by_chance = [contrast(groups[order]) for order in orders]
        if contrast(groups) - np.mean(by_chance) > LEAST_EXCESS * np.std(by_chance) + 1e-6:
            return True
    return False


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
