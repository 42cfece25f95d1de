"""Which draws the tables describe, and under which labels."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.parts.part import Arrays
from sttm.validation.agreement import alignment
from sttm.validation.agreement.blank import is_blank
from sttm.validation.agreement.consensus import find_consensus, without_strays
from sttm.validation.agreement.states import Agreement
from sttm.validation.agreement.support import Usual, support
from sttm.validation.convergence.verdict import LEAST_DRAWS

from ..system.threads import on_threads
from .chains import AlignedChain, Floats, StoredChain

# With fewer, all states can look alike for want of data, and are left as the model has them.
LEAST_DOCUMENTS_TO_MERGE = 100
# How many ways short runs are split in two, and the starts of a search for their consensus.
SPLITS, STARTS, STARTS_FOR_A_HALF = 6, 24, 12


class Pool(ABC):
    """Aligned draws, in which states that the data cannot tell apart are one.

    Attributes:
        members: Chains with the best first, or all short runs as one chain of independent draws.
        chains: The numbers of those chains. A pool of short runs has none.
        watched: The documents by which states are compared.
        is_blank: Whether the chains show that no state differs from another.
    """

    members: list[AlignedChain]
    chains: tuple[int, ...] = ()
    watched: NDArray[np.int64]
    may_merge: bool
    is_blank = False

    @abstractmethod
    def independent_pairs(self) -> Iterator[tuple[Usual, Usual]]:
        """Each document's usual state in two results that have no run in common."""

    def memberships(self) -> Floats:
        """(D, S) how often each document is in each state. It is large, so it is not cached."""
        return _memberships(self.members, slice(None))

    def watched_in(self, chains: Sequence[AlignedChain]) -> Floats:
        return _memberships(chains, self.watched)

    @cached_property
    def pairs(self) -> list[tuple[Usual, Usual]]:
        return list(self.independent_pairs())

    @cached_property
    def support(self) -> Floats:
        filled = self.members[0].stored.corpus.filled_documents
        pairs = ((one[filled], other[filled]) for one, other in self.pairs)
        return support(self.memberships()[filled], pairs)

    def _agreement(self, chains: Sequence[AlignedChain]) -> Agreement:
        return Agreement(np.array([[self.watched_in([chain])] for chain in chains]), 0)

    def _merged(self, chains: list[AlignedChain]) -> list[AlignedChain]:
        """These chains, in the distinct states of the first."""
        if not self.may_merge:
            return chains
        agreement, size = self._agreement(chains), chains[0].num_states
        distinct = agreement.distinct_states()
        if distinct.max() > 0:
            # The verdict ignores a small and doubtful state, but its documents need it in a table.
            distinct = agreement.distinct_states(np.isin(range(size), chains[0].usual))
        if distinct.max() == size - 1:
            return chains
        states = [chain.stored.states.take(self.watched, axis=1) for chain in chains]
        labels, _ = agreement.merged(states, [chain.labels for chain in chains], distinct)
        return _by_falling_share(
            [
                AlignedChain(chain.stored, merged, int(distinct.max()) + 1)
                for chain, merged in zip(chains, labels, strict=True)
            ]
        )


class ChainPool(Pool):
    """The best chain, and those that match it state for state."""

    def __init__(
        self, chains: list[AlignedChain], leader: int, watched: NDArray[np.int64], num_draws: int
    ) -> None:
        self.all_chains, self.watched = chains, watched
        self.may_merge = len(watched) >= LEAST_DOCUMENTS_TO_MERGE and num_draws >= LEAST_DRAWS
        numbers = sorted(range(len(chains)), key=lambda number: number != leader)
        ordered = [chains[number] for number in numbers]
        states = [chain.stored.states.take(watched, axis=1) for chain in chains]
        self.is_blank = is_blank(states, chains[0].num_states)
        if self.is_blank and self.may_merge:
            self.members = [AlignedChain(chain.stored, 0 * chain.labels, 1) for chain in ordered]
            self.chains = tuple(numbers)
            return
        merged = self._merged(ordered)
        # Merging would hide a state that only a later chain has, so that is looked for first.
        alike = self._agreement(ordered).groups[0]
        places = [place for place in self._agreement(merged).poolable if place in alike]
        self.members = [merged[place] for place in places]
        self.chains = tuple(numbers[place] for place in places)

    def independent_pairs(self) -> Iterator[tuple[Usual, Usual]]:
        usual = [self._merged([chain])[0].usual for chain in self.all_chains]
        # Every pair of up to five chains, and of more a number that grows no faster than they do.
        pairs = {
            frozenset((n, (n + gap) % len(usual))) for n in range(len(usual)) for gap in (1, 2)
        }
        return ((usual[min(pair)], usual[max(pair)]) for pair in pairs if len(pair) == 2)


class ShortRunPool(Pool):
    """The last draw of each of many short runs, matched to what they have in common.

    `matched` has each run with all of its states. In `members`, its strays have joined others.
    The searches take seconds, so it looks for their results in `matchings`, and leaves them there.
    """

    def __init__(self, runs: StoredChain, watched: NDArray[np.int64], matchings: Arrays) -> None:
        self.runs, self.watched, self.matchings = runs, watched, matchings
        self.may_merge = len(watched) >= LEAST_DOCUMENTS_TO_MERGE
        matched = self._consensus("whole", runs, STARTS)
        labels = without_strays(runs.states.take(watched, axis=1), matched.labels)
        described, self.matched = _by_falling_share([replace(matched, labels=labels), matched])
        self.members = [described]

    def memberships(self) -> Floats:
        return _memberships([self.matched], slice(None))

    def independent_pairs(self) -> Iterator[tuple[Usual, Usual]]:
        generator, size = np.random.default_rng(0), len(self.runs.states)
        halves = [x for _ in range(SPLITS) for x in np.array_split(generator.permutation(size), 2)]

        def usual(half: int) -> Usual:
            runs = self.runs.only(halves[half])
            return self._consensus(f"half_{half}", runs, STARTS_FOR_A_HALF).usual

        found = list(on_threads(usual, range(len(halves)), self.runs.states.nbytes // 2))
        return zip(found[::2], found[1::2], strict=True)

    def _consensus(self, name: str, runs: StoredChain, starts: int) -> AlignedChain:
        size = runs.model.num_states
        if name not in self.matchings:
            self.matchings[name] = find_consensus(runs.states.take(self.watched, 1), size, starts)
        return self._merged([AlignedChain(runs, self.matchings[name], size)])[0]


def _memberships(chains: Sequence[AlignedChain], documents: Any) -> Floats:
    total = np.zeros((chains[0].stored.states[0, documents].size, chains[0].num_states))
    for chain in chains:
        alignment.tally(
            np.ascontiguousarray(chain.stored.states[:, documents]), chain.labels, total
        )
    total /= total[0].sum()
    return total


def _by_falling_share(chains: list[AlignedChain]) -> list[AlignedChain]:
    """Numbered by the shares in the first."""
    sizes = chains[0].counts["transitions"].sum(axis=(0, 1, 2))
    numbers = np.argsort(np.argsort(-sizes, kind="stable"))
    return [replace(chain, labels=numbers[chain.labels]) for chain in chains]
