"""A Dirichlet process mixture of coins, sampled by Algorithm 3 of Neal (2000), "Markov chain
sampling methods for Dirichlet process mixture models", J. Comput. Graph. Stat. 9(2).

    sttm check examples/neal_algorithm_3.py
    sttm check examples/neal_algorithm_3.py --step wrong_step

The model numbers its tables in order of first use. The sampler does not, so it is judged on
partitions. The wrong one offers every empty table with the weight alpha, and not just one.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

ALPHA, A, B = 0.7, 1.5, 2.0


def model(y):
    rates = numpyro.sample("rates", dist.Beta(A, B).expand([len(y)]).to_event(1))
    sizes = jnp.zeros(len(y))
    for i in range(len(y)):
        weights = sizes.at[(sizes > 0).sum()].set(ALPHA)
        c = numpyro.sample(f"c{i}", dist.Categorical(weights / weights.sum()))
        sizes = sizes.at[c].add(1)
        numpyro.sample(f"y{i}", dist.Bernoulli(rates[c]), obs=y[i])


def sweep(values, rng, y, new_tables):
    n = len(y)
    c = np.array([values[f"c{i}"] for i in range(n)])
    sizes, heads = np.bincount(c, minlength=n), np.bincount(c, y, minlength=n)
    for i in range(n):
        sizes[c[i]] -= 1
        heads[c[i]] -= y[i]
        prior = sizes.astype(float)
        prior[np.flatnonzero(sizes == 0)[:new_tables]] = ALPHA
        chance = (heads + A) / (sizes + A + B)
        cumulative = np.cumsum(prior * (chance if y[i] else 1 - chance))
        c[i] = np.searchsorted(cumulative, rng.random() * cumulative[-1])
        sizes[c[i]] += 1
        heads[c[i]] += y[i]
    values.update({f"c{i}": c[i] for i in range(n)})


step = partial(sweep, new_tables=1)
wrong_step = partial(sweep, new_tables=None)
cases = [(np.array([1, 0, 1, 1]),)]
