"""A mixture of unigrams on bags of words, with conditionals that return log weights.

    sttm check examples/mixture_of_unigrams.py
    sttm check examples/mixture_of_unigrams.py --conditionals wrong_conditionals

The wrong derivation raises each word's predictive probability to a power, as if the counts stood
still while the document's own words were drawn.
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import gammaln

K, V, ALPHA, BETA = 2, 3, 1.0, 0.5


def model(bags):
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.full(K, ALPHA)))
    phi = numpyro.sample("phi", dist.Dirichlet(jnp.full((K, V), BETA)))
    with numpyro.plate("document", len(bags)):
        c = numpyro.sample("c", dist.Categorical(weights))
        numpyro.sample("bag", dist.Multinomial(bags.sum(1), phi[c]), obs=bags)


def leave_out(values, d, bags):
    """Each cluster's documents and words without document d, priors included."""
    members = np.delete(values["c"], d) == np.arange(K)[:, None]
    return members.sum(1) + ALPHA, members @ np.delete(bags, d, axis=0) + BETA


def log_beta(rows):
    return gammaln(rows).sum(1) - gammaln(rows.sum(1))


def cluster(values, d, bags):
    sizes, words = leave_out(values, d, bags)
    return {"weights": np.log(sizes), "phi": log_beta(words + bags[d]) - log_beta(words)}


def cluster_with_frozen_counts(values, d, bags):
    sizes, words = leave_out(values, d, bags)
    return {"weights": np.log(sizes), "phi": np.log(words / words.sum(1)[:, None]) @ bags[d]}


conditionals = {"c": cluster}
wrong_conditionals = {"c": cluster_with_frozen_counts}
log_weights = True
cases = [
    (np.array([[2, 0, 0], [1, 0, 0]]),),
    (np.array([[2, 1, 0], [0, 0, 0], [0, 3, 1], [1, 0, 4], [1, 1, 1]]),),
]
