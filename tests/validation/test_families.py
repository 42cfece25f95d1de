"""Each family's marginal matches numerical integration of NumPyro's own density."""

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

from sttm.validation import exact_posterior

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


MODELS = [
    *(poisson_change_point, one_rate_in_many_likelihoods, rates_that_are_zero_or_known),
    *(exponential_mean, normal_mixture, regression, hierarchical_means, switching_state_space),
    *(random_walk, normal_inverse_gamma, normal_gamma, a_variance_for_each_coordinate),
    *(a_scaled_covariance, inverse_wishart, wishart, normal_inverse_wishart_on_a_line),
    *(waiting_times, uniform_probability, broken_stick, a_switch_between_tables),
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
def test_the_joint_matches_numerical_integration(model):
    posterior = exact_posterior(model)
    joint = posterior.probabilities * np.exp(posterior.log_evidence)
    expected = integrate(model, posterior)
    assert np.allclose(joint, expected, rtol=1e-7, atol=0)
