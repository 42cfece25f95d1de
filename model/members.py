"""What a document holds beside its words: observed values, and the rows that it was read from."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Observation(NamedTuple):
    """A categorical variable that the state emits. A document may have no value, or several.

    Attributes:
        name: What the variable is called.
        levels: The values that it can take.
        documents: The document of each value, in rising order.
        values: The index of each value in `levels`.
    """

    name: str
    levels: tuple[str, ...]
    documents: NDArray[np.int32]
    values: NDArray[np.int32]

    def select(self, documents: NDArray[Any]) -> Observation:
        kept, renumbered = members_of(self.documents, documents)
        return self._replace(documents=renumbered, values=self.values[kept])

    def emptied(self) -> Observation:
        return self._replace(documents=self.documents[:0], values=self.values[:0])

    def with_levels(self, levels: tuple[str, ...]) -> Observation:
        """Match values by name to other levels. Values outside them go."""
        values = places(self.levels, levels)[self.values]
        return Observation(self.name, levels, self.documents[values >= 0], values[values >= 0])

    @property
    def level_counts(self) -> NDArray[np.int64]:
        return np.bincount(self.values, minlength=len(self.levels))


class Rows(NamedTuple):
    """The R rows of the source, in the corpus's order. A time step may hold none, or several.

    Attributes:
        documents: The document that each row went into, in rising order.
        positions: Where each row stands among the source's documents, from 0.
        times: Each row's own time, if rows were joined into steps.
        texts: Each row's own text, likewise.
        channels: Each row's channel, if there are channels.
    """

    documents: NDArray[Any]
    positions: NDArray[Any]
    times: NDArray[Any] | None = None
    texts: NDArray[Any] | None = None
    channels: NDArray[Any] | None = None

    def select(self, documents: NDArray[Any]) -> Rows:
        kept, renumbered = members_of(self.documents, documents)
        taken: list[Any] = [None if values is None else values[kept] for values in self[1:]]
        return Rows(renumbered, *taken)


class Column(NamedTuple):
    """A column of the source that has few values, such as the speaker.

    Attributes:
        levels: Its values, as text.
        values: (R,) for each row, in the corpus's order, its index in `levels`, or -1 if blank.
    """

    levels: tuple[str, ...]
    values: NDArray[np.int8]

    def take(self, rows: NDArray[Any]) -> Column:
        return self._replace(values=self.values[rows])


def places(names: tuple[str, ...], among: tuple[str, ...]) -> NDArray[np.int32]:
    """The index of each name among some others, or -1."""
    index = {name: number for number, name in enumerate(among)}
    return np.array([index.get(name, -1) for name in names], np.int32)


def gather(offsets: NDArray[Any], chosen: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The members of the chosen groups, and the groups' new offsets."""
    lengths = offsets[chosen + 1] - offsets[chosen]
    gathered = np.concatenate([[0], np.cumsum(lengths)])
    return np.arange(gathered[-1]) + np.repeat(offsets[chosen] - gathered[:-1], lengths), gathered


def members_of(owners: NDArray[Any], chosen: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The members of the chosen owners, and the place of each one's owner among those."""
    members, offsets = gather(np.searchsorted(owners, np.arange(chosen.max(initial=0) + 2)), chosen)
    return members, np.repeat(np.arange(len(chosen), dtype=np.int32), np.diff(offsets))
