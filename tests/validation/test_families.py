"""Each family's marginal matches numerical integration of NumPyro's own density."""

from fractions import Fraction
from functools import partial
from itertools import product
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import handlers, plate, sample
from numpyro.contrib.control_flow import scan
from numpyro.infer.util import potential_energy
from scipy import stats
from scipy.special import multigammaln

from sttm import InputError
from sttm.validation import UnsupportedModelError, exact_posterior

COUNTS, EXPOSURES = np.array([3, 0, 2]), np.array([0.5, 2.0, 1.25])
TIMES, REALS = np.array([0.4, 1.7, 0.9]), np.array([-0.6, 1.1, 0.3])
POINTS = np.array([[0.5, -0.3], [1.2, 0.8], [-0.4, 0.1]])
DESIGN = np.array([[1.0, 0.5], [1.0, -1.0], [1.0, 2.0]])
PSI = np.array([[3.0, 0.8], [0.8, 2.0]])


def labels(size=3):
    return sample("z", dist.Bernoulli(0.3).expand([size]))


def poisson_change_point():
    a, b = sample("a", dist.Gamma(2.0, 1.5)), sample("b", dist.Exponential(0.5))
    tau = sample("tau", dist.DiscreteUniform(1, 2))
    sample("y", dist.Poisson(EXPOSURES * jnp.where(np.arange(3) < tau, a, b)), obs=COUNTS)


def one_rate_in_many_likelihoods():
    rate, c = sample("rate", dist.Gamma(2.5, 1.5)), 1.0 + labels()
    sample("exponential", dist.Exponential(c * rate).mask(COUNTS > 0), obs=TIMES)
    sample("gamma", dist.Gamma(1.5 * c, rate), obs=TIMES)
    sample("inverse gamma", dist.InverseGamma(c, 2 * rate), obs=TIMES)
    sample("laplace", dist.Laplace(c, 1 / rate), obs=REALS)
    sample("half normal", dist.HalfNormal(c / jnp.sqrt(rate)), obs=TIMES)
    sample("pareto", dist.Pareto(0.1 * c, rate), obs=jnp.asarray(TIMES))
    sample("weibull", dist.Weibull(rate ** (-1 / 1.5), 1.5), obs=TIMES)
    sample("log normal", dist.LogNormal(c, rate**-0.5), obs=TIMES)


def rates_that_are_zero_or_known():
    rate, z = sample("rate", dist.Chi2(5.0)), labels()
    sample("inflated", dist.Poisson(z * rate), obs=np.array([0, 0, 2]))
    sample("known", dist.Poisson(jnp.where(z, 1.5, rate)), obs=COUNTS)


def exponential_mean():
    mean = sample("mean", dist.InverseGamma(3.0, jnp.array([1.0, 2.0])))
    sample("y", dist.Exponential(1 / mean[labels()]), obs=TIMES)


def normal_mixture():
    mu, z = sample("mu", dist.Normal(jnp.array([-1.0, 0.5]), 1.5).to_event(1)), labels()
    with plate("item", 3):
        sample("y", dist.Normal(mu[z], jnp.array([0.8, 1.3])[z]), obs=REALS)


def regression():
    gamma = labels(2)
    beta = sample("beta", dist.MultivariateNormal(np.array([0.2, 0.0]), PSI))
    sample("y", dist.Normal(0.1 + DESIGN @ (gamma * beta), 0.9), obs=REALS)


def hierarchical_means():
    top, z = sample("top", dist.Normal(0.3, 1.2)), labels()
    mu = sample("mu", dist.Normal(0.5 * top, 0.5 + z[0]))
    sample("y", dist.Normal(jnp.where(z, mu, top - mu), 1.0), obs=REALS)


def switching_state_space():
    def step(level, seen):
        jump = sample("jump", dist.Bernoulli(0.2))
        level = sample("level", dist.Normal(0.8 * level, 0.7 + jump))
        sample("y", dist.Normal(level, 0.9), obs=seen)
        return level, None

    scan(step, 0.0, REALS[:2])


def random_walk():
    walk = sample("walk", dist.GaussianRandomWalk(0.8, 2))
    sample("y", dist.Normal(walk[labels()], 1.1), obs=REALS)


def normal_inverse_gamma():
    variance, z = sample("variance", dist.InverseGamma(4.0, 3.0)), labels()
    mu = sample("mu", dist.Normal(0.4, jnp.sqrt(variance / 0.7)))
    sample("y", dist.Normal(z * mu, jnp.sqrt(variance * EXPOSURES)), obs=REALS)


def normal_gamma():
    precision, z = sample("precision", dist.Gamma(4.0, 3.0)), labels()
    mu = sample("mu", dist.Normal(0.4, 1 / jnp.sqrt(0.7 * precision)))
    scale = jnp.where(z, precision**-0.5, 2.0)
    sample("y", dist.Normal(jnp.where(z, mu, 0.0), scale).mask(COUNTS > 0), obs=REALS)


def a_variance_for_each_coordinate():
    variances, z = sample("variances", dist.InverseGamma(3.0, np.array([1.0, 2.0]))), labels()
    sample("x", dist.MultivariateNormal(z[:, None] * 1.0, jnp.diag(variances)), obs=POINTS)


def a_scaled_covariance():
    variance, z = sample("variance", dist.InverseGamma(4.0, 3.0)), labels()
    mu = sample("mu", dist.Normal(0.0, jnp.sqrt(variance)))
    sample("x", dist.MultivariateNormal(z[:, None] * mu, variance * PSI), obs=POINTS)


def inverse_wishart():
    sigma, z = sample("sigma", dist.InverseWishart(6.0, 2 * PSI)), labels(1)
    sample("x", dist.MultivariateNormal(0.5 * z, (1 + z) * sigma), obs=POINTS)


def wishart():
    precision, z = sample("precision", dist.Wishart(6.0, PSI / 12)), labels(1)
    sample("x", dist.MultivariateNormal(0.5 * z, precision_matrix=precision), obs=POINTS)


def normal_inverse_wishart_on_a_line():
    sigma, z = sample("sigma", dist.InverseWishart(8.0, 6 * np.eye(1))), labels()
    mu = sample("mu", dist.MultivariateNormal(np.ones(1), sigma / 0.7))
    sample("x", dist.MultivariateNormal(z[:, None] * mu, sigma), obs=REALS[:, None])


def waiting_times():
    p, z = sample("p", dist.Beta(2.0, np.array([3.0, 1.5]))), labels()
    sample("geometric", dist.Geometric(p[z]), obs=COUNTS)
    sample("negative binomial", dist.NegativeBinomialProbs(2.5, p[z]), obs=COUNTS)
    sample("by its mean", dist.NegativeBinomial2(2 * p[0] / (1 - p[0]), 2.0), obs=COUNTS)


def uniform_probability():
    p = sample("p", dist.Uniform(0, 1))
    sample("y", dist.Binomial(3, jnp.where(labels(), p, 1 - p)), obs=COUNTS)


def padded_sticks(v):
    return jnp.pad(v, (0, 1), constant_values=1) * jnp.pad(
        jnp.cumprod(1 - v), (1, 0), constant_values=1
    )


def broken_stick(draw=lambda v: dist.Categorical(padded_sticks(v))):
    v = sample("v", dist.Beta(np.array([1.0, 1.5]), 2.0))
    sample("z", draw(v).expand([3]))


def a_switch_between_tables():
    on, theta = (
        sample("on", dist.Beta(2.0, 3.0)),
        sample("theta", dist.Dirichlet(np.array([2.0, 3]))),
    )
    sample("z", dist.Categorical(jnp.append(0.5 * (1 - on) * np.ones(2), on * theta)).expand([2]))


def a_known_share():
    p, theta = sample("p", dist.Beta(2.0, 3.0)), sample("theta", dist.Dirichlet(np.array([2.0, 3])))
    weights = jnp.concatenate([0.5 * theta, 0.3 * jnp.array([p, 1 - p]), jnp.array([0.2])])
    sample("z", dist.Categorical(weights).expand([2]))


MODELS = [
    *(poisson_change_point, one_rate_in_many_likelihoods, rates_that_are_zero_or_known),
    *(exponential_mean, normal_mixture, regression, hierarchical_means, switching_state_space),
    *(random_walk, normal_inverse_gamma, normal_gamma, a_variance_for_each_coordinate),
    *(a_scaled_covariance, inverse_wishart, wishart, normal_inverse_wishart_on_a_line),
    *(waiting_times, uniform_probability, broken_stick, a_switch_between_tables, a_known_share),
]


def grid(dimensions):
    """The trapezoid rule in u = sinh(t), which converges geometrically on smooth densities."""
    t, step = np.linspace(-1, 1, {1: 400, 2: 130, 3: 60}[dimensions], retstep=True)
    reach = 3.0 if dimensions == 3 else 3.9
    index = np.array(list(product(range(len(t)), repeat=dimensions)))
    return np.sinh(reach * t)[index], np.log(np.cosh(reach * t) * reach * step)[index].sum(axis=1)


def integrate(model, posterior):
    """The joint at each configuration, over a grid of the unconstrained parameters."""
    shapes = {}
    for name, site in posterior.joint.parameters.items():
        shapes[name] = site.shape
        if site.kind == "dirichlet" or "wishart" in site.kind:
            shapes[name] = (
                site.width - 1 if site.kind == "dirichlet" else sum(range(site.width + 1)),
            )
    sizes = [prod(shape) for shape in shapes.values()]
    nodes, log_weights = grid(sum(sizes))
    parts = zip(shapes.items(), np.split(nodes, np.cumsum(sizes), axis=1), strict=False)
    points = {name: part.reshape(-1, *shape) for (name, shape), part in parts}

    def log_density(latents, parameters):
        return -potential_energy(handlers.condition(model, latents), (), {}, parameters)

    with jax.enable_x64():
        latents = posterior.configurations()
        everywhere = partial(jax.vmap(log_density, (0, None)), latents)
        # In small batches: on two cores, large batches of matrix factorisations can deadlock.
        logs = np.asarray(jax.lax.map(everywhere, points, batch_size=50)).T
    return np.nansum(np.exp(logs + log_weights), axis=1)  # Far out, NumPyro's density overflows.


def joint_of(model):
    posterior = exact_posterior(model)
    return posterior.probabilities * np.exp(posterior.log_evidence)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.slow
def test_the_joint_matches_numerical_integration(model):
    posterior = exact_posterior(model)
    joint = posterior.probabilities * np.exp(posterior.log_evidence)
    expected = integrate(model, posterior)
    assert np.allclose(joint, expected, rtol=1e-7, atol=0)


def test_a_multivariate_regression_matches_the_matrix_t_density():
    between = np.array([[2.0, -0.5], [-0.5, 1.0]])

    def model():
        root = sample("root", dist.InverseWishartCholesky(4.5, PSI))
        weights = sample("w", dist.MatrixNormal(np.eye(2), np.linalg.cholesky(between), root))
        sample("y", dist.MultivariateNormal(DESIGN @ weights, scale_tril=root), obs=POINTS)

    rows, residuals = np.eye(3) + DESIGN @ between @ DESIGN.T, POINTS - DESIGN
    scatter = residuals.T @ np.linalg.solve(rows, residuals)
    expected = multigammaln(7.5 / 2, 2) - multigammaln(4.5 / 2, 2) - 3 * np.log(np.pi)
    for matrix, power in (rows, -1), (PSI, 4.5 / 2), (PSI + scatter, -7.5 / 2):
        expected += power * np.log(np.linalg.det(matrix))
    assert exact_posterior(model).log_evidence == pytest.approx(expected, abs=1e-12)


def test_zero_concentrations_rule_out_topics():
    def model(allowed):
        theta = sample("theta", dist.Dirichlet(0.5 * allowed))
        sample("z", dist.Categorical(theta[np.array([0, 0, 1])]))

    posterior = exact_posterior(model, np.array([[1, 0, 1], [0, 1, 0]]))
    assert np.allclose(posterior.marginals["z"], [[0.5, 0, 0.5], [0.5, 0, 0.5], [0, 1, 0]])
    assert posterior.exact_joint({"z": [0, 0, 1]}) == Fraction(3, 8)
    assert posterior.exact_joint({"z": [0, 1, 1]}) == 0
    with pytest.raises(ValueError, match="concentration"):
        dist.Dirichlet(np.array([1.0, 0.0]))  # NumPyro's own check is back.


def test_a_discrete_uniform_keeps_its_own_values():
    def model():
        first = sample("first", dist.DiscreteUniform(1, 2))
        sample("second", dist.DiscreteUniform(first + 1, 4))

    posterior = exact_posterior(model)
    assert posterior.configurations()["second"].tolist() == [2, 3, 4] * 2
    assert posterior.probabilities == pytest.approx([1 / 6, 1 / 6, 1 / 6, 0, 1 / 4, 1 / 4])
    assert posterior.exact_joint({"first": 2, "second": 4}) == Fraction(1, 4)
    with pytest.raises(InputError, match="from 1 to 2"):
        posterior.probability({"first": 0, "second": 4})


def test_a_count_that_a_latent_makes_negative_is_impossible():
    def model():
        rates, part = (
            sample("rates", dist.Gamma(np.ones(2), 1)),
            sample("part", dist.DiscreteUniform(0, 3)),
        )
        sample("y", dist.Poisson(rates), obs=jnp.stack([part, 2 - part]))

    # Each count is geometric, with probability 2^-(count + 1).
    assert joint_of(model) == pytest.approx([1 / 64, 1 / 64, 1 / 64, 0])


def test_missing_real_numbers_add_no_evidence():
    def model(y):
        mu = sample("mu", dist.Normal())
        with plate("item", len(y)):
            sample("y", dist.Normal(mu, 1), obs=y, obs_mask=~np.isnan(y))

    expected = stats.multivariate_normal.logpdf([1, 2], cov=np.eye(2) + 1)
    assert exact_posterior(model, np.array([1, np.nan, 2])).log_evidence == pytest.approx(expected)


def test_data_far_from_zero_keep_their_digits():
    def model(shift):
        variance, z = sample("variance", dist.InverseGamma(2.0, np.ones(2))), labels()
        mu = sample("mu", dist.Normal(shift, 100 * jnp.sqrt(variance)))
        sample("y", dist.Normal(mu[z], jnp.sqrt(variance[z])), obs=shift + np.array([0.5, -1, 2]))

    near, far = (exact_posterior(model, shift).probabilities for shift in (0.0, 1e7))
    assert np.allclose(near, far, rtol=1e-7, atol=0)


def test_parameters_that_meet_in_a_site_share_a_factor():
    joint = exact_posterior(normal_inverse_gamma).joint
    assert set(joint.log_factors(joint.space.configurations())) == {"z", "variance, mu"}
    assert joint.factor_of["y"] == joint.factor_of["mu"] == "variance, mu"


def test_too_many_means_are_refused_with_the_size():
    def model():
        sample("y", dist.Normal(sample("mu", dist.Normal(np.zeros(3000)))), obs=np.zeros(3000))

    with pytest.raises(InputError, match="18,000,000 derivatives"):
        exact_posterior(model)


def using(prior, make, data=TIMES):
    return lambda: sample("y", make(sample("p", prior())), obs=data)


def gamma(make, data=COUNTS):
    return using(lambda: dist.Gamma(np.ones(3), 2.0), make, data)


def variance(make):
    return using(lambda: dist.InverseGamma(2.0, 1.0), make)


def mean(make):
    return using(lambda: dist.Normal(np.zeros(3), 1.0), make)


def covariance(make):
    return using(lambda: dist.InverseWishart(4.0, PSI), make, POINTS)


def stick(weights):
    return using(lambda: dist.Beta(np.ones(2), 2.0), lambda v: dist.Categorical(weights(v)), 1)


def stretched_mean(sigma):
    mu = sample("mu", dist.MultivariateNormal(np.zeros(2), sigma))
    return dist.MultivariateNormal(mu * np.array([1, 2]), sigma)


REFUSED = {
    "a sum of rates": (gamma(lambda r: dist.Poisson(r.sum())), "y", "known multiple"),
    "a product of rates": (gamma(lambda r: dist.Poisson(r[0] * r)), "y", "`mul`"),
    "a rate with a floor": (gamma(lambda r: dist.Poisson(r + 1e-12)), "y", "added constant"),
    "a kink": (gamma(lambda r: dist.Poisson(((r - 0.01) ** 2) ** 0.5 + 0.01)), "y", "multiple"),
    "a clipped rate": (gamma(lambda r: dist.Poisson(jnp.minimum(r, 1e30))), "y", "`min`"),
    "a rate as a shape": (gamma(lambda r: dist.Gamma(r, 1.0), TIMES), "y", "its density"),
    "a rate as a mean": (gamma(lambda r: dist.Normal(r, 1.0)), "y", "mean"),
    "a learned rate": (gamma(lambda r: dist.Poisson(sample("q", dist.Gamma(1, r)))), "q", "prior"),
    "a fraction of a count": (gamma(dist.Poisson, TIMES), "y", "support"),
    "a variance as a rate": (variance(dist.Exponential), "y", "known multiple"),
    "a variance as a scale": (variance(lambda v: dist.Normal(0, v)), "y", "standard deviation"),
    "jitter": (variance(lambda v: dist.Normal(0, jnp.sqrt(v + 1e-12))), "y", "known multiple"),
    "a mean with a prior of its own": (
        variance(lambda v: dist.Normal(sample("mu", dist.Normal(0, 1e9)), jnp.sqrt(v))),
        *("mu", "same unknown variance"),
    ),
    "a product of means": (mean(lambda m: dist.Normal(m[0] * m)), "y", "`mul`"),
    "a link function": (mean(lambda m: dist.Poisson(jnp.exp(m))), "y", "rate"),
    "a hidden slope": (mean(lambda m: dist.Normal(jax.lax.stop_gradient(m))), "y", "gradient"),
    "no scale": (mean(lambda m: dist.Normal(m, 1.0 * labels())), "y", "spike at zero"),
    "a masked mean in use": (using(lambda: dist.Normal().mask(False), dist.Normal), "p", "masked"),
    "a covariance as a precision": (
        covariance(lambda s: dist.MultivariateNormal(np.zeros(2), precision_matrix=s)),
        *("y", "known multiple"),
    ),
    "part of a covariance": (covariance(lambda s: dist.Normal(0, s[0, 0] ** 0.5)), "y", "multiple"),
    "coordinates out of step": (covariance(stretched_mean), "mu", "same unknown variance"),
    "an open stick": (stick(lambda v: padded_sticks(v)[:-1]), "y", "sum to 1"),
    "merged sticks": (stick(lambda v: jnp.array([v.prod(), 1 - v.prod()])), "y", "`reduce_prod`"),
    "a flat power": (
        using(lambda: dist.Beta(1, 1), lambda p: dist.Bernoulli(p - p**300), 1),
        "y",
        "300",
    ),
    "a doubled chance": (
        using(lambda: dist.Beta(1, 1), lambda p: dist.Bernoulli(2 * p), 1),
        "y",
        "whole",
    ),
    "a wide uniform": (using(lambda: dist.Uniform(0, 2), dist.Exponential), "p", "continuous"),
    "a computed uniform": (
        using(lambda: dist.Uniform(0, jnp.ones(()) / 2), dist.Bernoulli, 1),
        "p",
        "bounds",
    ),
    "a widening range": (
        lambda: sample("k", dist.DiscreteUniform(0, 1 + labels()[0])),
        "k",
        "widens",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_model_that_is_nearly_conjugate_is_refused(name):
    model, site, reason = REFUSED[name]
    with pytest.raises(UnsupportedModelError, match=reason) as refusal:
        exact_posterior(model)
    assert refusal.value.site == site
