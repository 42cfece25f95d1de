"""Whole steps in plain NumPy, as people write them, with a switch for each error."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import betaln, gammaln

from examples import neal_algorithm_3, split_merge

# The priors differ between classes, so the labels matter.
ALPHA, A, B = np.array([0.5, 1.25, 0.8]), np.array([0.6, 1.0, 2.5]), 1.5
K = len(ALPHA)
CASES = [(np.array([1, 0, 1]),)]


def model(y):
    shares = numpyro.sample("shares", dist.Dirichlet(jnp.asarray(ALPHA)))
    rates = numpyro.sample("rates", dist.Beta(jnp.asarray(A), B))
    with numpyro.plate("item", len(y)):
        z = numpyro.sample("z", dist.Categorical(shares))
        numpyro.sample("y", dist.Bernoulli(rates[z]), obs=y)


def count(z, y):
    return np.bincount(z, minlength=K), np.bincount(z, y, minlength=K)


def log_joint(z, y):
    sizes, heads = count(z, y)
    return (gammaln(ALPHA + sizes) + betaln(A + heads, B + sizes - heads)).sum()


def predictive(sizes, heads, outcome):
    chance = (heads + A) / (sizes + A + B)
    return (sizes + ALPHA) * (chance if outcome else 1 - chance)


def conditional(z, i, y):
    weights = predictive(*count(np.delete(z, i), np.delete(y, i)), y[i])
    return weights / weights.sum()


def gibbs(error, values, rng, y):
    z = values["z"]
    sizes, heads = count(z, y)
    order = {
        "items visited in the order of their classes": np.argsort(z, kind="stable"),
        "last item never visited": range(len(y) - 1),
    }.get(error, range(len(y)))
    shared = rng.random() if error == "one uniform draw for the whole sweep" else None
    for i in order:
        old = z[i]
        sizes[old] -= 1
        heads[old] -= y[i]
        cumulative = np.cumsum(predictive(sizes, heads, y[i]))
        total = 1 if error == "uniform draw not scaled by the total" else cumulative[-1]
        u = rng.random() if shared is None else shared
        z[i] = min(np.searchsorted(cumulative, u * total), K - 1)
        home = old if error == "counts given back to the old class" else z[i]
        sizes[home] += 1
        heads[home] += y[i]


def simultaneous(values, rng, y):
    values["z"] = [rng.choice(K, p=conditional(values["z"], i, y)) for i in range(len(y))]


def fresh_draw_for_each_class(values, rng, y):
    i = rng.integers(len(y))
    cumulative = np.cumsum(conditional(values["z"], i, y))
    values["z"][i] = next((k for k in range(K) if rng.random() < cumulative[k]), K - 1)


def metropolis(error, values, rng, y):
    z, odds = values["z"], np.array([0.5, 0.3, 0.2])
    if error == "item picked from the largest class":
        i = rng.choice(np.flatnonzero(z == np.bincount(z).argmax()))
    else:
        i = rng.integers(len(y))
    while True:
        proposal = z.copy()
        proposal[i] = rng.choice(K, p=odds)
        hastings = np.log(odds[z[i]] / odds[proposal[i]])
        sign = {"no Hastings ratio": 0, "Hastings ratio upside down": -1}.get(error, 1)
        log_ratio = log_joint(proposal, y) - log_joint(z, y) + sign * hastings
        u = rng.random()
        if (u if error == "uniform draw compared with a log" else np.log(u)) < log_ratio:
            z[:] = proposal
            return
        if error != "proposals repeated until one is accepted":
            return


def walk(error, values, rng, y):
    z, i = values["z"], rng.integers(len(y))
    proposal = z.copy()
    proposal[i] += rng.choice([-1, 1])
    if error == "random walk reflected at the ends":
        proposal[i] = abs(proposal[i]) if proposal[i] < K else K - 2
    if 0 <= proposal[i] < K and rng.random() < np.exp(log_joint(proposal, y) - log_joint(z, y)):
        z[:] = proposal


class Remembering:
    """Metropolis, with the log joint of the present values kept from call to call."""

    def __init__(self, error):
        self.error, self.present = error, None

    def __call__(self, values, rng, y):
        if self.present is None:
            self.present = log_joint(values["z"], y)
        proposal = values["z"].copy()
        proposal[rng.integers(len(y))] = rng.integers(K)
        proposed = log_joint(proposal, y)
        accepted = np.log(rng.random()) < proposed - self.present
        if accepted:
            values["z"][:] = proposal
        if accepted or self.error == "log joint of a rejected proposal kept":
            self.present = proposed


def _versions(make, errors):
    return {error: (model, make(error), CASES) for error in errors}


def _from(example, name):
    return example.model, getattr(example, name), example.cases


_GIBBS = [
    "items visited in the order of their classes",
    "last item never visited",
    "one uniform draw for the whole sweep",
    "uniform draw not scaled by the total",
    "counts given back to the old class",
]
_METROPOLIS = [
    "no Hastings ratio",
    "Hastings ratio upside down",
    "uniform draw compared with a log",
    "item picked from the largest class",
    "proposals repeated until one is accepted",
]

# Each name has the arguments of `check_step`.
PLANTED = {
    **_versions(partial(partial, gibbs), _GIBBS),
    **_versions(partial(partial, metropolis), _METROPOLIS),
    **_versions(partial(partial, walk), ["random walk reflected at the ends"]),
    **_versions(Remembering, ["log joint of a rejected proposal kept"]),
    "all items drawn at once from old counts": (model, simultaneous, CASES),
    "a fresh uniform draw for each class": (model, fresh_draw_for_each_class, CASES),
    "alpha for every empty table": _from(neal_algorithm_3, "wrong_step"),
    "a merge without the reverse split's probability": _from(split_merge, "wrong_step"),
}
RIGHT = {
    **_versions(partial(partial, gibbs), ["Gibbs sweep with running counts"]),
    **_versions(partial(partial, metropolis), ["Metropolis-Hastings"]),
    **_versions(partial(partial, walk), ["random walk"]),
    **_versions(Remembering, ["Metropolis with a kept log joint"]),
    "Neal's Algorithm 3": _from(neal_algorithm_3, "step"),
    "split-merge": _from(split_merge, "step"),
}
