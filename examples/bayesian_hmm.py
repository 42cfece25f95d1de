"""A Bayesian hidden Markov model, with conditionals in exact fractions.

    sttm check examples/bayesian_hmm.py
    sttm check examples/bayesian_hmm.py --conditionals wrong_conditionals

The wrong derivation treats the transitions into and out of a state as independent. They are not:
when they leave the same state, the first has already added one to the row.
"""

from collections import Counter
from fractions import Fraction
from functools import partial

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.contrib.control_flow import scan

S, V, GAMMA, BETA = 3, 2, Fraction(1, 2), Fraction(1, 3)
START = S


def model(symbols):
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.full((S + 1, S), float(GAMMA))))
    phi = numpyro.sample("phi", dist.Dirichlet(jnp.full((S, V), float(BETA))))

    def step(previous, symbol):
        state = numpyro.sample("s", dist.Categorical(pi[previous]))
        numpyro.sample("x", dist.Categorical(phi[state]), obs=symbol)
        return state, None

    scan(step, START, jnp.array(symbols))


def predict(pairs, row, outcome, prior, size):
    """The chance of one more `outcome` from `row`, after the (row, outcome) pairs seen so far."""
    return (pairs[row, outcome] + prior) / (sum(pairs[row, k] for k in range(size)) + size * prior)


def state(values, t, symbols, dependent=True):
    path = [START, *values["s"].tolist()]  # s[t] is path[t + 1].
    moves = Counter((path[u], path[u + 1]) for u in range(len(symbols)) if u not in (t, t + 1))
    emitted = Counter((path[u + 1], x) for u, x in enumerate(symbols) if u != t)
    pi = [predict(moves, path[t], c, GAMMA, S) for c in range(S)]
    if t + 1 < len(symbols):
        for c in range(S):
            seen = moves + Counter([(path[t], c)]) if dependent else moves
            pi[c] *= predict(seen, c, path[t + 2], GAMMA, S)
    return {"pi": pi, "phi": [predict(emitted, c, symbols[t], BETA, V) for c in range(S)]}


conditionals = {"s": state}
wrong_conditionals = {"s": partial(state, dependent=False)}
cases = [([0],), ([0, 1, 0],), ([1, 1, 0, 1, 0],)]
