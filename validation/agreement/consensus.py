"""One set of states for many independent runs, each of which found other states.

Each run's labels are matched one to one with the pool's. The matching sought is the one under
which the runs' votes for each document are most nearly unanimous.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.numerics.compiling import compiled
from sttm.model.numerics.simd import WIDTH, load, store, table

from .alignment import best_match, memberships

# Votes are raised to this power. Above 2, the documents that runs agree on decide the matching,
# and those that they dispute add less noise.
POWER = 4
# Every start is climbed for a few rounds, and one in four of them to its top.
FIRST_ROUNDS, LAST_ROUNDS = 3, 20


class _Matching(NamedTuple):
    unanimity: float
    labels: NDArray[np.int64]


def find_consensus(runs: NDArray[Any], num_states: int, starts: int) -> NDArray[np.int64]:
    """(runs, S) the pool's label for each raw label, given each run's (runs, D) states."""
    runs, own = np.ascontiguousarray(runs), np.arange(num_states)[None]

    def climbed(votes: NDArray[np.float64], rounds: int) -> _Matching:
        weights, earlier = table(len(votes), num_states, np.float64), None
        for _ in range(rounds):
            weights[:, :num_states] = votes ** (POWER - 1)
            labels = np.array(list(map(best_match, _overlaps(runs, weights, num_states))))
            if earlier is not None and np.array_equal(labels, earlier):
                break
            votes, earlier = memberships(runs, labels), labels
        return _Matching(float(np.sum(votes**POWER)), labels)

    begun = [climbed(memberships(run[None], own), FIRST_ROUNDS) for run in runs[:starts]]
    best = sorted(begun, key=lambda matching: -matching.unanimity)[: max(starts // 4, 1)]
    ended = (climbed(memberships(runs, matching.labels), LAST_ROUNDS) for matching in best)
    return max(ended, key=lambda matching: matching.unanimity).labels


@compiled
def _overlaps(
    runs: NDArray[Any], weights: NDArray[np.float64], num_states: int
) -> NDArray[np.float64]:
    """(runs, S, S) the weight that each of the pool's states gives the documents of a raw one."""
    overlaps = np.empty((len(runs), num_states, num_states))
    for run in range(len(runs)):
        sums = table(num_states, num_states, np.float64)
        for document in range(runs.shape[1]):
            state = runs[run, document]
            for first in range(0, num_states, WIDTH):
                store(sums, state, first, load(sums, state, first) + load(weights, document, first))
        overlaps[run] = sums[:, :num_states]
    return overlaps
