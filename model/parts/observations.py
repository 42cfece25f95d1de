"""A categorical variable that the state emits directly: o[n] ~ psi[s[t]]."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ..corpus import Corpus
from .part import Cells, CountTable

STATE_LEVELS = CountTable("state_levels", ("state", "level"), "psi", "eta")


@dataclass(frozen=True)
class ObservationPart:
    """`number` is its place in `corpus.observations`, and ends each of the names."""

    number: int

    @cached_property
    def table(self) -> CountTable:
        return STATE_LEVELS.numbered(self.number)

    @property
    def tables(self) -> tuple[CountTable, ...]:
        return (self.table,)

    def sizes(self, corpus: Corpus) -> dict[str, int]:
        return {self.table.axes[-1]: len(corpus.observations[self.number].levels)}

    def cells(self, corpus: Corpus, s: NDArray[Any], z: Any = None) -> list[Cells]:
        observation = corpus.observations[self.number]
        return [(s[observation.documents], observation.values)]


class Levels(NamedTuple):
    """The values of all observations, in the order of their documents, like a second text."""

    values: NDArray[np.int32]  # numbered through the levels of each observation in turn
    documents: NDArray[np.int32]
    offsets: NDArray[np.int64]  # [document], and one past the last
    ranges: list[slice]  # [observation], its levels
    size: int


_LEVELS: WeakKeyDictionary[Corpus, Levels] = WeakKeyDictionary()


def levels_of(corpus: Corpus) -> Levels:
    if corpus not in _LEVELS:
        values, documents, ranges, size = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)], [], 0
        for observation in corpus.observations:
            values.append(observation.values + np.int32(size))
            documents.append(observation.documents)
            ranges.append(slice(size, size := size + len(observation.levels)))
        owners = np.concatenate(documents)
        order = np.argsort(owners, kind="stable")
        offsets = np.searchsorted(owners[order], np.arange(corpus.num_documents + 1))
        _LEVELS[corpus] = Levels(
            np.concatenate(values)[order], owners[order], offsets, ranges, size
        )
    return _LEVELS[corpus]
