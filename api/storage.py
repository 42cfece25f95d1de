"""Where a chain's draws are kept.

Draws go into three series. `trace` has every draw of a few numbers, and of the sites in `keep`.
`sketch` has what the verdict needs, and `full` what summaries need. Those two keep every draw
whose number is a multiple of a stride, which doubles as a run grows so that they stay bounded.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sttm.samplers.chain import Snapshot

MEGABYTE = 2**20

# The shape and type of one draw of each array.
Layout = Mapping[str, tuple[tuple[int, ...], DTypeLike]]


class SparseCounts(NamedTuple):
    """The positive cells of a (V, K) table: their flat positions, and their counts."""

    cells: NDArray[Any]
    counts: NDArray[np.int32]


@dataclass(frozen=True)
class Series:
    """Arrays whose row r holds draw r * stride."""

    stride: int
    arrays: dict[str, NDArray[Any]]

    @classmethod
    def empty(cls, layout: Layout, num_draws: int, stride: int) -> "Series":
        rows = -(-num_draws // stride)
        return cls(
            stride, {name: np.zeros((rows, *shape), kind) for name, (shape, kind) in layout.items()}
        )

    def rows(self, first_draw: int, stop_draw: int) -> slice:
        """The rows that hold draws in this range."""
        return slice(-(-first_draw // self.stride), -(-stop_draw // self.stride))

    def between(self, first_draw: int, stop_draw: int) -> dict[str, NDArray[Any]]:
        return {name: x[self.rows(first_draw, stop_draw)] for name, x in self.arrays.items()}

    def put(self, draw: int, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            self.arrays[name][draw // self.stride] = value

    def copy_from(self, earlier: "Series", num_draws: int) -> None:
        for name, values in earlier.between(0, num_draws).items():
            kept = values[:: self.stride // earlier.stride]
            self.arrays[name][: len(kept)] = kept


@dataclass
class Record:
    """All that is kept of one chain. `word_topics` has an entry for each row of `full`."""

    trace: Series
    sketch: Series
    full: Series
    word_topics: list[SparseCounts] = field(default_factory=list)
    num_sweeps: int = 0
    snapshot: Snapshot | None = None

    def continuing(self, earlier: "Record", num_warmup: int) -> "Record":
        """Fill this empty record from that of a run that was planned to be no longer."""
        for name in SERIES:
            getattr(self, name).copy_from(getattr(earlier, name), earlier.num_draws(num_warmup))
        word_topics = earlier.word_topics[:: self.full.stride // earlier.full.stride]
        return replace(
            self, word_topics=word_topics, num_sweeps=earlier.num_sweeps, snapshot=earlier.snapshot
        )

    def num_draws(self, num_warmup: int) -> int:
        return max(self.num_sweeps - num_warmup, 0)


SERIES = ("trace", "sketch", "full")


def layout_bytes(layout: Layout) -> int:
    return sum(prod(shape) * np.dtype(kind).itemsize for shape, kind in layout.values())


def stride_for(num_draws: int, capacity: int) -> int:
    """The least power of two that leaves at most `capacity` draws."""
    return 1 << (-(-num_draws // capacity) - 1).bit_length()


def sketch_capacity(bytes_each: int) -> int:
    return int(np.clip(32 * MEGABYTE // bytes_each, 128, 1024))


def full_capacity(bytes_each: int) -> int:
    """512 draws if they are small, 128 if they take up to 192 MB, and never under 16."""
    most = np.clip(16 * MEGABYTE // bytes_each, 128, 512)
    return int(np.clip(192 * MEGABYTE // bytes_each, 16, most))
