import numba
import numpy as np
import pytest
from scipy import stats

from sttm.model.numerics.gammas import draw_gammas, exp2, log2
from sttm.model.numerics.products import SMALLEST_PROBABILITY
from sttm.model.numerics.simd import WIDTH, load, store
from sttm.model.numerics.variates import new_stream


@pytest.mark.parametrize("prior", [0.001, 0.02, 0.5, 0.999, 1.0, 30.0])
@pytest.mark.parametrize("count", [0, 1, 6, 7, 100_000])
def test_draws_follow_the_gamma_distribution(count, prior):
    """False-alarm rate: at most 1e-5, by the Dvoretzky-Kiefer-Wolfowitz inequality."""
    counts, draws = np.full((100_000, 8), count, np.int32), np.zeros((100_000, 8))
    draw_gammas(counts, 5, prior, draws, new_stream(0))
    assert not draws[:, 5:].any()
    draws = np.sort(draws[:, :5], axis=None)
    assert draws[0] >= SMALLEST_PROBABILITY
    empirical = np.searchsorted(draws, draws[::100], side="right") / len(draws)
    distance = abs(empirical - stats.gamma.cdf(draws[::100], count + prior)).max()
    assert distance < np.sqrt(np.log(2 / 1e-5) / (2 * len(draws)))


@pytest.mark.parametrize("prior", [0.002, 0.05])
def test_the_few_large_draws_of_a_small_prior_are_as_frequent_as_they_should_be(prior):
    """Those are the ones that matter, and that rejection decides. False-alarm rate: 1e-5."""
    draws = np.zeros((500_000, 8))
    draw_gammas(np.zeros(draws.shape, np.int32), 8, prior, draws, new_stream(0))
    edges = [0, 1e-4, 1e-3, 0.01, 0.1, 0.3, 0.6, 1, 1.5, 2.5, np.inf]
    expected = draws.size * np.diff(stats.gamma.cdf(edges, prior))
    assert stats.chisquare(np.histogram(draws, edges)[0], expected).pvalue > 1e-5


@numba.njit
def powers(bases, degree):
    result = np.empty_like(bases)
    for first in range(0, bases.shape[1], WIDTH):
        store(result, 0, first, exp2(degree * log2(load(bases, 0, first))))
    return result


@pytest.mark.parametrize("degree", [1.001, 7.3, 1e3, 1e9])
def test_power_matches_numpy(degree):
    generator = np.random.default_rng(0)
    bases = np.exp(generator.uniform(-250, 0.3, (1, 8000)) / degree)
    np.testing.assert_allclose(powers(bases, degree), bases**degree, rtol=2e-13)
