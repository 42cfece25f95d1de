"""The other way to repair the note: each document has its own theta, whose prior its state picks.

    sttm check examples/theta_per_document.py
    sttm check examples/theta_per_document.py --conditionals wrong_conditionals

Here the topic update does count the document's topics, as printed, and factor (1) must change. The
wrong derivation keeps the printed (1), which pools the topics of all documents in a state.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.contrib.control_flow import scan
from scipy.special import poch as rising

S, K, V, BETA, GAMMA = 2, 2, 3, 0.25, 0.5
ALPHA = np.array([[2.0, 0.5], [1.0, 3.0]])  # a row for each state


def model(words, documents, length):
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.full((S + 1, S), GAMMA)))  # Row S is the start.
    phi = numpyro.sample("phi", dist.Dirichlet(jnp.full((K, V), BETA)))

    def step(previous, _):
        state = numpyro.sample("s", dist.Categorical(pi[previous]))
        return state, state

    _, s = scan(step, S, None, length=length)
    with numpyro.plate("document", length):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.asarray(ALPHA)[s]))
    with numpyro.plate("token", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[documents]))
        numpyro.sample("w", dist.Categorical(phi[z]), obs=words)


def topic(values, i, words, documents, length):
    others = (values["z"] == np.arange(K)[:, None]) & (np.arange(len(words)) != i)  # (K, tokens)
    return {
        "theta": others[:, documents == documents[i]].sum(1) + ALPHA[values["s"][documents[i]]],
        "phi": (others[:, words == words[i]].sum(1) + BETA) / (others.sum(1) + V * BETA),
    }


def state(values, t, words, documents, length, pooled=False):
    s, z = values["s"], values["z"]
    n, prior = np.bincount(z[documents == t], minlength=K), ALPHA.copy()
    if pooled:
        np.add.at(prior, (s[documents[documents != t]], z[documents != t]), 1)

    # Draw the transitions into and out of t from an urn that holds all the others.
    pi = np.ones(S)
    for c in range(S):
        path, urn = [S, *s[:t], c, *s[t + 1 :]], np.full((S + 1, S), GAMMA)
        for u in sorted(range(length), key=lambda u: u in (t, t + 1)):
            if u in (t, t + 1):
                pi[c] *= urn[path[u], path[u + 1]] / urn[path[u]].sum()
            urn[path[u], path[u + 1]] += 1
    return {"theta": rising(prior, n).prod(1) / rising(prior.sum(1), n.sum()), "pi": pi}


conditionals = {"s": state, "z": topic}
wrong_conditionals = {"s": partial(state, pooled=True), "z": topic}
cases = [
    (np.array([0, 0]), np.array([0, 1]), 2),
    (np.array([0, 1, 1, 2]), np.array([0, 0, 2, 3]), 4),
]
