"""A mixture of normals, each with an unknown mean and variance, both integrated out.

    sttm check examples/gaussian_mixture.py
    sttm check examples/gaussian_mixture.py --conditionals wrong_conditionals

The priors are the conjugate ones of Diebolt and Robert (1994), "Estimation of finite mixture
distributions through Bayesian sampling". A point's predictive density is Student's t. The wrong
derivation sums squares about the cluster's own mean, and forgets how far that is from the prior's.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import gammaln

K, ALPHA, MEAN, KAPPA, SHAPE, SCALE = 3, 0.75, 0.5, 0.25, 2.0, 1.5


def model(x):
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.full(K, ALPHA)))
    with numpyro.plate("cluster", K):
        variance = numpyro.sample("variance", dist.InverseGamma(SHAPE, SCALE))
        mu = numpyro.sample("mu", dist.Normal(MEAN, jnp.sqrt(variance / KAPPA)))
    with numpyro.plate("point", len(x)):
        z = numpyro.sample("z", dist.Categorical(weights))
        numpyro.sample("x", dist.Normal(mu[z], jnp.sqrt(variance[z])), obs=x)


def log_student(x, degrees, centre, squared_scale):
    width = degrees * squared_scale
    constant = gammaln((degrees + 1) / 2) - gammaln(degrees / 2) - np.log(np.pi * width) / 2
    return constant - (degrees + 1) / 2 * np.log1p((x - centre) ** 2 / width)


def cluster(values, i, x, counts_the_shift=True):
    z, others = np.delete(values["z"], i), np.delete(x, i)
    n = np.bincount(z, minlength=K)
    average = np.bincount(z, others, K) / np.maximum(n, 1)
    squares = np.bincount(z, (others - average[z]) ** 2, K)
    kappa, shape = KAPPA + n, SHAPE + n / 2
    shift = KAPPA * n / kappa * (average - MEAN) ** 2
    scale = SCALE + (squares + counts_the_shift * shift) / 2
    centre = (KAPPA * MEAN + n * average) / kappa
    predictive = log_student(x[i], 2 * shape, centre, scale * (kappa + 1) / (shape * kappa))
    return {"weights": np.log(n + ALPHA), "variance, mu": predictive}


conditionals = {"z": cluster}
wrong_conditionals = {"z": partial(cluster, counts_the_shift=False)}
log_weights = True
cases = [(np.array([-1.0, 2.0]),), (np.array([-1.2, 0.4, 3.1, 0.4, 2.6]),)]
