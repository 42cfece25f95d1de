"""LDA with theta integrated out and phi kept, so that documents can be sampled in parallel.

    sttm check examples/partly_collapsed_lda.py
    sttm check examples/partly_collapsed_lda.py --conditionals wrong_conditionals

Magnusson, Jonsson, Villani and Broman (2018), "Sparse partially collapsed MCMC for parallel
inference in topic models". The wrong derivation draws phi with alpha as its prior.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

D, K, V, ALPHA, BETA = 3, 2, 4, 0.5, 0.25


def model(words, documents):
    theta = numpyro.sample("theta", dist.Dirichlet(jnp.full((D, K), ALPHA)))
    phi = numpyro.sample("phi", dist.Dirichlet(jnp.full((K, V), BETA)))
    with numpyro.plate("token", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[documents]))
        numpyro.sample("w", dist.Categorical(phi[z]), obs=words)


def topic(values, i, words, documents):
    neighbours = np.delete(values["z"], i)[np.delete(documents, i) == documents[i]]
    return {
        "theta": np.bincount(neighbours, minlength=K) + ALPHA,
        "phi": values["phi"][:, words[i]],
    }


def topic_words(values, _, words, documents, prior=BETA):
    concentration = np.full((K, V), prior)
    np.add.at(concentration, (values["z"], words), 1)
    return dist.Dirichlet(concentration)


conditionals = {"z": topic, "phi": topic_words}
wrong_conditionals = {"z": topic, "phi": partial(topic_words, prior=ALPHA)}
sweep_order = ["z", "phi"]
cases = [(np.array([0, 0, 1, 3, 1]), np.array([0, 0, 0, 1, 2]))]
