"""The author-topic model, whose sampler draws a token's author and topic as one block.

    sttm check examples/author_topic.py
    sttm check examples/author_topic.py --conditionals wrong_conditionals

Rosen-Zvi, Griffiths, Steyvers and Smyth (2004), "The author-topic model for authors and documents".
The wrong derivation drops the author's total, as LDA may drop the document's. Here it varies with
the author being drawn.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

A, K, V, ALPHA, BETA = 3, 2, 5, 0.5, 0.25


def model(words, authors):
    """`authors[i]` marks the authors of the document that holds token i."""
    theta = numpyro.sample("theta", dist.Dirichlet(jnp.full((A, K), ALPHA)))
    phi = numpyro.sample("phi", dist.Dirichlet(jnp.full((K, V), BETA)))
    with numpyro.plate("token", len(words)):
        x = numpyro.sample("x", dist.Categorical(authors / authors.sum(1, keepdims=True)))
        z = numpyro.sample("z", dist.Categorical(theta[x]))
        numpyro.sample("w", dist.Categorical(phi[z]), obs=words)


def author_and_topic(values, i, words, authors, divide=True):
    x, z, w = (np.delete(array, i) for array in (values["x"], values["z"], words))
    author_topics, topic_words = np.full((A, K), ALPHA), np.full((K, V), BETA)
    np.add.at(author_topics, (x, z), 1)
    np.add.at(topic_words, (z, w), 1)
    return {  # Each broadcasts to (author, topic).
        "x": authors[i][:, None],
        "theta": author_topics / (author_topics.sum(1, keepdims=True) if divide else 1),
        "phi": topic_words[:, words[i]] / topic_words.sum(1),
    }


conditionals = {("x", "z"): author_and_topic}
wrong_conditionals = {("x", "z"): partial(author_and_topic, divide=False)}
cases = [(np.array([0, 1, 0, 3]), np.array([[1, 1, 0], [1, 1, 0], [0, 1, 1], [0, 0, 1]]))]
