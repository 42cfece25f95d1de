"""Where a chain's draws are kept.

Draws go into three series. `trace` has every draw of a few numbers, and of the sites in `keep`.
`watched` has what the verdict needs, and `full` what summaries need. Those two keep every draw
whose number is a multiple of a stride, which doubles as a run grows so that they stay bounded.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sttm.model.parts.part import Arrays
from sttm.samplers.chain import Snapshot

from .plan import Plan


class Field(NamedTuple):
    """One draw of one array. A sparse one is kept as `SparseCounts`."""

    axes: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: DTypeLike
    is_sparse: bool = False

    def empty(self, rows: int) -> NDArray[Any]:
        return (
            np.empty(rows, object) if self.is_sparse else np.zeros((rows, *self.shape), self.dtype)
        )


class SparseCounts(NamedTuple):
    """The positive cells of a table: their flat positions in its transpose, and their counts."""

    cells: NDArray[Any]
    counts: NDArray[np.int32]

    @classmethod
    def of(cls, table: NDArray[np.int32]) -> SparseCounts:
        flat = table.T.ravel()
        cells = np.flatnonzero(flat > 0)
        return cls(cells.astype(np.min_scalar_type(flat.size)), flat[cells])

    def to_dense(self, shape: tuple[int, ...]) -> NDArray[np.int32]:
        transposed = np.zeros(shape[::-1], np.int32)
        transposed.flat[self.cells] = self.counts
        return transposed.T


@dataclass(frozen=True)
class Series:
    """Arrays whose row r holds draw r * stride."""

    stride: int
    arrays: Arrays

    @classmethod
    def empty(cls, fields: Mapping[str, Field], num_draws: int, stride: int) -> Series:
        return cls(stride, {name: x.empty(-(-num_draws // stride)) for name, x in fields.items()})

    def rows(self, first_draw: int, stop_draw: int) -> slice:
        """The rows that hold draws in this range."""
        return slice(-(-first_draw // self.stride), -(-stop_draw // self.stride))

    def between(self, first_draw: int, stop_draw: int) -> Arrays:
        return {name: x[self.rows(first_draw, stop_draw)] for name, x in self.arrays.items()}

    def put(self, draw: int, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            self.arrays[name][draw // self.stride] = value

    def copy_from(self, earlier: Series, num_draws: int) -> None:
        for name, values in earlier.between(0, num_draws).items():
            kept = values[:: self.stride // earlier.stride]
            self.arrays[name][: len(kept)] = kept


@dataclass(frozen=True)
class Record:
    """All that is kept of one chain. Rows past `num_sweeps` mean nothing."""

    series: dict[str, Series]
    num_sweeps: int = 0
    snapshot: Snapshot | None = None

    def num_draws(self, plan: Plan) -> int:
        return max(self.num_sweeps - plan.num_warmup, 0)


def stride_for(num_draws: int, capacity: int) -> int:
    """The least power of two that leaves at most `capacity` draws."""
    return 1 << (-(-num_draws // capacity) - 1).bit_length()
