"""The source's columns that have few values, which a fit keeps to break its states down by."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count, islice
from typing import Any

import numpy as np

from sttm.model.members import Column

from .cells import cell_text, natural

MOST_COLUMNS, MOST_VALUES, MOST_CHARACTERS = 20, 50, 100
_CATEGORIES = "context", "channel", "observed"


class FewValued:
    """Takes rows in batches, at a byte a cell, and forgets a column once it has too many values."""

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

    def columns(self, header: Sequence[object], names: Mapping[str, str]) -> dict[str, Column]:
        """By name, with those first that have a role in the model. `names` has each role's."""
        titles = list(map(cell_text, header))
        roles = [name for role, name in names.items() if role.startswith(_CATEGORIES)]
        others = [name for name in titles if name and name not in names.values()]
        found = ((name, self._column(titles.index(name))) for name in dict.fromkeys(roles + others))
        return dict(islice(((name, column) for name, column in found if column), MOST_COLUMNS))

    def _column(self, place: int) -> Column | None:
        if not (coded := self.coded.get(place)):
            return None
        texts = [cell_text(value) for value in coded[0]]
        levels = sorted(set(texts) - {""}, key=natural)
        most = min(MOST_VALUES, max(self.size // 2, 2))
        if not 1 < len(levels) <= most or max(map(len, levels)) > MOST_CHARACTERS:
            return None
        numbers = np.array([levels.index(text) if text else -1 for text in texts], np.int8)
        return Column(tuple(levels), numbers[np.frombuffer(coded[1], np.uint8)])
