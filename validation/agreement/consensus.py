"""One set of states for many independent runs, each of which found other states.

Each run's labels are matched one to one with the pool's. The matching sought is the one under
which the runs' votes for each document are most nearly unanimous.
"""

from heapq import nlargest
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.numerics.compiling import compiled
from sttm.model.numerics.simd import WIDTH, load, store, table

from .alignment import best_match, memberships, summarise
from .support import dice

# Unanimity is the sum of the votes' fourth powers, so that the documents that runs agree on decide,
# and not those that they dispute. Squares lead further from a poor start, so they go first.
ROUNDS_OF_SQUARES, FIRST_ROUNDS, LAST_ROUNDS = 3, 2, 20
# The Dice coefficient at which a run has a state, and the share of the runs that must have it.
LEAST_LIKENESS, LEAST_HAD = 0.2, 0.05


class _Matching(NamedTuple):
    labels: NDArray[np.int64]
    votes: NDArray[np.float64]  # (D, S)

    @property
    def unanimity(self) -> float:
        return float(np.square(np.square(self.votes)).sum())


def find_consensus(runs: NDArray[Any], num_states: int, starts: int) -> NDArray[np.int64]:
    """(runs, S) the pool's label for each raw label, given each run's (runs, D) states.

    The search climbs from each of the first `starts` runs, and from one in four to the top.
    """
    runs, own = np.ascontiguousarray(runs), np.arange(num_states)[None]
    weights = table(runs.shape[1], num_states, np.float64)

    def climbed(matching: _Matching, rounds: int, squares: bool = False) -> _Matching:
        for _ in range(rounds):
            votes = matching.votes
            weights[:, :num_states] = votes if squares else votes * votes * votes
            labels = np.array([best_match(_overlaps(run, weights, num_states)) for run in runs])
            if np.array_equal(labels, matching.labels):
                break
            matching = _Matching(labels, memberships(runs, labels))
        return matching

    alone = (_Matching(own, memberships(run[None], own)) for run in runs[:starts])
    begun = (climbed(climbed(each, ROUNDS_OF_SQUARES, True), FIRST_ROUNDS) for each in alone)
    best = nlargest(max(starts // 4, 1), begun, attrgetter("unanimity"))
    return max((climbed(each, LAST_ROUNDS) for each in best), key=attrgetter("unanimity")).labels


def without_strays(runs: NDArray[Any], labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """The same labels, but a run's state that is nothing like its match joins its likest.

    A run that lacks a small state must match some other with it, which would swell it many times.
    """
    usual, size = summarise(runs, labels).states, labels.shape[1]
    likeness = np.array([dice(run, usual, (size, size)) for run in runs])
    is_stray = np.take_along_axis(likeness, labels[..., None], axis=2)[..., 0] < LEAST_LIKENESS
    # A state that hardly any run has is nothing but strays, and is left to show as that.
    is_had = np.bincount(labels[~is_stray], minlength=size) >= LEAST_HAD * len(runs)
    return np.where(is_stray & is_had[labels], likeness.argmax(axis=2), labels)


@compiled
def _overlaps(run: NDArray[Any], weights: NDArray[np.float64], num_states: int) -> NDArray[Any]:
    """(S, S) the weight that each of the pool's states gives the documents of a raw one."""
    sums = table(num_states, num_states, np.float64)
    for document, state in enumerate(run):
        for first in range(0, num_states, WIDTH):
            store(sums, state, first, load(sums, state, first) + load(weights, document, first))
    return sums[:, :num_states]
