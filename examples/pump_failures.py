"""Failure rates of pumps, with a Gamma prior whose rate is learned. Nothing is collapsed.

    sttm check examples/pump_failures.py
    sttm check examples/pump_failures.py --conditionals wrong_conditionals

The hierarchical Poisson model of Gelfand and Smith (1990), "Sampling-based approaches to
calculating marginal densities", written with rates, and on made-up data. The wrong derivation adds
the number of pumps to the shape of `rate`, where that number times ALPHA belongs.
"""

from functools import partial

import numpy as np
import numpyro
import numpyro.distributions as dist

ALPHA, SHAPE, RATE = 1.8, 0.4, 2.5


def model(failures, hours):
    rate = numpyro.sample("rate", dist.Gamma(SHAPE, RATE))
    with numpyro.plate("pump", len(failures)):
        intensity = numpyro.sample("intensity", dist.Gamma(ALPHA, rate))
        numpyro.sample("failures", dist.Poisson(intensity * hours), obs=failures)


def intensities(values, _, failures, hours):
    return dist.Gamma(ALPHA + failures, values["rate"] + hours)


def rate(values, _, failures, hours, each=ALPHA):
    return dist.Gamma(SHAPE + each * len(failures), RATE + values["intensity"].sum())


conditionals = {"intensity": intensities, "rate": rate}
wrong_conditionals = {"intensity": intensities, "rate": partial(rate, each=1)}
cases = [(np.array([5, 0, 14]), np.array([94.0, 15.5, 126.0]))]
