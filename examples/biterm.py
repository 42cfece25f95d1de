"""The biterm topic model: each pair of words that occur together has one topic.

    sttm check examples/biterm.py
    sttm check examples/biterm.py --conditionals wrong_conditionals

Yan, Guo, Lan and Cheng (2013), "A biterm topic model for short texts". The wrong derivation gives
both words the same counts, and so squares the denominator. The second word must see the first: its
total is larger by one, and so is its own count if the two words are the same.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

K, V, ALPHA, BETA = 2, 3, 0.5, 0.25


def model(biterms):
    theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(K, ALPHA)))
    phi = numpyro.sample("phi", dist.Dirichlet(jnp.full((K, V), BETA)))
    with numpyro.plate("biterm", len(biterms)):
        z = numpyro.sample("z", dist.Categorical(theta))
        numpyro.sample("first", dist.Categorical(phi[z]), obs=biterms[:, 0])
        numpyro.sample("second", dist.Categorical(phi[z]), obs=biterms[:, 1])


def topic(values, i, biterms, sees_first=True):
    z, (first, second) = np.delete(values["z"], i), biterms[i]
    topic_words = np.full((K, V), BETA)
    np.add.at(topic_words, (z[:, None], np.delete(biterms, i, axis=0)), 1)
    phi = topic_words[:, first] / topic_words.sum(1)
    topic_words[:, first] += sees_first
    phi *= topic_words[:, second] / topic_words.sum(1)
    return {"theta": np.bincount(z, minlength=K) + ALPHA, "phi": phi}


conditionals = {"z": topic}
wrong_conditionals = {"z": partial(topic, sees_first=False)}
cases = [(np.array([[0, 1], [1, 2], [0, 0], [1, 0], [2, 2]]),)]
