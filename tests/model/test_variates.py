import numba
import numpy as np
from scipy import stats

from sttm.model.numerics.simd import table
from sttm.model.numerics.variates import (
    accumulate,
    fill_uniform,
    new_stream,
    pick_point,
    running_sums,
    uniform,
)


@numba.njit
def both_ways(size, filling, drawing):
    filled, drawn = np.zeros((2, size)), np.zeros(size)
    fill_uniform(filled, filling)
    for place in range(size):
        drawn[place] = uniform(drawing)
    return filled, drawn


def test_a_filled_row_is_the_same_as_single_draws_and_its_spare_bits_are_independent():
    """False-alarm rate: 1e-5."""
    filling, drawing = new_stream(0), new_stream(0)
    filled, drawn = both_ways(100_001, filling, drawing)
    np.testing.assert_array_equal(filled[0], drawn)
    assert filling == drawing
    cells = np.histogram2d(*filled, 16, [(0, 1), (0, 1)])[0]
    assert stats.chisquare(cells, axis=None).pvalue > 1e-5


@numba.njit
def points(weights, size, stream):
    padded, running = table(1, len(weights), np.float64), running_sums(len(weights))
    padded[0, : len(weights)] = weights
    ends = accumulate(padded, 0, running)
    return [pick_point(ends, running, len(weights), stream) for _ in range(size)]


def test_points_are_uniform_under_the_weights():
    """False-alarm rate: 1e-5."""
    weights = np.random.default_rng(0).exponential(size=21) * (np.arange(21) % 5 > 0)
    indices, heights = map(np.array, zip(*points(weights, 100_000, new_stream(0)), strict=True))
    assert ((heights >= 0) & (heights < weights[indices])).all()
    laid_end_to_end = (weights.cumsum()[indices] - heights) / weights.sum()
    assert stats.kstest(laid_end_to_end, "uniform").pvalue > 1e-5
