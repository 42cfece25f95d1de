"""Random draws inside compiled loops.

A stream is one uint64 in an array, advanced by SplitMix64 (Steele, Lea and Flood, 2014). Unlike a
NumPy generator it inlines, and it travels in a snapshot or a JAX state as a plain number.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from .compiling import inlined
from .simd import (
    WIDTH,
    Lanes,
    count_positive,
    last,
    load,
    numbered,
    repeated,
    running_sum,
    store,
    table,
)

Stream = NDArray[np.uint64]

_STEP = np.uint64(0x9E3779B97F4A7C15)
# A float64 takes 53 of the 64 bits.
_SPARE_BITS = 11
COARSE_STEP = 2.0**-_SPARE_BITS


def new_stream(seed: Any) -> Stream:
    """A stream from an integer, or from an array of them."""
    return np.random.SeedSequence(seed).generate_state(1, np.uint64).astype(np.uint64)


def spawn_generator(stream: Stream) -> np.random.Generator:
    """A NumPy generator for work done in Python. The stream moves on to an unrelated place."""
    generator = np.random.default_rng(stream)
    stream[0] = generator.bit_generator.random_raw()
    return generator


@inlined
def uniform(stream: Stream) -> float:
    """A draw strictly between 0 and 1."""
    stream[0] += _STEP
    return _fraction(_scrambled(stream[0]))


@inlined
def fill_uniform(out: NDArray[np.float64], stream: Stream) -> None:
    """Fill out[0] as `uniform` would, and out[1] with the spare bits, as multiples of COARSE_STEP.

    No draw waits for the last, so the loop vectorises.
    """
    state = stream[0]
    for place in range(out.shape[1]):
        state += _STEP
        bits = _scrambled(state)
        out[0, place] = _fraction(bits)
        out[1, place] = np.int32(bits & np.uint64(2**_SPARE_BITS - 1)) * COARSE_STEP
    stream[0] = state


@inlined
def _scrambled(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def _fraction(bits: np.uint64) -> float:
    return np.int64((bits >> np.uint64(_SPARE_BITS)) | np.uint64(1)) * 2.0**-53


@register_jitable
def running_sums(size: int) -> NDArray[np.float64]:
    """Scratch for drawing from `size` weights."""
    return table(2, size, np.float64)


@inlined
def accumulate(weights: NDArray[np.float64], row: int, running: NDArray[np.float64]) -> Lanes:
    """Prepare `pick` to draw from weights[row].

    Returns the lanes' cumulative totals, of which the last is the sum of all.
    """
    sums = repeated(0.0)
    for first in range(0, weights.shape[1], WIDTH):
        sums += load(weights, row, first)
        store(running, 0, first, sums)
    return lane_ends(sums, running)


@inlined
def pick(ends: Lanes, running: NDArray[np.float64], size: int, stream: Stream) -> int:
    """Draw an index below `size`, in proportion to its weight."""
    return pick_point(ends, running, size, stream)[0]


@inlined
def pick_point(
    ends: Lanes, running: NDArray[np.float64], size: int, stream: Stream
) -> tuple[int, float]:
    """Draw an index, and a height that is uniform between 0 and its weight.

    It finds a lane and then a place in it, with no branch to mispredict.
    """
    lane, target = _find_lane(uniform(stream) * last(ends), ends, running)
    index = lane
    for first in range(0, running.shape[1] - WIDTH, WIDTH):
        index += WIDTH * (running[0, np.uint64(first + lane)] < target)
    index = min(index, size - 1)
    return index, running[0, np.uint64(index)] - target


@inlined
def reweigh(lanes: Lanes, weights: NDArray[np.float64], index: Any, weight: float) -> Lanes:
    """Set weights[0, index], and return each lane's sum, given those from before."""
    lanes += (numbered(0) == index % WIDTH) * (weight - weights[0, index])
    weights[0, index] = weight
    return lanes


@inlined
def find(
    target: float,
    lanes: Lanes,
    weights: NDArray[np.float64],
    running: NDArray[np.float64],
    size: int,
) -> int:
    """Where weights[0] add up to `target`, given each lane's sum. It reads only one lane."""
    lane, target = _find_lane(target, lane_ends(lanes, running), running)
    index, passed = lane, 0.0
    for first in range(0, weights.shape[1] - WIDTH, WIDTH):
        passed += weights[0, np.uint64(first + lane)]
        index += WIDTH * (passed < target)
    return min(index, size - 1)


@inlined
def lane_ends(lanes: Lanes, running: NDArray[np.float64]) -> Lanes:
    ends = running_sum(lanes)
    store(running, 1, 0, ends - lanes)
    return ends


@inlined
def _find_lane(target: float, ends: Lanes, running: NDArray[np.float64]) -> tuple[int, float]:
    """The lane in which the weights add up to `target`, and how far into it."""
    lane = min(count_positive(ends < target), WIDTH - 1)
    return lane, target - running[1, np.uint64(lane)]
