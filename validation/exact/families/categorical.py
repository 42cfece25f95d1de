"""The likelihoods of the Dirichlet family, each read as counts of outcomes.

probs or logits: the weight of each draw's outcome, NaN if that is outside the support.
total: the sum of the weights of all its outcomes. With logits, both are logs.
times: how often the draw counts.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import gammaln, logsumexp

from ..sites import Reading, Site, is_count

_SINGLE = dist.CategoricalProbs, dist.CategoricalLogits
_REPEATED = dist.BinomialProbs, dist.MultinomialProbs, dist.MultinomialLogits
_BY_RATE = dist.GammaPoisson, dist.NegativeBinomial2, dist.NegativeBinomialLogits
_WAITING = dist.GeometricProbs, dist.NegativeBinomialProbs, *_BY_RATE


def is_always_read(base: Any) -> bool:
    """These are read even where they use no parameter, to keep their probabilities as fractions."""
    family = type(base)
    return family in (*_SINGLE, *_REPEATED, dist.BernoulliProbs) or "table_and_row" in vars(family)


def read_outcomes(site: Site) -> Reading | None:
    base, mask, shape, value = site
    family = type(base)
    key = "logits" if family in (dist.CategoricalLogits, dist.MultinomialLogits) else "probs"
    reading, times, total = {}, jnp.asarray(mask, int), jnp.ones(())
    if "table_and_row" in vars(family) and base.table_and_row()[0].ndim == 2:
        table, row = base.table_and_row()  # It declares itself to be Categorical(table[row]).
        chosen, total = table[row, value.astype(int)], table.sum(-1)[row]
        valid = is_count(value, table.shape[-1] - 1)
    elif family in _SINGLE:
        rows = getattr(base, key)
        index = jnp.broadcast_to(value.astype(int), shape)[..., None]
        chosen = jnp.take_along_axis(jnp.broadcast_to(rows, (*shape, rows.shape[-1])), index, -1)
        chosen, total = chosen[..., 0], _total(rows, key)
        valid = is_count(value, rows.shape[-1] - 1)
    elif family is dist.BernoulliProbs:
        chosen = jnp.where(value == 1, base.probs, 1 - jnp.asarray(base.probs, float))
        valid = is_count(value, 1)
    elif family in _REPEATED or family in _WAITING:
        read = _read_repeated if family in _REPEATED else _read_waiting
        chosen, counts, orders, valid = read(base, value, key)
        shape = shape if base.event_shape else (*shape, 2)
        reading["log_fixed"] = jnp.broadcast_to(jnp.where(mask, orders, 0), shape[:-1]).sum()
        total, valid = _total(chosen, key)[..., None], valid[..., None]
        times = jnp.where(jnp.isneginf(orders) & valid[..., 0], 0, times)
        times = times[..., None] * jnp.where(valid, counts, 1)
    else:
        return None
    draws = {key: jnp.where(valid, chosen, jnp.nan).astype(float), "total": total, "times": times}
    return reading | {name: jnp.broadcast_to(x, shape).ravel() for name, x in draws.items()}


def _read_repeated(base: Any, value: Any, key: str) -> tuple[Any, Any, Any, Any]:
    """The weight and count of each outcome, the log number of orders, and whether all is valid."""
    weights, impossible = jnp.asarray(getattr(base, key), float), jnp.zeros((), bool)
    if type(base) is dist.BinomialProbs:
        if isinstance(base.total_count, jax.core.Tracer):
            # Too small a total rules out the latent values behind it. The data are not bad.
            impossible = (value > base.total_count) & is_count(value)
            value = jnp.where(impossible, base.total_count, value)
        weights, value = _pair(1 - weights, weights), _pair(base.total_count - value, value)
    orders = gammaln(value.sum(-1) + 1) - gammaln(value + 1).sum(-1)
    valid = is_count(value).all(-1) & (value.sum(-1) == base.total_count)
    return weights, value.astype(int), jnp.where(impossible, -jnp.inf, orders), valid


def _read_waiting(base: Any, value: Any, key: str) -> tuple[Any, Any, Any, Any]:
    """The same for `value` trials of one outcome, before the last of `stops` of the other."""
    if type(base) is dist.GeometricProbs:
        stop = jnp.asarray(base.probs, float)
        go, stops = 1 - stop, jnp.ones(())
    elif type(base) is dist.NegativeBinomialProbs:
        go = jnp.asarray(base.probs, float)
        stop, stops = 1 - go, jnp.asarray(base.total_count, float)
    else:
        go = 1 / (1 + jnp.asarray(base.rate, float))
        stop, stops = base.rate * go, jnp.asarray(base.concentration, float)
    valid = is_count(value) & (stops > 0)
    orders = gammaln(value + stops) - gammaln(stops) - gammaln(value + 1)
    return _pair(go, stop), _pair(value, stops), jnp.where(valid, orders, 0), valid


def _pair(first: Any, second: Any) -> Any:
    return jnp.stack(jnp.broadcast_arrays(first, second), axis=-1)


def _total(rows: Any, key: str) -> Any:
    rows = jnp.asarray(rows, float)
    return logsumexp(rows, axis=-1) if key == "logits" else rows.sum(-1)
