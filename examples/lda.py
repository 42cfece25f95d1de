"""Latent Dirichlet allocation, with an asymmetric prior on each document's topics.

    sttm check examples/lda.py
    sttm check examples/lda.py --conditionals wrong_conditionals

The wrong derivation smooths a topic's total with K beta, where V beta belongs.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

K, V, ALPHA, BETA = 2, 3, np.array([0.5, 1.5]), 0.25


def model(words, documents):
    with numpyro.plate("document", documents.max() + 1):
        theta = numpyro.sample("theta", dist.Dirichlet(ALPHA))
    with numpyro.plate("topic", K):
        phi = numpyro.sample("phi", dist.Dirichlet(jnp.full(V, BETA)))
    with numpyro.plate("token", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[documents]))
        numpyro.sample("w", dist.Categorical(phi[z]), obs=words)


def topic(values, i, words, documents, smoothing=V * BETA):
    def count(where):
        return np.bincount(np.delete(values["z"], i), np.delete(where, i), minlength=K)

    return {
        "theta": count(documents == documents[i]) + ALPHA,
        "phi": (count(words == words[i]) + BETA) / (count(words >= 0) + smoothing),
    }


conditionals = {"z": topic}
wrong_conditionals = {"z": partial(topic, smoothing=K * BETA)}
cases = [
    (np.array([0, 1]), np.array([0, 0])),
    (np.array([0, 0, 1, 2, 1, 0]), np.array([0, 0, 0, 1, 1, 2])),
]
