"""Tables of Gamma draws, whose normalised rows are Dirichlet draws."""

import math

import numpy as np
from numpy.typing import NDArray

from .compiling import compiled, inlined
from .products import SMALLEST_PROBABILITY
from .simd import WIDTH, Lanes, exponent, larger, load, power_of_two, repeated, store, table
from .variates import Stream, fill_uniform, uniform

# Taylor coefficients, highest first, of atanh(t) / t in t^2 and of 2^x, good to 1e-16 where used.
_ATANH = tuple(1 / (2 * k + 1) for k in range(9, -1, -1))
_EXP2 = tuple(math.log(2) ** k / math.factorial(k) for k in range(13, -1, -1))
_ROUNDER = 1.5 * 2.0**52
_BATCH = 512
# The rows of a batch: two uniforms, and the draw that the first proposes.
_PROPOSAL, _TEST, _DRAW = 0, 1, 2
_SMALLEST_SUM = 1e20 * SMALLEST_PROBABILITY


@compiled
def draw_gammas(
    counts: NDArray[np.int32], columns: int, prior: float, out: NDArray[np.float64], stream: Stream
) -> None:
    """Draw out[row, column] from Gamma(counts[row, column] + prior), for columns below `columns`.

    Draws are raised to SMALLEST_PROBABILITY, so that underflow never rules out a state or topic.
    Normalise them by `normaliser`, which keeps the effect of that floor below rounding.
    """
    # Most counts are 0, and nearly all of those accept their first proposal, made here in batches.
    batch, used = table(3, _BATCH, np.float64), _BATCH
    for row in range(len(counts)):
        for column in range(columns):
            if counts[row, column] > 0 or prior >= 1:
                draw = _gamma(counts[row, column] + prior, stream)
            else:
                if used == _BATCH:
                    _propose(prior, batch, stream)
                    used = 0
                draw, test = batch[_DRAW, np.uint64(used)], batch[_TEST, np.uint64(used)]
                if test > 1 - draw:
                    draw = _small_gamma(prior, batch[_PROPOSAL, used], test, stream)
                used += 1
            out[row, column] = max(draw, SMALLEST_PROBABILITY)


@compiled
def normaliser(draws: NDArray[np.float64], total: float, prior: float, stream: Stream) -> float:
    """What to divide one Dirichlet's Gamma draws by, given their total. It may replace them.

    With no counts and a small prior, all of the draws can hit the floor, and would look uniform
    when one should hold nearly all the mass. Their shares are independent of their sum, so the
    shares can be drawn again, in log space.
    """
    if total >= _SMALLEST_SUM:
        return total
    for place in range(len(draws)):
        draws[place] = math.log(_gamma(prior + 1, stream)) + math.log(uniform(stream)) / prior
    highest = draws.max()
    for place in range(len(draws)):
        draws[place] = max(math.exp(draws[place] - highest), SMALLEST_PROBABILITY)
    return draws.sum()


@compiled
def normalise_rows(draws: NDArray[np.float64], columns: int, prior: float, stream: Stream) -> None:
    """Turn each row of Gamma draws into a Dirichlet draw."""
    for row in range(len(draws)):
        own = draws[row, :columns]
        scale = 1 / normaliser(own, own.sum(), prior, stream)
        for column in range(columns):
            own[column] *= scale


@compiled
def column_normalisers(
    draws: NDArray[np.float64], columns: int, prior: float, stream: Stream
) -> NDArray[np.float64]:
    """[0, column] the `normaliser` of each column of a padded table. The padding's is 1."""
    sums = table(1, columns, np.float64)
    for row in range(len(draws)):
        for first in range(0, columns, WIDTH):
            store(sums, 0, first, load(sums, 0, first) + load(draws, row, first))
    for column in range(sums.shape[1]):
        is_used = column < columns
        sums[0, column] = (
            normaliser(draws[:, column], sums[0, column], prior, stream) if is_used else 1
        )
    return sums


@inlined
def _propose(shape: float, batch: NDArray[np.float64], stream: Stream) -> None:
    """Fill a batch with the first tries of `_small_gamma`."""
    fill_uniform(batch, _PROPOSAL, stream)
    fill_uniform(batch, _TEST, stream)
    # Two short loops overlap their steps better than one long one.
    for first in range(0, _BATCH, WIDTH):
        base = load(batch, _PROPOSAL, first) * (1 + shape / math.e)
        store(batch, _DRAW, first, log2(base) * (1 / shape))
    for first in range(0, _BATCH, WIDTH):
        store(batch, _DRAW, first, exp2(load(batch, _DRAW, first)))


@inlined
def log2(x: Lanes) -> Lanes:
    """With `exp2`, this takes powers many times as fast as the C library."""
    whole = exponent(x * math.sqrt(2))
    near_one = x * power_of_two(0 - whole)
    t = (near_one - 1) / (near_one + 1)
    return whole + (2 / math.log(2)) * t * _polynomial(_ATANH, t * t)


@inlined
def exp2(x: Lanes) -> Lanes:
    """2^x, kept between 2^-400 and 2^400."""
    bounded = larger(0 - larger(0 - x, -400), -400)
    rounded = (bounded + _ROUNDER) - _ROUNDER
    return _polynomial(_EXP2, bounded - rounded) * power_of_two(rounded)


@inlined
def _polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    """Horner's rule on the odd and the even powers side by side, for an odd degree."""
    odd = even = repeated(0.0)
    for place in range(0, len(coefficients), 2):
        odd = odd * (x * x) + coefficients[place]
        even = even * (x * x) + coefficients[place + 1]
    return odd * x + even


@inlined
def normal(stream: Stream) -> float:
    """Marsaglia's polar method."""
    while True:
        x, y = 2 * uniform(stream) - 1, 2 * uniform(stream) - 1
        radius = x * x + y * y
        if radius < 1:
            return x * math.sqrt(-2 * math.log(radius) / radius)


@inlined
def _gamma(shape: float, stream: Stream) -> float:
    if shape < 1:
        return _small_gamma(shape, uniform(stream), uniform(stream), stream)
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
def _small_gamma(shape: float, proposal: float, test: float, stream: Stream) -> float:
    """Algorithm GS of Ahrens and Dieter (1974), from its first two uniforms."""
    bound = 1 + shape / math.e
    while True:
        if bound * proposal <= 1:
            x = (bound * proposal) ** (1 / shape)
            if test <= math.exp(-x):
                return x
        else:
            x = -math.log(bound * (1 - proposal) / shape)
            if test <= x ** (shape - 1):
                return x
        proposal, test = uniform(stream), uniform(stream)
