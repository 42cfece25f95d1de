"""Whether chains found the same states and topics.

A state is described by its column of memberships: how often each document is in it. Two states
are alike when the cosine of their columns is high. A state and its duplicate hold the same
documents at different rates, so they are alike, wherever each chain has put its spare states.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from sttm.model.counts import tabulate

from .alignment import Reference, align_states, best_match, find_reference, memberships

ALIKE = 0.9
SAME = 0.95
TOPICS_ALIKE = 0.8
SPARE = -1

# A small state is real if it has this many documents, each this likely to be there in another draw.
FEWEST_DOCUMENTS = 4
LOYALTY = 0.6

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Agreement:
    """Compares chains by their (chains, 2, D, S) memberships in the two halves of each chain."""

    halves: Floats
    leader: int

    @cached_property
    def memberships(self) -> Floats:
        return self.halves.mean(axis=1)

    @cached_property
    def similarity(self) -> Floats:
        """(chains, chains, S, S) cosines between the states of two chains."""
        return np.array([[cosines(a, b) for b in self.memberships] for a in self.memberships])

    @cached_property
    def substantial(self) -> NDArray[np.bool_]:
        """(chains, S) all but the spare states: small ones whose documents come and go."""
        _, documents, states = self.memberships.shape
        sizes = self.memberships.sum(axis=1)
        kept = (self.memberships**2).sum(axis=1) >= LOYALTY * sizes
        return (sizes >= documents / states / 3) | (kept & (sizes >= FEWEST_DOCUMENTS))

    @cached_property
    def found(self) -> Floats:
        """(chains, chains, S) how well the second chain has each state of the first."""
        return self.similarity.max(axis=-1)

    @cached_property
    def disputed(self) -> NDArray[np.bool_]:
        """(chains, chains, S) substantial states of the first chain that the second lacks."""
        return (self.found < ALIKE) & self.substantial[:, None]

    @property
    def settled_apart(self) -> bool:
        """Whether a chain holds all along to a state that another lacks to the end."""
        own = np.array([np.diag(cosines(*pair)) for pair in self.halves])[:, None]
        # Slow mixing also parts chains, but then a chain's own halves are as far apart.
        steady = (own >= ALIKE) & (1 - self.found > 3 * (1 - own))
        late = Agreement(self.halves[:, 1:], self.leader)
        return bool((self.disputed & late.disputed & steady).any())

    @property
    def groups(self) -> tuple[tuple[int, ...], ...]:
        """Chains that all have one another's states. The leader comes first."""
        apart = np.asarray(self.disputed.any(axis=-1))
        groups: list[list[int]] = []
        for chain in sorted(range(len(apart)), key=lambda chain: chain != self.leader):
            for group in groups:
                if not (apart[chain, group].any() or apart[group, chain].any()):
                    group.append(chain)
                    break
            else:
                groups.append([chain])
        return tuple(map(tuple, groups))

    @property
    def poolable(self) -> tuple[int, ...]:
        """The chains that match the leader label for label, so that they can be averaged."""
        own, all_chains = self.memberships[self.leader], self.memberships
        # Dice's coefficient: unlike the cosine, it also asks that two states be of one size.
        alike = (2 * own * all_chains).sum(axis=1) >= SAME * (own**2 + all_chains**2).sum(axis=1)
        same = (alike | ~(self.substantial | self.substantial[self.leader])).all(axis=1)
        return tuple(chain for chain in self.groups[0] if same[chain])

    def distinct_states(self, also: NDArray[np.bool_] | bool = False) -> NDArray[np.int64]:
        """(chains, S) labels that duplicates share, or `SPARE` if the leader has no such state.

        The leader's spare states are left out, but for those in `also`.
        """
        substantial = self.substantial[self.leader]
        kept = substantial | also
        to_leader = self.similarity[:, self.leader][..., kept]
        _, merged = connected_components(to_leader[self.leader][kept] >= ALIKE, directed=False)
        # Too small to be recognised in another chain, such a state is known by its label.
        unmatched = np.full(len(kept), SPARE)
        unmatched[kept] = np.where(substantial[kept], SPARE, merged)
        matched = to_leader.max(axis=-1) >= ALIKE
        return np.where(matched, merged[to_leader.argmax(axis=-1)], unmatched).astype(np.int64)

    def merged(
        self, states: Sequence[Any], labels: Sequence[Any], distinct: NDArray[np.int64]
    ) -> tuple[list[NDArray[np.int64]], Floats]:
        """Each chain's (draws, S) distinct state for every raw label, and their memberships."""
        columns = distinct[..., None] == np.arange(distinct.max() + 1)
        pooled = (self.memberships @ columns).mean(axis=0)
        merged = [own[aligned] for own, aligned in zip(distinct, labels, strict=True)]
        for draws, of_chain in zip(states, merged, strict=True):
            _fold_spare_states(draws, pooled.argmax(axis=1), of_chain)
        return merged, pooled

    @property
    def adjusted_rand(self) -> Floats:
        """(chains, chains) the adjusted Rand index between documents' usual states."""
        usual = self.memberships.argmax(axis=-1)
        return np.array([[adjusted_rand_index(a, b) for b in usual] for a in usual])


def compare_chains(
    states: NDArray[Any], leader: int, reference: Reference
) -> tuple[Agreement, NDArray[np.int64]]:
    """The agreement of (chains, draws, D) values of s, and their (chains, draws, S) labels."""
    size, length = len(reference.shares), states.shape[1]
    labels = np.array([align_states(s, find_reference(s, size, reference)) for s in states])
    halves = slice((length + 1) // 2), slice(length // 2, None)
    by_half = [
        [memberships(s[half], label[half]) for half in halves]
        for s, label in zip(states, labels, strict=True)
    ]
    return Agreement(np.array(by_half), leader), labels


def _fold_spare_states(states: NDArray[Any], usual: NDArray[Any], merged: NDArray[Any]) -> None:
    """In each draw, count a spare state as the one that most of its documents come from."""
    for draw, labels in zip(states, merged, strict=True):
        if (is_spare := labels == SPARE).any():
            origins = tabulate((draw, usual), (len(labels), usual.max() + 1))
            labels[is_spare] = origins[is_spare].argmax(axis=1)


def numbered_like(own: Floats, other: Floats) -> NDArray[np.int64]:
    """A number for each column of one table of memberships: that of its match in the other."""
    scores = cosines(own, other)
    return best_match(np.pad(scores, ((0, 0), (0, max(len(scores) - scores.shape[1], 0)))))


def cosines(first: Floats, second: Floats) -> Floats:
    """The cosine between each column of one table and each of another. An empty column has 0."""
    lengths = np.outer(np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0))
    return first.T @ second / np.maximum(lengths, 1e-300)


def adjusted_rand_index(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Agreement of two partitions: 1 if they are the same, and near 0 if they are unrelated."""
    table = tabulate((first, second), (int(first.max()) + 1, int(second.max()) + 1)).astype(float)
    both, rows, columns, everything = (
        np.sum(sizes * (sizes - 1) / 2)
        for sizes in (table, table.sum(1), table.sum(0), table.sum())
    )
    chance = rows * columns / max(everything, 1)
    most = (rows + columns) / 2
    return float((both - chance) / (most - chance)) if most > chance else 1.0


def sequence_loyalty(states: NDArray[Any], sequences: NDArray[Any]) -> float:
    """How often two documents of a sequence share a state: 0 as by chance, and 1 if always."""
    table = tabulate((sequences, states), (int(sequences.max()) + 1, int(states.max()) + 1))
    table = table[table.sum(axis=1) > 1].astype(float)
    if np.count_nonzero(table.any(axis=0)) < 2:
        return 0.0
    same = (table * (table - 1) / (table.sum(axis=1, keepdims=True) - 1)).sum() / table.sum()
    chance = np.square(table.sum(axis=0) / table.sum()).sum()
    return float((same - chance) / (1 - chance))


def topic_agreement(leader: Floats, others: list[Floats]) -> Floats:
    """(K,) the least share of its tokens that each topic has in common with its match elsewhere.

    Each table holds one chain's mean (K, V) counts. Sharing is Dice's coefficient, with the
    geometric mean of two counts for what they have in common. With no other chain it is NaN.
    """
    shared = []
    for other in others:
        sizes = (leader.sum(axis=1)[:, None] + other.sum(axis=1)) / 2
        scores = np.sqrt(leader) @ np.sqrt(other).T / np.maximum(sizes, 1e-300)
        shared.append(scores[np.arange(len(leader)), best_match(scores)])
    return np.min(shared, axis=0) if shared else np.full(len(leader), np.nan)
