"""Fit a model that has no sampler of its own: the STTM with a theta for each document.

    python examples/fitting/second_repair.py chats.csv [STATES]

The state picks the prior of its document's theta. Here that prior leans to one topic for each
state, and lets a document borrow from the others.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.contrib.control_flow import scan
from numpyro.infer import MCMC

import sttm
from sttm.samplers import DerivedGibbs

OWN, OTHER, BETA, GAMMA = 3.0, 0.02, 0.05, 0.5


def model(words, documents, is_first, S, V):
    alpha = OTHER + OWN * jnp.eye(S)
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.full((S + 1, S), GAMMA)))  # Row S is the start.
    phi = numpyro.sample("phi", dist.Dirichlet(jnp.full((S, V), BETA)))

    def step(previous, first):
        state = numpyro.sample("s", dist.Categorical(pi[jnp.where(first, S, previous)]))
        return state, state

    _, s = scan(step, S, is_first)
    with numpyro.plate("document", len(is_first)):
        theta = numpyro.sample("theta", dist.Dirichlet(alpha[s]))
    with numpyro.plate("token", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[documents]))
        numpyro.sample("w", dist.Categorical(phi[z]), obs=words)


def fit(corpus, states, seed=0):
    """Twenty draws of the states and of the log joint."""
    kernel = DerivedGibbs(model, keep=("s", "log_joint"))
    mcmc = MCMC(kernel, num_warmup=800, num_samples=200, thinning=10, progress_bar=False)
    data = corpus.words, corpus.token_documents, corpus.is_first, states, corpus.num_words
    mcmc.run(jax.random.key(seed), *data)
    return jax.tree.map(np.asarray, mcmc.get_samples())


if __name__ == "__main__":
    corpus, states = sttm.read_corpus(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 12
    s = fit(corpus, states)["s"][-1]
    for state in range(states):
        counts = np.bincount(corpus.words, s[corpus.token_documents] == state, corpus.num_words)
        telling = np.argsort(-counts * counts / (corpus.word_counts + 1))[:8]
        print(f"{state:3} {np.mean(s == state):4.0%}", *(corpus.vocabulary[w] for w in telling))
