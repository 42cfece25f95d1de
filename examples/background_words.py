"""Topics with background words: a Beta-Bernoulli switch picks which one emits each token.

    sttm check examples/background_words.py
    sttm check examples/background_words.py --conditionals wrong_conditionals

Every token has a topic, but the topic emits it only if the switch is on. The wrong derivation lets
a background word pull on its topic all the same.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

K, V, ALPHA, BETA, ON, OFF = 2, 3, 0.5, 0.25, 2.0, 1.0


def model(words):
    rate = numpyro.sample("rate", dist.Beta(ON, OFF))
    theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(K, ALPHA)))
    phi = numpyro.sample("phi", dist.Dirichlet(jnp.full((K, V), BETA)))
    background = numpyro.sample("background", dist.Dirichlet(jnp.full(V, BETA)))
    with numpyro.plate("token", len(words)):
        on = numpyro.sample("on", dist.Bernoulli(rate))
        z = numpyro.sample("z", dist.Categorical(theta))
        emitter = jnp.where(on[:, None], phi[z], background)
        numpyro.sample("w", dist.Categorical(emitter), obs=words)


def emit(words, i, tokens):
    """The chance of word i from a source that emitted these other tokens."""
    seen = np.delete(words, i)[np.delete(tokens, i)]
    return (np.sum(seen == words[i]) + BETA) / (len(seen) + V * BETA)


def switch(values, i, words):
    on, z = values["on"] == 1, values["z"]
    return {
        "rate": np.bincount(np.delete(on, i), minlength=2) + [OFF, ON],
        "background": [emit(words, i, ~on), 1],
        "phi": [1, emit(words, i, on & (z == z[i]))],
    }


def topic(values, i, words, always_emits=False):
    on, z = values["on"] == 1, values["z"]
    factors = {"theta": np.bincount(np.delete(z, i), minlength=K) + ALPHA}
    if on[i] or always_emits:
        factors["phi"] = [emit(words, i, on & (z == k)) for k in range(K)]
    return factors


conditionals = {"on": switch, "z": topic}
wrong_conditionals = {"on": switch, "z": partial(topic, always_emits=True)}
cases = [(np.array([0, 0]),), (np.array([0, 1, 0, 2]),)]
