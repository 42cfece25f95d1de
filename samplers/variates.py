"""Random draws inside compiled loops.

A stream is one uint64 in an array, advanced by SplitMix64 (Steele, Lea and Flood, 2014). Unlike a
NumPy generator it inlines, and it travels in a snapshot or a JAX state as a plain number.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.compiling import inlined
from sttm.model.forward import SMALLEST_PROBABILITY
from sttm.model.simd import (
    WIDTH,
    Lanes,
    count_positive,
    load,
    numbered,
    repeated,
    running_sum,
    store,
    total,
)

Stream = NDArray[np.uint64]


def new_stream(seed: Any) -> Stream:
    """A stream from an integer, or from an array of them."""
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)


def spawn_generator(stream: Stream) -> np.random.Generator:
    """A NumPy generator for work done in Python. The stream moves on to an unrelated place."""
    generator = np.random.default_rng(stream)
    stream[0] = generator.bit_generator.random_raw()
    return generator


@inlined
def uniform(stream: Stream) -> float:
    """A draw strictly between 0 and 1."""
    bits = stream[0] + np.uint64(0x9E3779B97F4A7C15)
    stream[0] = bits
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return np.int64((bits >> np.uint64(11)) | np.uint64(1)) * 2.0**-53


@inlined
def normal(stream: Stream) -> float:
    """Marsaglia's polar method."""
    while True:
        x, y = 2 * uniform(stream) - 1, 2 * uniform(stream) - 1
        radius = x * x + y * y
        if radius < 1:
            return x * math.sqrt(-2 * math.log(radius) / radius)


@inlined
def gamma(shape: float, stream: Stream) -> float:
    """A draw from Gamma(shape, 1), raised to SMALLEST_PROBABILITY if it falls below.

    The floor moves the mean by less than 1e-100, so the posterior of s and z stays the same to
    rounding, while no state or topic is ever ruled out by underflow.
    """
    if shape < 1:
        return max(_small_gamma(shape, stream), SMALLEST_PROBABILITY)
    # Marsaglia and Tsang (2000).
    centre = shape - 1 / 3
    spread = 1 / math.sqrt(9 * centre)
    while True:
        x = normal(stream)
        cube = (1 + spread * x) ** 3
        if cube > 0:
            u = uniform(stream)
            if u < 1 - 0.0331 * x**4 or math.log(u) < x * x / 2 + centre * (
                1 - cube + math.log(cube)
            ):
                return centre * cube


@inlined
def _small_gamma(shape: float, stream: Stream) -> float:
    """Algorithm GS of Ahrens and Dieter (1974)."""
    bound = 1 + shape / math.e
    while True:
        p, u = bound * uniform(stream), uniform(stream)
        if p <= 1:
            x = math.exp(math.log(p) / shape)
            if u <= 1 - x or u <= math.exp(-x):
                return x
        else:
            x = -math.log((bound - p) / shape)
            if u <= x ** (shape - 1):
                return x


@inlined
def accumulate(weights: NDArray[np.float64], row: int, running: NDArray[np.float64]) -> Lanes:
    """Prepare weights[row] for `pick`: put running sums in running[0], and return the last."""
    sums = repeated(0.0)
    for first in range(0, weights.shape[1], WIDTH):
        sums += load(weights, row, first)
        store(running, 0, first, sums)
    return sums


@inlined
def pick(sums: Lanes, running: NDArray[np.float64], size: int, stream: Stream) -> int:
    """Draw an index below `size`: a lane, then a place in it, with no branch to mispredict."""
    target = uniform(stream) * total(sums)
    passed = running_sum(sums) < target
    lane = min(count_positive(passed), WIDTH - 1)
    target -= total(sums * (numbered(0) < lane))
    index = lane
    for first in range(0, running.shape[1] - WIDTH, WIDTH):
        index += WIDTH * (running[0, np.uint64(first + lane)] < target)
    return min(index, size - 1)
