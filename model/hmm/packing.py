"""Ragged sequences laid end to end in a rectangle, for JAX's `scan`.

Padding each sequence to the longest costs sequences x longest, which one huge sequence among short
ones makes ruinous. Here short sequences share a lane, so the rectangle is at least half full.
"""

import heapq

import numpy as np
from numpy.typing import NDArray

from ..corpus import Corpus

MAX_LANES = 1024
# One step of a scan may build a (lanes, S, S) array.
MAX_CELLS_IN_A_STEP = 2**22


def count_lanes(num_documents: int, longest: int, num_states: int) -> int:
    """As many lanes as the documents can fill, given that no sequence is cut."""
    return max(1, min(num_documents // longest, MAX_LANES, MAX_CELLS_IN_A_STEP // num_states**2))


def balance(sizes: NDArray[np.int64], num_bins: int) -> NDArray[np.int64]:
    """The bin of each item, when each in turn, largest first, goes to the emptiest bin."""
    loads = [(0, number) for number in range(num_bins)]
    bins = np.empty(len(sizes), np.int64)
    for item in np.argsort(-sizes, kind="stable").tolist():
        load, number = loads[0]
        bins[item] = number
        heapq.heapreplace(loads, (load + int(sizes[item]), number))
    return bins


def group(bins: NDArray[np.int64], num_bins: int) -> NDArray[np.int32]:
    """(num_bins, largest bin) the items of each bin in order, then -1."""
    sizes = np.bincount(bins, minlength=num_bins)
    items = np.full((num_bins, sizes.max()), -1, np.int32)
    items[np.arange(sizes.max()) < sizes[:, None]] = np.argsort(bins, kind="stable")
    return items


def pack(corpus: Corpus, num_states: int) -> NDArray[np.int32]:
    """(steps, lanes) the document in each slot, or -1 after a lane's last."""
    lengths = corpus.sequence_lengths
    num_lanes = count_lanes(corpus.num_documents, int(lengths.max()), num_states)
    return group(balance(lengths, num_lanes)[corpus.document_sequences], num_lanes).T
