"""Each statistical test here raises a false alarm with probability under 1e-4."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from sttm.model.parameters import HYPERPRIOR_LOCATION, HYPERPRIOR_SCALE
from sttm.samplers.uncollapsed import parameters
from sttm.validation import judge_means

KEY = jax.random.key(0)


@pytest.fixture(params=[False, True], ids=["float32", "float64"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param


def log_evidence(table, prior):
    rows = special.gammaln(table.sum(-1) + table.shape[-1] * prior)
    rows -= special.gammaln(table.shape[-1] * prior)
    return (special.gammaln(table + prior) - special.gammaln(prior)).sum() - rows.sum()


def large_table():
    generator = np.random.default_rng(0)
    return generator.multinomial(2_000_000, generator.dirichlet(np.full(2_000, 0.05), size=3))


def test_gamma_draws_follow_their_law_at_every_scale(x64):
    shapes = np.array([0.001, 0.3, 1, 7.5, 1e6])
    draws = jax.jit(parameters.draw_log_gamma)(KEY, jnp.asarray(np.tile(shapes, 40_000)))
    for shape, column in zip(shapes, np.array(draws, float).reshape(-1, 5).T, strict=True):
        assert stats.kstest(column, stats.loggamma(shape).cdf).pvalue > 1e-5


def test_a_sparse_dirichlet_has_finite_logs_with_the_digamma_mean():
    (logs,) = jax.jit(parameters.draw_log_dirichlets)(KEY, [jnp.full((200, 1_000), 0.001)])
    means = np.array(logs, float).mean(axis=1)
    assert np.isfinite(means).all()
    assert stats.ttest_1samp(means, special.digamma(0.001) - special.digamma(1)).pvalue > 1e-5


def test_the_evidence_and_its_ratio_match_gamma_functions(x64):
    table = large_table()

    @jax.jit
    def evaluate(table):
        evidence = parameters.summarise(table, 6_000_000)
        prior = jnp.asarray(0.0625)
        return evidence.log_density(prior), evidence.log_ratio(prior, prior / 64)

    density, ratio = evaluate(table)
    before, after = log_evidence(table, 0.0625), log_evidence(table, 0.0625 * 65 / 64)
    assert float(density) == pytest.approx(before, rel=1e-12 if x64 else 1e-5)
    # Subtracting two float32 densities would be off by several nats.
    assert float(ratio) == pytest.approx(after - before, abs=1e-6 if x64 else 1e-3)


@pytest.mark.slow
def test_priors_mix_to_their_posterior_on_tiny_and_huge_tables_in_float32():
    tables = {"tiny": np.array([[2, 0], [1, 1]]), "huge": large_table()}

    def chain(key):
        evidence = [parameters.summarise(jnp.asarray(t), int(t.sum())) for t in tables.values()]

        def step(priors, key):
            priors = parameters.update_priors(key, priors, evidence)
            return priors, jnp.log(priors)

        return jax.lax.scan(step, jnp.ones(2), jax.random.split(key, 305))[1][5:]

    logs = np.array(jax.jit(lambda keys: jax.lax.map(chain, keys))(jax.random.split(KEY, 2)))
    draws, means, variances = {}, {}, {}
    grid = np.linspace(-9, 7, 1_601)
    for index, (name, table) in enumerate(tables.items()):
        log_prior = stats.norm(HYPERPRIOR_LOCATION, HYPERPRIOR_SCALE).logpdf(grid)
        weights = special.softmax(log_prior + [log_evidence(table, a) for a in np.exp(grid)])
        centre = weights @ grid
        for power in (1, 2):
            label, values = f"{name}^{power}", (grid - centre) ** power
            draws[label], means[label] = (logs[..., index] - centre) ** power, weights @ values
            variances[label] = weights @ values**2 - means[label] ** 2
    report = judge_means(draws, means, variances)
    assert report.ok, report
