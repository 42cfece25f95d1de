"""What the checker reads from one site of a NumPyro trace."""

from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import gammaln, logsumexp

from sttm.model.errors import InputError

from .numpyro_internals import is_in_scan, mask_of

# People write -1e10 or -1e30 for log 0, in the sites that take logs. Any other density is real.
LARGEST_LOG = 1e8
_GIVEN_AS_LOGS = dist.Unit, dist.BernoulliLogits, dist.BinomialLogits


class UnsupportedModelError(InputError):
    """The model is outside the class whose parameters can be integrated out exactly."""

    def __init__(self, site: str, reason: str) -> None:
        super().__init__(f"Cannot integrate out this model exactly: site {site!r} {reason}")
        self.site, self.reason = site, reason


class Unknown(NamedTuple):
    """A site with no observed value: a table of probabilities, or discrete latent variables."""

    shape: tuple[int, ...]
    kind: str  # "dirichlet", "beta" or "discrete"
    width: int  # outcomes in each row of the table, or values of each variable
    masked: bool

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def table_shape(self) -> tuple[int, ...]:
        """A Beta site is a table with the columns 1 - p and p."""
        return (*self.shape, 2) if self.kind == "beta" else self.shape


def describe_unknown(site: dict[str, Any]) -> Unknown:
    """Classify an unobserved site, or refuse it."""
    base, mask = _unwrap(site["fn"])
    shape = tuple(site["kwargs"].get("sample_shape", ())) + tuple(site["fn"].shape())
    masked = mask is not True
    if type(base) is dist.Dirichlet:
        return Unknown(shape, "dirichlet", shape[-1], masked)
    if type(base) is dist.Beta:
        return Unknown(shape, "beta", 2, masked)
    support, family = base.support, type(base).__name__
    if not support.is_discrete:
        raise UnsupportedModelError(
            site["name"],
            f"is a continuous latent variable ({family}), and only Dirichlet and Beta sites can "
            "be integrated out. Fix it at a number.",
        )
    if isinstance(support, type(dist.constraints.boolean)):
        return Unknown(shape, "discrete", 2, masked)
    low, high = (getattr(support, bound, None) for bound in ("lower_bound", "upper_bound"))
    if low is None or high is None or jnp.ndim(low) or jnp.ndim(high) or int(low) != 0:
        raise UnsupportedModelError(
            site["name"],
            f"is a latent {family}, whose values are not 0, 1, ..., n for one fixed n. "
            "Write it as a Categorical.",
        )
    return Unknown(shape, "discrete", int(high) + 1, masked)


def read_site(site: dict[str, Any], unknown: Unknown | None, given: Any) -> dict[str, Any]:
    """The arrays that the joint needs from a site. Which of these are there depends on the site:

    prior: the concentration of each cell of a parameter, NaN where it is masked.
    active: whether each latent variable is unmasked.
    probs or logits, total, times: for each draw, the weight of its outcome, the sum of the weights
        of all its outcomes, and how often it counts. With logits, the first two are logs.
    log_fixed: a log density that must not involve the parameters.
    reordered: whether a scan left the site with another value than the one it was `given`.
    """
    name, value = site["name"], jnp.asarray(site["value"])
    if site["scale"] is not None:
        raise UnsupportedModelError(
            name, "is scaled or subsampled, so its density is not that of a draw from the model."
        )
    base, mask = _unwrap(site["fn"])
    checks = {}
    if is_in_scan(site):
        _require_stackable(site, base)
        if unknown:
            checks["reordered"] = (value != given).any()
    if unknown and unknown.kind != "discrete":
        if unknown.kind == "beta":
            pair = jnp.broadcast_arrays(base.concentration0, base.concentration1)
            prior = jnp.stack(pair, axis=-1)
        else:
            prior = base.concentration
        prior = jnp.where(jnp.expand_dims(mask, -1), prior, jnp.nan) if unknown.masked else prior
        return checks | {"prior": jnp.broadcast_to(prior, unknown.table_shape).astype(float)}

    if unknown:
        describe_unknown(site)  # Fails now if its range depends on another site's value.
    reading = _read_draws(base, value, mask, site["fn"].shape())
    if reading is None:
        log = jnp.sum(site["fn"].log_prob(value)).astype(float)
        is_zero = isinstance(base, _GIVEN_AS_LOGS) & (log <= -LARGEST_LOG)
        reading = {"log_fixed": jnp.where(is_zero, -jnp.inf, log)}
    if unknown and unknown.masked:
        reading["active"] = jnp.broadcast_to(mask, unknown.shape).ravel()
    return checks | reading


def _require_stackable(site: dict[str, Any], base: Any) -> None:
    """Refuse the sites whose distributions NumPyro's scan does not stack faithfully."""
    if jnp.ndim(site["value"]) > len(site["fn"].shape()):
        raise UnsupportedModelError(
            site["name"],
            "is in a scan, and its value has more axes than its distribution, so NumPyro would "
            "pair values with the wrong steps. Give the distribution those axes, with a plate or "
            "`.expand`.",
        )
    multinomial = isinstance(base, dist.MultinomialProbs | dist.MultinomialLogits)
    if multinomial and isinstance(base.total_count, jax.core.Tracer):
        raise UnsupportedModelError(
            site["name"],
            "is a Multinomial in a scan, from which NumPyro cannot return a computed total_count. "
            "Give it a Python number, or return the states from the scan and observe after it.",
        )


def _unwrap(fn: Any) -> tuple[Any, Any]:
    """The distribution under plates, masks and `to_event`, and its mask."""
    mask: Any = True
    while True:
        if type(fn) is dist.MaskedDistribution:
            mask = mask_of(fn) if mask is True else jnp.logical_and(mask, mask_of(fn))
        elif type(fn) is dist.Independent:
            if mask is not True:
                mask = jnp.reshape(mask, jnp.shape(mask) + (1,) * fn.reinterpreted_batch_ndims)
        elif type(fn) is not dist.ExpandedDistribution:
            return fn, mask
        fn = fn.base_dist


def _read_draws(base: Any, value: Any, mask: Any, shape: tuple[int, ...]) -> dict[str, Any] | None:
    # Exact types only: a subclass may have any density.
    family = type(base)
    shape = jnp.broadcast_shapes(shape, value.shape)
    value = value.astype(float)  # A narrow integer type would wrap the bounds that it meets.
    key = "logits" if family in (dist.CategoricalLogits, dist.MultinomialLogits) else "probs"
    reading, times = {}, jnp.asarray(mask, int)
    if "table_and_row" in vars(family) and base.table_and_row()[0].ndim == 2:
        table, row = base.table_and_row()  # It declares itself to be Categorical(table[row]).
        chosen, total = table[row, value.astype(int)], table.sum(-1)[row]
        valid = _is_count(value, table.shape[-1] - 1)
    elif family in (dist.CategoricalProbs, dist.CategoricalLogits):
        rows = getattr(base, key)
        index = jnp.broadcast_to(value.astype(int), shape)[..., None]
        chosen = jnp.take_along_axis(jnp.broadcast_to(rows, (*shape, rows.shape[-1])), index, -1)
        chosen, total = chosen[..., 0], _total(rows, key)
        valid = _is_count(value, rows.shape[-1] - 1)
    elif family is dist.BernoulliProbs:
        chosen = jnp.where(value == 1, base.probs, 1 - jnp.asarray(base.probs, float))
        total, valid = jnp.ones(()), _is_count(value, 1)
    elif family in (dist.BinomialProbs, dist.MultinomialProbs, dist.MultinomialLogits):
        chosen = jnp.asarray(getattr(base, key), float)
        impossible = jnp.zeros((), bool)
        if family is dist.BinomialProbs:
            if isinstance(base.total_count, jax.core.Tracer):
                # Too small a total rules out the latent values behind it. The data are not bad.
                impossible = (value > base.total_count) & _is_count(value, jnp.inf)
                value = jnp.where(impossible, base.total_count, value)
            chosen = jnp.stack([1 - chosen, chosen], axis=-1)
            value = jnp.stack(jnp.broadcast_arrays(base.total_count - value, value), axis=-1)
            shape = (*shape, 2)
        orders = gammaln(value.sum(-1) + 1) - gammaln(value + 1).sum(-1)
        orders, times = jnp.where(impossible, -jnp.inf, orders), jnp.where(impossible, 0, times)
        reading["log_fixed"] = jnp.broadcast_to(jnp.where(mask, orders, 0), shape[:-1]).sum()
        valid = (_is_count(value, jnp.inf).all(-1) & (value.sum(-1) == base.total_count))[..., None]
        total = _total(chosen, key)[..., None]
        times = times[..., None] * jnp.where(valid, value, 1).astype(int)
    else:
        return None
    draws = {key: jnp.where(valid, chosen, jnp.nan).astype(float), "total": total, "times": times}
    return reading | {name: jnp.broadcast_to(x, shape).ravel() for name, x in draws.items()}


def _total(rows: Any, key: str) -> Any:
    rows = jnp.asarray(rows, float)
    return logsumexp(rows, axis=-1) if key == "logits" else rows.sum(-1)


def _is_count(value: Any, most: float) -> Any:
    return (value >= 0) & (value <= most) & (value == value.astype(int))
