"""Show that a step which works on a copy of a site never looks at the original again.

The original would otherwise tell apart all runs from different starts, and none could be merged.
"""

import sys
from typing import Any, NoReturn

import numpy as np

from .runs import Run, Stop


class StillNeeded(Stop):
    """These sites were used after they had been taken away."""

    def __init__(self, sites: set[str]) -> None:
        self.sites = sites


class Unread:
    """Stands in for a site's array. It can be replaced or wholly overwritten, and nothing else."""

    def __init__(self, name: str, values: dict[str, Any], run: Run) -> None:
        self._name, self._values, self._run = name, values, run
        self.shape, self.size, self.dtype = (getattr(values[name], x) for x in _LAYOUT)

    def __setitem__(self, index: Any, value: Any) -> None:
        whole = index is ... or (type(index) is slice and index == slice(None))
        if not whole or self._values.get(self._name) is not self:
            self._trip()
        self._values[self._name] = np.empty(self.shape, self.dtype)
        self._values[self._name][index] = value

    def _trip(self, *_: Any) -> NoReturn:
        self._run.stop(StillNeeded({self._name}))

    # Any other operator raises TypeError, which is also taken to mean that the site is needed.
    __getattr__ = __getitem__ = __eq__ = __ne__ = __bool__ = __repr__ = __reduce_ex__ = _trip
    __class__ = property(_trip)


_LAYOUT = "shape", "size", "dtype"


def take_away(values: dict[str, Any], sites: set[str], run: Run) -> set[str]:
    """Put an `Unread` in place of each of these arrays that only `values` refers to."""
    taken = set()
    for name in sites:
        is_own = type(values.get(name)) is np.ndarray and values[name].base is None
        if is_own and sys.getrefcount(values[name]) == 2:
            values[name] = Unread(name, values, run)
            taken.add(name)
    return taken
