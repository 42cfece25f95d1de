"""The simple random split-merge step of Jain and Neal (2004), "A split-merge Markov chain Monte
Carlo procedure for the Dirichlet process mixture model", J. Comput. Graph. Stat. 13(1).

    sttm check examples/split_merge.py
    sttm check examples/split_merge.py --step wrong_step

The wrong step leaves out of a merge's ratio the probability of proposing the split that undoes it.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import betaln, gammaln

ALPHA, A, B = 0.7, 1.5, 2.0


def model(y):
    rates = numpyro.sample("rates", dist.Beta(A, B).expand([len(y)]).to_event(1))
    sizes = jnp.zeros(len(y))
    for i in range(len(y)):
        weights = sizes.at[(sizes > 0).sum()].set(ALPHA)
        c = numpyro.sample(f"c{i}", dist.Categorical(weights / weights.sum()))
        sizes = sizes.at[c].add(1)
        numpyro.sample(f"y{i}", dist.Bernoulli(rates[c]), obs=y[i])


def log_joint(c, y):
    _, labels, sizes = np.unique(c, return_inverse=True, return_counts=True)
    heads = np.bincount(labels, y)
    evidence = betaln(A + heads, B + sizes - heads) - betaln(A, B)
    return (np.log(ALPHA) + gammaln(sizes) + evidence).sum()


def split_or_merge(values, rng, y, count_reverse):
    c = np.array([values[f"c{k}"] for k in range(len(y))])
    i, j = rng.choice(len(y), size=2, replace=False)
    others = [k for k in range(len(y)) if k not in (i, j) and c[k] in (c[i], c[j])]
    proposal, log_split = c.copy(), len(others) * np.log(0.5)
    if c[i] == c[j]:
        proposal[[i, *(k for k in others if rng.random() < 0.5)]] = c.max() + 1
        log_hastings = -log_split
    else:
        proposal[c == c[i]] = c[j]
        log_hastings = log_split if count_reverse else 0
    if np.log(rng.random()) < log_joint(proposal, y) - log_joint(c, y) + log_hastings:
        values.update({f"c{k}": proposal[k] for k in range(len(y))})


step = partial(split_or_merge, count_reverse=True)
wrong_step = partial(split_or_merge, count_reverse=False)
cases = [(np.array([1, 0, 1, 1]),)]
