"""Tables of Gamma draws, whose normalised rows are Dirichlet draws."""

import math

import numpy as np
from numpy.typing import NDArray

from .compiling import compiled, inlined
from .products import SMALLEST_PROBABILITY
from .simd import (
    WIDTH,
    Lanes,
    exponent,
    larger,
    load,
    numbered,
    positive_cells,
    positive_lanes,
    power_of_two,
    repeated,
    store,
    table,
    take_lane,
)
from .variates import COARSE_STEP, Stream, fill_uniform, uniform

# Taylor coefficients, highest first, of atanh(t) / t in t^2 and of 2^x, good to 1e-16 where used.
_ATANH = tuple(1 / (2 * k + 1) for k in range(9, -1, -1))
_EXP2 = tuple(math.log(2) ** k / math.factorial(k) for k in range(13, -1, -1))
_ROUNDER = 1.5 * 2.0**52
_BATCH = 64
# Up to this count, a sum of exponentials is quicker than rejection.
_FEW = 6
# The rows of a batch: a uniform, the leading bits of another, and the draw that the first proposes.
_PROPOSAL, _TEST, _DRAW = 0, 1, 2
# A try is accepted with a chance of at least 1 - try, so the leading bits settle it below this.
_SURE = 1 - COARSE_STEP
_SMALLEST_SUM = 1e20 * SMALLEST_PROBABILITY


@compiled
def draw_gammas(
    counts: NDArray[np.int32], columns: int, prior: float, out: NDArray[np.float64], stream: Stream
) -> None:
    """Draw out[row, column] from Gamma(counts[row, column] + prior), and clear the padding.

    Draws are raised to SMALLEST_PROBABILITY, so that underflow never rules out a state or topic.
    Normalise them by `normaliser`, which keeps the effect of that floor below rounding.
    """
    # It is Gamma(count) + Gamma(prior). Most counts are 0, so a small prior is drawn in batches.
    batch, used = table(3, _BATCH, np.float64), _BATCH
    for row in range(len(counts)):
        for first in range(0, columns, WIDTH):
            is_real = numbered(first) < columns
            cells, rest, draws = positive_lanes(is_real), float(prior), repeated(0.0)
            if prior < 1:
                if used == _BATCH:
                    _fill(batch, prior, stream)
                    used = 0
                draws = is_real * larger(load(batch, _DRAW, used), SMALLEST_PROBABILITY)
                cells, rest, used = cells & positive_cells(counts, row, first), 0.0, used + WIDTH
            store(out, row, first, draws)
            while cells:
                lane, cells = take_lane(cells)
                count = counts[row, first + lane]
                if rest == 0 and count <= _FEW:
                    out[row, first + lane] += _sum_of_waits(count, stream)
                else:
                    out[row, first + lane] += _gamma(count + rest, stream)


@inlined
def normaliser(draws: NDArray[np.float64], total: float, prior: float, stream: Stream) -> float:
    """What to divide one Dirichlet's Gamma draws by, given their total. It may replace them.

    With no counts and a small prior, all of the draws can hit the floor, and would look uniform
    when one should hold nearly all the mass. Their shares are independent of their sum, so the
    shares can be drawn again, in log space.
    """
    if total >= _SMALLEST_SUM:
        return total
    highest, total = -math.inf, 0.0
    for place in range(len(draws)):
        draws[place] = math.log(_gamma(prior + 1, stream)) + math.log(uniform(stream)) / prior
        highest = max(highest, draws[place])
    for place in range(len(draws)):
        draws[place] = max(math.exp(draws[place] - highest), SMALLEST_PROBABILITY)
        total += draws[place]
    return total


@compiled
def normalise_rows(draws: NDArray[np.float64], columns: int, prior: float, stream: Stream) -> None:
    """Turn each row of Gamma draws into a Dirichlet draw."""
    for row in range(len(draws)):
        own, mass = draws[row, :columns], 0.0
        for draw in own:
            mass += draw
        scale = 1 / normaliser(own, mass, prior, stream)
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
def _fill(batch: NDArray[np.float64], shape: float, stream: Stream) -> None:
    """Fill a batch with draws of `_small_gamma`, nearly all of which take its first try."""
    fill_uniform(batch, stream)
    # Two short loops overlap their steps better than one long one.
    for first in range(0, _BATCH, WIDTH):
        base = load(batch, _PROPOSAL, first) * (1 + shape / math.e)
        store(batch, _DRAW, first, log2(base) * (1 / shape))
    for first in range(0, _BATCH, WIDTH):
        store(batch, _DRAW, first, exp2(load(batch, _DRAW, first)))
    for first in range(0, _BATCH, WIDTH):
        doubted = positive_lanes(load(batch, _TEST, first) + load(batch, _DRAW, first) - _SURE)
        while doubted:
            lane, doubted = take_lane(doubted)
            proposal, test = batch[_PROPOSAL, first + lane], batch[_TEST, first + lane]
            test += COARSE_STEP * uniform(stream)
            batch[_DRAW, first + lane] = _small_gamma(shape, proposal, test, stream)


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
def _sum_of_waits(count: int, stream: Stream) -> float:
    product = 1.0
    for _ in range(count):
        product *= uniform(stream)
    return -math.log(product)


@inlined
def _gamma(shape: float, stream: Stream) -> float:
    """Marsaglia and Tsang (2000), for a shape of at least 1."""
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
