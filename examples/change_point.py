"""Counts whose Poisson rate changes once, at an unknown time, with both rates integrated out.

    sttm check examples/change_point.py
    sttm check examples/change_point.py --conditionals wrong_conditionals

This is the Poisson change point of Carlin, Gelfand and Smith (1992), "Hierarchical Bayesian
analysis of changepoint problems", with its Gamma priors fixed. Periods differ in length. The wrong
derivation counts the periods on each side, where it should add up their lengths.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import gammaln

EARLY, LATE = (2.0, 0.5), (1.5, 3.0)  # the shape and the rate of each prior


def model(counts, lengths):
    periods = len(counts)
    early = numpyro.sample("early", dist.Gamma(*EARLY))
    late = numpyro.sample("late", dist.Gamma(*LATE))
    tau = numpyro.sample("tau", dist.DiscreteUniform(1, periods - 1))
    rate = jnp.where(jnp.arange(periods) < tau, early, late)
    with numpyro.plate("period", periods):
        numpyro.sample("counts", dist.Poisson(rate * lengths), obs=counts)


def log_evidence(prior, count, exposure):
    shape, rate = prior[0] + count, prior[1] + exposure
    return gammaln(shape) - shape * np.log(rate)


def change(values, index, counts, lengths, uses_lengths=True):
    """A log weight for each of tau = 1, ..., periods - 1."""
    exposures = lengths if uses_lengths else np.ones(len(counts))
    seen, exposed = counts.cumsum()[:-1], exposures.cumsum()[:-1]
    before = log_evidence(EARLY, seen, exposed)
    after = log_evidence(LATE, counts.sum() - seen, exposures.sum() - exposed)
    return {"early, late": before + after}


conditionals = {"tau": change}
wrong_conditionals = {"tau": partial(change, uses_lengths=False)}
log_weights = True
cases = [
    (np.array([4, 0, 1]), np.array([1.0, 0.5, 2.0])),
    (np.array([4, 5, 1, 0, 3, 0, 1]), np.array([1.0, 1.5, 0.25, 1.0, 3.0, 0.75, 2.0])),
]
