"""A posterior in which some states are reported as one. The fitted model stays as it is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.parts.part import Arrays, CountTable
from sttm.model.parts.transitions import TRANSITIONS
from sttm.validation.agreement.alignment import best_match
from sttm.validation.agreement.support import Usual, dice

from .chains import AlignedChain, Floats
from .pooling import Pool
from .posterior import Posterior


def _of_fitted(name: str) -> Any:
    return property(attrgetter(f"fitted.{name}"))


class MergedPosterior(Posterior):
    """Counts are those of the unions. Whatever needs a likelihood is left to `fitted`."""

    leader, chains, mixing = _of_fitted("leader"), _of_fitted("chains"), _of_fitted("mixing")
    topics, subjects = _of_fitted("topics"), _of_fitted("subjects")

    def __init__(self, fitted: Posterior, unions: NDArray[np.int64]) -> None:
        super().__init__(fitted.recorder, fitted.records, fitted.short_runs)
        self._fitted, self.unions, self.pool = fitted, unions, _MergedPool(fitted.pool, unions)

    @property
    def fitted(self) -> Posterior:
        return self._fitted

    def summed(self, probabilities: Floats) -> Floats:
        return probabilities @ np.eye(self.num_states)[self.unions]

    def probabilities(
        self, corpus: Corpus, filtered: bool = False, is_fitted: bool = False
    ) -> Floats:
        return self.summed(self.fitted.probabilities(corpus, filtered, is_fitted))

    def best_paths(self, corpus: Corpus, is_fitted: bool = False) -> NDArray[Any]:
        return self.unions[self.fitted.best_paths(corpus, is_fitted)]

    def under_each_run(
        self, function: Callable[[Arrays], Floats], bytes_each: int = 1
    ) -> Iterator[Floats]:
        return self.fitted.under_each_run(function, bytes_each)

    def numbered_like_the_pool(self, number: int) -> AlignedChain:
        return _merged(self.fitted.numbered_like_the_pool(number), self.unions)


@dataclass(frozen=True)
class _MergedChain(AlignedChain):
    widths: NDArray[np.int64]  # (S,) how many fitted states each one is

    def concentrations(self, table: CountTable, rows: slice = slice(None)) -> Floats:
        """A move into a union has the prior of all its states, so that probabilities add."""
        own = super().concentrations(table, rows)
        if table != TRANSITIONS:
            return own
        return own + self.stored.priors[table.prior][rows, None, None, None] * (self.widths - 1)


class _MergedPool(Pool):
    def __init__(self, pool: Pool, unions: NDArray[np.int64]) -> None:
        self.pool, self.unions = pool, unions
        self.members = [_merged(chain, unions) for chain in pool.members]
        self.chains, self.watched, self.is_blank = pool.chains, pool.watched, pool.is_blank

    def memberships(self) -> Floats:
        return self.pool.memberships() @ np.eye(self.unions.max() + 1)[self.unions]

    def independent_pairs(self) -> Iterator[tuple[Usual, Usual]]:
        """Each result joins as many states as the user did: those that match them one to one."""
        usual, size = self.pool.members[0].usual, self.pool.members[0].stored.model.num_states

        def joined(states: Usual) -> Usual:
            return _padded(self.unions, size)[best_match(dice(states, usual, (size, size)))][states]

        return ((joined(one), joined(other)) for one, other in self.pool.pairs)


def _merged(chain: AlignedChain, unions: NDArray[np.int64]) -> AlignedChain:
    widths = np.bincount(unions := _padded(unions, chain.num_states))
    return _MergedChain(chain.stored, unions[chain.labels], len(widths), widths)


def _padded(unions: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    """States that the pool lacks come after its own, and stay apart."""
    return np.append(unions, unions.max() + 1 + np.arange(size - len(unions)))
