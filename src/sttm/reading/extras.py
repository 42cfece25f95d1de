"""What is kept of a source beside the columns that the model uses."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress, count, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sttm.model.members import Column

from .cells import cell_text, natural

MOST_COLUMNS, MOST_VALUES, MOST_CHARACTERS = 20, 50, 100
_BATCH = 1024
_CATEGORIES = "context", "channel", "observed"


class FewValued:
    """The columns to break states down by, at a byte a cell. One with many values is forgotten."""

    def __init__(self) -> None:
        self.size = 0
        self.coded: dict[int, tuple[dict[Any, int], array[int]] | None] = {}

    def add(self, size: int, width: int, cells_at: Callable[[int], Iterable[Any]]) -> None:
        for place in range(width):
            if place not in self.coded:
                index: dict[Any, int] = defaultdict(count(1).__next__, {None: 0})
                self.coded[place] = index, array("B", bytes(self.size))
            if coded := self.coded[place]:
                try:
                    coded[1].extend(map(coded[0].__getitem__, cells_at(place)))
                except OverflowError, TypeError:  # A 256th value, or a list.
                    self.coded[place] = None
        self.size += size

    def hopeful(self) -> list[int]:
        """The places of the columns that have few enough values so far, and short ones."""
        texts = {n: list(map(cell_text, coded[0])) for n, coded in self.coded.items() if coded}
        return [
            place
            for place, values in texts.items()
            if len(set(values) - {""}) <= MOST_VALUES and max(map(len, values)) <= MOST_CHARACTERS
        ]

    def columns(self, header: Sequence[object], names: Mapping[str, str]) -> dict[str, Column]:
        """By name, with those first that have a role in the model. `names` has each role's."""
        titles = list(map(cell_text, header))
        roles = [name for role, name in names.items() if role.startswith(_CATEGORIES)]
        others = [name for name in titles if name and name not in names.values()]
        places = {name: titles.index(name) for name in roles + others}
        hopeful = self.hopeful()
        found = ((name, self._column(place)) for name, place in places.items() if place in hopeful)
        return dict(islice(((name, column) for name, column in found if column), MOST_COLUMNS))

    def _column(self, place: int) -> Column | None:
        coded: Any = self.coded[place]
        texts = [cell_text(value) for value in coded[0]]
        levels = sorted(set(texts) - {""}, key=natural)
        if not 1 < len(levels) <= max(self.size // 2, 2):
            return None
        numbers = np.array([levels.index(text) if text else -1 for text in texts], np.int8)
        return Column(tuple(levels), numbers[np.frombuffer(coded[1], np.uint8)])


class SourceRows(NamedTuple):
    """All rows and columns of a source, and the position among them of each of its documents."""

    frame: pd.DataFrame
    lines: NDArray[Any]


class Extras:
    """Takes a source's rows, whose header may grow, and keeps them all if it is `whole`."""

    def __init__(self, header: Sequence[object], whole: bool) -> None:
        self.header, self.whole, self.few = header, whole, FewValued()
        self.cells: list[list[Any]] = []
        self.batch: list[Sequence[Any]] = []
        self.are_documents = bytearray()

    def add(self, row: Sequence[Any], is_document: bool = True) -> None:
        self.batch.append(row)
        self.are_documents.append(is_document)
        if len(self.batch) == _BATCH:
            self.flush()

    def flush(self) -> None:
        size, width = len(self.batch), len(self.header)
        earlier = len(self.are_documents) - size
        columns = list(zip_longest(*self.batch))[:width]
        columns += [(None,) * size] * (width - len(columns))
        chosen = self.are_documents[earlier:]
        self.few.add(sum(chosen), width, lambda place: compress(columns[place], chosen))
        if self.whole:
            self.cells += [[None] * earlier for _ in range(width - len(self.cells))]
            shared = dict[str, str]().setdefault
            for kept, column in zip(self.cells, columns, strict=True):
                kept += [shared(cell, cell) if type(cell) is str else cell for cell in column]
        self.batch.clear()

    def source_rows(self) -> SourceRows:
        frame = pd.DataFrame(dict(enumerate(map(_typed, self.cells))), copy=False)
        frame.columns = pd.Index(["" if name is None else name for name in self.header])
        return SourceRows(frame, np.flatnonzero(self.are_documents))


def _typed(cells: list[Any]) -> pd.Series:
    """With a type where that changes no value: a gap would make floats of whole numbers."""
    kinds, column = set(map(type, cells)), pd.Series(cells, dtype=object)
    if kinds - {type(None)} == {str}:
        # Arrow's strings would copy a record's text for each of its messages.
        return column.astype(pd.StringDtype("python", na_value=np.nan))
    # A workbook gives 1.0 as 1.
    is_exact = all(abs(cell) < 2**53 for cell in cells if type(cell) is int)
    if float in kinds and kinds <= {float, int, type(None)} and is_exact:
        return column.astype(float)
    return column.infer_objects() if len(kinds) == 1 else column
