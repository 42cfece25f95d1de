"""Random small models, in random spellings, against brute force that shares nothing with them.

The checker sums statistics and solves least squares. The brute force multiplies SciPy's predictive
densities one draw at a time, or writes out the covariance of all the data.
"""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample
from numpyro.contrib.control_flow import scan
from scipy import stats

from sttm.validation import UnsupportedModelError, exact_posterior

N = 3
SELECTIONS = [
    lambda table, z: table[z],
    lambda table, z: jnp.take(table, z, axis=0),
    lambda table, z: jnp.tensordot(jax.nn.one_hot(z, len(table)), table, 1),
    lambda table, z: sum(
        jnp.where(jnp.reshape(z == k, z.shape + (1,) * row.ndim), row, 0)
        for k, row in enumerate(table)
    ),
]


def pick(rng, options):
    return options[rng.integers(len(options))]


# An emission gives: data; `declare()`, which draws tables with a row for each class;
# `emit(c, *rows)`, a distribution given a known number; and `predict(k, y, c, seen y, seen c)`.


def poisson(rng, K):
    a, b = rng.uniform(0.3, 4, (2, K))

    def predict(k, y, c, ys, cs):
        return stats.nbinom.logpmf(y, a[k] + ys.sum(), 1 - c / (b[k] + cs.sum() + c))

    def declare():
        return [sample("rate", dist.Gamma(a, b))]

    emit = pick(rng, [lambda c, r: c * r, lambda c, r: jnp.exp(jnp.log(r) + jnp.log(c))])
    return rng.poisson(2, N), declare, lambda c, r: dist.Poisson(emit(c, r)), predict


def exponential(rng, K):
    a, b = rng.uniform(0.3, 4, (2, K))
    by_mean = rng.random() < 0.5

    def declare():
        return [
            1 / sample("mean", dist.InverseGamma(a, b))
            if by_mean
            else sample("rate", dist.Gamma(a, b))
        ]

    def predict(k, y, c, ys, cs):
        return stats.lomax.logpdf(y, a[k] + len(ys), scale=(b[k] + cs @ ys) / c)

    return rng.exponential(2, N), declare, lambda c, r: dist.Exponential(c * r), predict


def geometric(rng, K):
    a, b = rng.uniform(0.3, 4, (2, K))

    def declare():
        return [sample("p", dist.Beta(a, b))]

    def predict(k, y, c, ys, cs):
        return stats.betanbinom.logpmf(y, 1, a[k] + len(ys), b[k] + ys.sum())

    emit = pick(rng, [dist.Geometric, lambda p: dist.NegativeBinomialProbs(1, 1 - p)])
    return rng.poisson(2, N), declare, lambda c, p: emit(p), predict


def updated(kappa, mean, ys, cs):
    """κ, the mean and the added scatter after draws of variance Σ / c, taken one at a time."""
    scatter = 0
    for y, c in zip(ys, cs, strict=True):
        scatter = scatter + kappa * c / (kappa + c) * np.multiply.outer(y - mean, y - mean)
        kappa, mean = kappa + c, (kappa * mean + c * y) / (kappa + c)
    return kappa, mean, scatter


def normal(rng, K):
    (a, b, kappa), m = rng.uniform(0.3, 4, (3, K)), rng.normal(size=K)
    spelling = rng.integers(4)

    def declare():
        scale = [
            lambda: jnp.sqrt(sample("variance", dist.InverseGamma(a, b))),
            lambda: sample("precision", dist.Gamma(a, b)) ** -0.5,
            lambda: jnp.sqrt(2 * b / sample("chi", dist.Chi2(2 * a))),
            lambda: jnp.sqrt(b),
        ][spelling]()
        return [sample("mu", dist.Normal(m, scale / np.sqrt(kappa))), scale]

    def predict(k, y, c, ys, cs):
        precision, mean, scatter = updated(kappa[k], m[k], ys, cs)
        width, shape = 1 / c + 1 / precision, a[k] + len(ys) / 2
        if spelling == 3:
            return stats.norm.logpdf(y, mean, np.sqrt(b[k] * width))
        return stats.t.logpdf(y, 2 * shape, mean, np.sqrt((b[k] + scatter / 2) / shape * width))

    return rng.normal(0, 2, N), declare, lambda c, mu, s: dist.Normal(mu, s / c**0.5), predict


def multivariate(rng, K):
    d = rng.integers(2, 4)
    nu, kappa, m = rng.uniform(d, 7, K), rng.uniform(0.3, 4, K), rng.normal(size=(K, d))
    psi = stats.wishart.rvs(d + 2, np.eye(d), K, random_state=rng)
    prior, argument, power = pick(
        rng,
        [
            (lambda: dist.InverseWishart(nu, psi), "covariance_matrix", -1),
            (lambda: dist.InverseWishartCholesky(nu, psi), "scale_tril", -0.5),
            (lambda: dist.Wishart(nu, rate_matrix=psi), "precision_matrix", 1),
        ],
    )

    def emit(c, mean, matrix):
        matrix = matrix * jnp.expand_dims(c, (-1, -2)) ** power
        return dist.MultivariateNormal(mean, **{argument: matrix})

    def declare():
        matrix = sample("matrix", prior())
        return [sample("mu", emit(kappa, m, matrix)), matrix]

    def predict(k, y, c, ys, cs):
        precision, mean, scatter = updated(kappa[k], m[k], ys, cs)
        degrees = nu[k] + len(ys) - d + 1
        shape = (psi[k] + scatter) * (1 / c + 1 / precision) / degrees
        return stats.multivariate_t.logpdf(y, mean, shape, degrees)

    return rng.normal(0, 2, (N, d)), declare, emit, predict


def class_prior(rng, K):
    """A function that draws the weights, and the chance of the next class after these counts."""
    a, b = rng.uniform(0.3, 4, (2, K))
    if rng.random() < 0.5:
        a[0] *= rng.random() < 0.7  # Sometimes a class has no weight at all.
        return lambda: sample("w", dist.Dirichlet(a)), lambda n, k: (a + n)[k] / (a + n).sum()

    def left(v):
        return jnp.append(1, jnp.cumprod(1 - v))

    weights = pick(
        rng,
        [
            lambda v: jnp.append(v, 1) * left(v),
            lambda v: -jnp.diff(left(v), append=0),
            lambda v: jnp.append(first := v * left(v)[:-1], 1 - first.sum()),
            lambda v: jnp.exp(jnp.append(jnp.log(v), 0) + jnp.append(0, jnp.log1p(-v).cumsum())),
        ],
    )

    def predict(n, k):
        stop = [(a[j] + n[j]) / (a[j] + b[j] + n[j:].sum()) for j in range(K - 1)] + [1]
        return stop[k] * np.prod(1 - np.array(stop[:k]))

    return lambda: weights(sample("v", dist.Beta(a[:-1], b[:-1]))), predict


def random_mixture(emission, seed):
    rng = np.random.default_rng([seed, len(emission.__name__)])
    K, known, seen = rng.integers(2, 4), rng.uniform(0.5, 3, N), rng.random(N) < 0.85
    (draw_weights, next_class), select = class_prior(rng, K), pick(rng, SELECTIONS)
    data, declare, emit, predict = emission(rng, K)
    layout = pick(rng, ["plate", "scan", "event"])

    def model():
        weights, tables = draw_weights(), declare()

        def item(y, c, is_seen, shape=()):
            z = sample("z", dist.Categorical(weights).expand(shape).to_event(len(shape)))
            emitter = emit(c, *(select(table, z) for table in tables))
            sample("y", emitter.mask(is_seen).to_event(len(shape)), obs=y)

        if layout == "scan":
            scan(lambda _, row: (item(*row), None), None, (data, known, seen))
        elif layout == "plate":
            with plate("item", N):
                item(data, known, seen)
        else:
            item(data, known, seen, (N,))

    def log_joint(z):
        total = 0
        for i, k in enumerate(z):
            earlier = (z == k) & seen & (np.arange(N) < i)
            total += np.log(next_class(np.bincount(z[:i], minlength=K), k))
            total += predict(k, data[i], known[i], data[earlier], known[earlier]) if seen[i] else 0
        return total

    with np.errstate(divide="ignore"):
        return model, [log_joint(np.array(z)) for z in product(range(K), repeat=N)]


def log_joints(model):
    posterior = exact_posterior(model)
    return posterior.log_joint(posterior.configurations())


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("emission", [poisson, exponential, geometric, normal, multivariate])
def test_a_random_mixture_matches_its_predictive_densities(emission, seed):
    model, expected = random_mixture(emission, seed)
    assert np.allclose(log_joints(model), expected, rtol=0, atol=1e-10)


def random_network(seed, spoil=False):
    """Normal vectors, each linear in the earlier ones, with one unknown variance or covariance.

    Two latent bits choose the weights and the scales, and the last three nodes are observed.
    """
    rng = np.random.default_rng(seed)
    nodes, d = rng.integers(4, 7), 1 + seed % 2
    weights = np.tril(rng.normal(size=(2, nodes, nodes)), -1) * (
        rng.random((2, nodes, nodes)) < 0.7
    )
    weights[:, -1, 0] = 1.0
    offsets, scales = rng.normal(size=(nodes, d)), rng.uniform(0.3, 3, (2, nodes))
    data, nu, psi = rng.normal(0, 2, (3, d)), rng.uniform(2, 6), np.eye(d) + rng.uniform(0, 2)

    def model():
        on = sample("on", dist.Bernoulli(0.5).expand([2]))
        weight, scale, values = jnp.asarray(weights)[on[0]], jnp.asarray(scales)[on[1]], []
        if d == 1:
            root = jnp.sqrt(sample("variance", dist.InverseGamma(nu / 2, psi[0, 0] / 2)))
        else:
            root = jnp.linalg.cholesky(sample("covariance", dist.InverseWishart(nu, psi)))
        for i in range(nodes):
            mean = offsets[i] + sum(weight[i, j] * value for j, value in enumerate(values))
            spread = scale[i] * root
            if spoil and i == 0:  # At one configuration only.
                spread = jnp.where(on.all(), np.eye(d).squeeze(), spread)
            node = (
                dist.Normal(mean, spread)
                if d == 1
                else dist.MultivariateNormal(mean, scale_tril=spread)
            )
            values.append(sample(f"x{i}", node, obs=data[i - nodes] if i >= nodes - 3 else None))

    def log_joint(first, second):
        spreading = np.linalg.inv(np.eye(nodes) - weights[first])[-3:]
        root = np.linalg.cholesky((spreading * scales[second] ** 2) @ spreading.T)
        white = np.linalg.solve(root, data - spreading @ offsets)
        total = np.log(1 / 4) - d * np.log(np.diag(root)).sum()
        for i, y in enumerate(white):
            degrees = nu + i - d + 1
            shape = (psi + white[:i].T @ white[:i]) / degrees
            total += stats.multivariate_t.logpdf(y, np.zeros(d), shape, degrees)
        return total

    return model, [log_joint(*on) for on in product((0, 1), repeat=2)]


@pytest.mark.parametrize("seed", range(2))
def test_a_random_linear_network_matches_the_covariance_of_its_data(seed):
    model, expected = random_network(seed)
    assert np.allclose(log_joints(model), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("seed", range(2))
def test_one_variance_out_of_step_at_one_configuration_is_refused(seed):
    with pytest.raises(UnsupportedModelError, match="same unknown variance") as refusal:
        exact_posterior(random_network(seed, spoil=True)[0])
    assert refusal.value.site == "x0"
