"""Derivations in each conjugate family, with a switch for each error."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample
from scipy import stats
from scipy.special import betaln, gammaln

from sttm.validation import check_conditionals

K, ALPHA, A, B, KAPPA = 3, 0.75, 2.5, 1.5, 0.25
MEAN, NU, PSI = np.array([0.5, -1.0]), 4.5, np.array([[2.0, 0.5], [0.5, 1.25]])
NOISE, SPREAD, STOPS = 0.8, 1.7, 3.5


def classes(size):
    weights = sample("weights", dist.Dirichlet(jnp.full(K, ALPHA)))
    with plate("item", size):
        return sample("z", dist.Categorical(weights))


def mixing(name, predict):
    """A mixture's conditional, from the log density of an item given its class's other items."""

    def conditional(error, values, i, *data):
        others = [(values["z"] == k) & (np.arange(len(data[0])) != i) for k in range(K)]
        own = [x[i] for x in data]
        return {
            "weights": np.log(np.sum(others, axis=1) + ALPHA),
            name: [predict(error, *own, *(x[rows] for x in data)) for rows in others],
        }

    return conditional


def poisson_model(y, exposure):
    rate = sample("rate", dist.Gamma(A, B).expand([K]))
    sample("y", dist.Poisson(exposure * rate[classes(len(y))]), obs=y)


def poisson(error, y, exposure, ys, exposures):
    shape = A + ys.sum()
    rate = 1 / B if error == "Gamma's rate taken for its scale" else B
    rate += len(ys) if error == "items counted for their exposures" else exposures.sum()
    if error == "Poisson at the posterior mean":
        return stats.poisson.logpmf(y, exposure * shape / rate)
    return (
        gammaln(shape + y)
        - gammaln(shape)
        + shape * np.log(rate)
        - (shape + y) * np.log(rate + exposure)
    )


def exponential_model(y):
    rate = sample("rate", dist.Gamma(A, B).expand([K]))
    sample("y", dist.Exponential(rate[classes(len(y))]), obs=y)


def exponential(error, y, ys):
    n, total = (
        (ys.sum(), len(ys))
        if error == "Poisson's update for an Exponential"
        else (len(ys), ys.sum())
    )
    return stats.lomax.logpdf(y, A + n, scale=B + total)


def normal_model(y):
    mu = sample("mu", dist.Normal(MEAN[0], SPREAD).expand([K]))
    sample("y", dist.Normal(mu[classes(len(y))], NOISE), obs=y)


def normal(error, y, ys):
    noise = NOISE if error == "standard deviation for variance" else NOISE**2
    variance = 1 / (1 / SPREAD**2 + len(ys) / noise)
    mean = variance * (ys.sum() / noise + (error != "prior mean left out") * MEAN[0] / SPREAD**2)
    variance *= error != "mean's uncertainty left out"
    return stats.norm.logpdf(y, mean, np.sqrt(noise + variance))


def precision_model(y):
    precision = sample("precision", dist.Gamma(A, B).expand([K]))
    mu, z = sample("mu", dist.Normal(MEAN[0], (KAPPA * precision) ** -0.5)), classes(len(y))
    sample("y", dist.Normal(mu[z], precision[z] ** -0.5), obs=y)


def student(error, y, ys):
    kappa, shape = KAPPA + len(ys), A + len(ys) / (1 if error == "n for n / 2 in the shape" else 2)
    mean = (KAPPA * MEAN[0] + ys.sum()) / kappa
    rate = B + (ys @ ys + KAPPA * MEAN[0] ** 2 - kappa * mean**2) / 2
    scale = np.sqrt(rate * (kappa + 1) / (shape * kappa))
    if error == "Normal for Student's t":
        return stats.norm.logpdf(y, mean, scale)
    return stats.t.logpdf(y, 2 * shape, mean, scale)


def wishart_model(x):
    with plate("class", K):
        sigma = sample("sigma", dist.InverseWishart(NU, PSI))
        mu = sample("mu", dist.MultivariateNormal(MEAN, sigma / KAPPA))
    z = classes(len(x))
    sample("x", dist.MultivariateNormal(mu[z], sigma[z]), obs=x)


def multivariate_student(error, x, xs):
    kappa, degrees = KAPPA + len(xs), NU + len(xs)
    degrees -= (len(x) - 1) * (error != "dimension left out of the degrees of freedom")
    mean = (KAPPA * MEAN + xs.sum(0)) / kappa
    psi = np.linalg.inv(PSI) if error == "scale matrix inverted" else PSI
    psi = psi + xs.T @ xs + KAPPA * np.outer(MEAN, MEAN) - kappa * np.outer(mean, mean)
    return stats.multivariate_t.logpdf(x, mean, psi * (kappa + 1) / (kappa * degrees), degrees)


def waiting_model(y):
    p = sample("p", dist.Beta(A, B).expand([K]))
    sample("y", dist.NegativeBinomialProbs(STOPS, p[classes(len(y))]), obs=y)


def waiting(error, y, ys):
    a, b = (B, A) if error == "successes and failures swapped" else (A, B)
    a, b = a + ys.sum(), b + len(ys) * (1 if error == "one stop for each draw" else STOPS)
    return betaln(a + y, b + STOPS) - betaln(a, b)


def stick_model(size):
    v = sample("v", dist.Beta(1.0, B).expand([K - 1]))
    weights = jnp.append(v, 1) * jnp.append(1, jnp.cumprod(1 - v))
    sample("z", dist.Categorical(weights).expand([size]))


def stick(error, values, i, size):
    n = np.bincount(np.delete(values["z"], i), minlength=K)
    later = n.sum() - n if error == "all other sticks for the later ones" else n.sum() - n.cumsum()
    stop = (1 + n) / (1 + B + n + later)
    if error != "last stick broken too":
        stop[-1] = 1
    return {"v": np.log(stop * np.append(1, np.cumprod(1 - stop[:-1])))}


def labeled_model(allowed, documents):
    theta = sample("theta", dist.Dirichlet(ALPHA * allowed))
    sample("z", dist.Categorical(theta[documents]))


def labeled(error, values, i, allowed, documents):
    n = np.bincount(np.delete(values["z"], i), np.delete(documents == documents[i], i), K)
    return {"theta": np.log(n + ALPHA * (error == "labels ignored" or allowed[documents[i]]))}


COUNTS, REALS = np.array([4, 0, 1]), np.array([0.3, 2.2, 1.4])
# A model, its conditional, a case, the factor to blame, and the errors.
DERIVATIONS = {
    "Gamma-Poisson": (
        *(poisson_model, mixing("rate", poisson), (COUNTS, np.array([2.0, 0.5, 1.25])), "rate"),
        [
            "Gamma's rate taken for its scale",
            "items counted for their exposures",
            "Poisson at the posterior mean",
        ],
    ),
    "Gamma-Exponential": (
        *(exponential_model, mixing("rate", exponential), (REALS,), "rate"),
        ["Poisson's update for an Exponential"],
    ),
    "Normal-Normal": (
        *(normal_model, mixing("mu", normal), (REALS,), "mu"),
        ["standard deviation for variance", "prior mean left out", "mean's uncertainty left out"],
    ),
    "Normal-Gamma": (
        *(precision_model, mixing("precision, mu", student), (REALS,), "precision, mu"),
        ["n for n / 2 in the shape", "Normal for Student's t"],
    ),
    "Normal-Inverse-Wishart": (
        *(
            wishart_model,
            mixing("sigma, mu", multivariate_student),
            (np.c_[REALS, COUNTS],),
            "sigma, mu",
        ),
        ["dimension left out of the degrees of freedom", "scale matrix inverted"],
    ),
    "Beta-negative binomial": (
        *(waiting_model, mixing("p", waiting), (COUNTS,), "p"),
        ["successes and failures swapped", "one stop for each draw"],
    ),
    "stick-breaking": (
        *(stick_model, stick, (3,), "v"),
        ["all other sticks for the later ones", "last stick broken too"],
    ),
    "Labeled LDA": (
        *(labeled_model, labeled, (np.array([[1, 0, 1], [1, 1, 0]]), np.array([0, 0, 1])), "theta"),
        ["labels ignored"],
    ),
}


def check(family, error=None):
    model, conditional, case, *_ = DERIVATIONS[family]
    conditionals = {"z": partial(conditional, error)}
    return check_conditionals(model, conditionals, [case], log_weights=True, shrink=None)


RIGHT = {family: partial(check, family) for family in DERIVATIONS}
PLANTED = {
    f"{family}: {error}": partial(check, family, error)
    for family, (*_, errors) in DERIVATIONS.items()
    for error in errors
}
