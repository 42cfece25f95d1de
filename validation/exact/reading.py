"""Classify each site of a trace, and read from it the arrays that the joint needs."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from sttm.model.errors import UnsupportedModelError

from .families import FAMILIES, FAMILY_OF
from .families.categorical import is_always_read
from .numpyro_internals import is_in_scan
from .sites import LARGEST_LOG, Reading, Site, Unknown

_GIVEN_AS_LOGS = dist.Unit, dist.BernoulliLogits, dist.BinomialLogits

# Readings that refuse the model if they are true at any configuration.
REFUSALS = {
    "out of range": "is a DiscreteUniform whose range widens as another latent site rises. Give it "
    "its widest range, and rule values out with numpyro.factor.",
    "not on (0, 1)": "is a continuous latent variable (Uniform) whose bounds are not 0 and 1. Draw "
    "it from Uniform(0, 1), or fix it at a number.",
}


def describe_unknown(message: dict[str, Any]) -> Unknown:
    """Classify an unobserved site, or refuse it."""
    base, mask, shape, _ = Site.unwrap(message)
    masked, name = mask is not True, type(base).__name__
    for family in FAMILIES:
        if kind := family.kind_of(base):
            return Unknown(shape, kind, family.width_of(base), masked)
    support = base.support
    if not support.is_discrete:
        raise UnsupportedModelError(
            message["name"],
            f"is a continuous latent variable ({name}) with no conjugate family. The families are "
            f"{', '.join(family.__name__ for family in FAMILIES)} and their relatives. "
            "Fix it at a number, or give it a conditional of its own.",
        )
    if isinstance(support, type(dist.constraints.boolean)):
        return Unknown(shape, "discrete", 2, masked)
    if type(base) is dist.DiscreteUniform:
        least, most = int(np.asarray(base.low).min()), int(np.asarray(base.high).max())
        return Unknown(shape, "discrete", max(most - least, 0) + 1, masked, least)
    low, high = (getattr(support, bound, None) for bound in ("lower_bound", "upper_bound"))
    if low is None or high is None or jnp.ndim(low) or jnp.ndim(high) or int(low) != 0:
        raise UnsupportedModelError(
            message["name"],
            f"is a latent {name}, whose values are not 0, 1, ..., n for one fixed n. "
            "Write it as a Categorical.",
        )
    return Unknown(shape, "discrete", int(high) + 1, masked)


def read_site(message: dict[str, Any], unknown: Unknown | None, free: bool) -> Reading:
    """What the site's family reads from it, and any of these:

    log_fixed: a log density that must not involve the parameters.
    active: whether each latent variable is unmasked.
    The keys of `REFUSALS`.

    `free` says that the site uses no parameter.
    """
    if message["scale"] is not None:
        raise UnsupportedModelError(
            message["name"],
            "is scaled or subsampled, so its density is not that of a draw from the model.",
        )
    site = Site.unwrap(message)
    reading: Reading = {}
    if is_in_scan(message):
        _require_stackable(message, site.base)
    if unknown and unknown.kind != "discrete":
        return reading | FAMILY_OF[unknown.kind].read_prior(site)

    if unknown and unknown.masked:
        reading["active"] = jnp.broadcast_to(site.mask, unknown.shape).ravel()
    if type(site.base) is dist.DiscreteUniform:
        return reading | _read_discrete_uniform(site, unknown)
    if unknown:
        describe_unknown(message | {"value": None})  # Fails if its range depends on another site.
    for family in () if free else FAMILIES:
        if draws := family.read_draws(site._replace(value=site.value.astype(float))):
            return reading | draws
    log = jnp.sum(message["fn"].log_prob(site.value)).astype(float)
    is_zero = isinstance(site.base, _GIVEN_AS_LOGS) & (log <= -LARGEST_LOG)
    return reading | {"log_fixed": jnp.where(is_zero, -jnp.inf, log)}


def may_be_free(message: dict[str, Any]) -> bool:
    """Whether NumPyro's own density should be used for this site if no parameter reaches it."""
    return not is_always_read(Site.unwrap(message).base)


def _read_discrete_uniform(site: Site, unknown: Unknown | None) -> Reading:
    low, high, value = site.base.low, site.base.high, site.value
    inside = (low <= value) & (value <= high) & (value == value.astype(int))
    logs = jnp.where(inside, -jnp.log(jnp.asarray(high + 1 - low, float)), -jnp.inf)
    reading = {"log_fixed": jnp.broadcast_to(jnp.where(site.mask, logs, 0), site.shape).sum()}
    if unknown:
        beyond = (low < unknown.low) | (high >= unknown.low + unknown.width)
        reading["out of range"] = jnp.any(beyond)
    return reading


def _require_stackable(message: dict[str, Any], base: Any) -> None:
    """Refuse the sites whose distributions NumPyro's scan does not stack faithfully."""
    if jnp.ndim(message["value"]) > len(message["fn"].shape()):
        raise UnsupportedModelError(
            message["name"],
            "is in a scan, and its value has more axes than its distribution, so NumPyro would "
            "pair values with the wrong steps. Give the distribution those axes, with a plate or "
            "`.expand`.",
        )
    multinomial = isinstance(base, dist.MultinomialProbs | dist.MultinomialLogits)
    if multinomial and isinstance(base.total_count, jax.core.Tracer):
        raise UnsupportedModelError(
            message["name"],
            "is a Multinomial in a scan, from which NumPyro cannot return a computed total_count. "
            "Give it a Python number, or return the states from the scan and observe after it.",
        )
