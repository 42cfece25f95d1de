"""Gamma and InverseGamma sites: rates, precisions and variances.

Each element is a cell, and τ is its value, or one over its value for an InverseGamma. A draw's
density must be w^power exp(-exposure w), with a weight w = c τ. At the plain point all τ are equal,
which gives c. If τ ~ Gamma(a, b), and A and B are the sums of power and c exposure, the integral is

    Γ(a + A) / Γ(a) × b^a / (b + B)^(a + A).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import gammaln

from ..dependence import SMOOTH
from ..sites import Reading, Site, is_count
from .counts import log_rising
from .family import FAR, Batch, Family, nearest, spans

# From a distribution and a value: weight, power, exposure, the log of the rest, and validity.
_LIKELIHOODS: dict[type, Callable[[Any, Any], tuple[Any, ...]]] = {
    dist.Poisson: lambda d, y: (d.rate, y, 1, -gammaln(y + 1), is_count(y)),
    dist.Exponential: lambda d, y: (d.rate, 1, y, 0, y >= 0),
    dist.Gamma: lambda d, y: (d.rate, d.concentration, y, _gamma(d, y), y > 0),
    dist.InverseGamma: lambda d, y: (
        (d.rate, d.concentration, 1 / y, _gamma(d, 1 / y) - 2 * jnp.log(y), y > 0)
    ),
    dist.Laplace: lambda d, y: (1 / d.scale, 1, abs(y - d.loc), -np.log(2), True),
    dist.HalfNormal: lambda d, y: (d.scale**-2.0, 0.5, y**2 / 2, np.log(2 / np.pi) / 2, y >= 0),
    dist.Pareto: lambda d, y: (d.alpha, 1, jnp.log(y / d.scale), -jnp.log(y), y >= d.scale),
    dist.Weibull: lambda d, y: (
        *(jnp.asarray(d.scale, float) ** -d.concentration, 1, y**d.concentration),
        *(jnp.log(d.concentration * y ** (d.concentration - 1)), y > 0),
    ),
}


def _gamma(d: Any, y: Any) -> Any:
    return (d.concentration - 1) * jnp.log(y) - gammaln(jnp.asarray(d.concentration, float))


class Exposures(NamedTuple):
    """Terms τ^power exp(-exposure τ). `size` is the exposure before anything cancelled in it."""

    cells: Any
    power: Any
    exposure: Any
    size: Any


class Gamma(Family):
    KINDS = dict.fromkeys((dist.Gamma, dist.Exponential, dist.Chi2), "gamma")
    KINDS |= {dist.InverseGamma: "inverse gamma"}
    ALLOWED = {"weight": SMOOTH, "spread": SMOOTH}
    SERVES = (
        "A Gamma site may serve only as a rate or a precision, and an InverseGamma site as a "
        "variance or an Exponential's mean, each times a known number."
    )

    @staticmethod
    def read_prior(site: Site) -> Reading:
        """prior: a and b of each cell, NaN where it is masked."""
        shape = 1.0 if type(site.base) is dist.Exponential else site.base.concentration
        pair = [jnp.where(site.mask, x, jnp.nan) for x in (shape, site.base.rate)]
        return {"prior": jnp.stack([jnp.broadcast_to(x, site.shape).ravel() for x in pair])}

    @staticmethod
    def read_draws(site: Site) -> Reading | None:
        if type(site.base) not in _LIKELIHOODS:
            return None
        weight, power, exposure, rest, valid = _LIKELIHOODS[type(site.base)](site.base, site.value)
        terms = {"power": power, "exposure": exposure, "rest": rest}
        reading = {
            key: jnp.where(jnp.logical_and(site.mask, valid), x, 0) for key, x in terms.items()
        }
        reading["weight"] = jnp.where(site.mask, weight, 1)
        reading["outside"] = jnp.logical_and(site.mask, jnp.logical_not(valid))
        return {
            k: jnp.broadcast_to(x, site.shape).ravel().astype(float) for k, x in reading.items()
        }

    def choose_points(self, generator: np.random.Generator) -> None:
        # Cell 0, whose τ never changes, collects the draws that use no parameter.
        self._spans = spans({name: site.size for name, site in self.parameters.items()}, start=1)
        ratios = [np.ones(1)]
        for name, site in self.parameters.items():
            plain, random = np.full(site.shape, 1 / FAR), FAR * generator.uniform(1, 4, site.shape)
            power = 1 if site.kind == "gamma" else -1
            self.plain[name], self.random[name] = plain**power, random**power
            ratios.append(np.ravel(random / plain))
        self._ratios = np.concatenate(ratios)

    def identify(self, ratios: Any, tolerance: Any = 1e-12) -> tuple[Any, Any]:
        """The cell whose τ grew by nearest each ratio between the points, and whether by that."""
        return nearest(self._ratios, ratios, tolerance)

    def integrate(self, batch: Batch) -> None:
        terms = [*batch.handed[Gamma], *(self._read(batch, n) for n in batch.sites_with("weight"))]
        if not self.parameters:
            return
        totals = np.zeros((3, batch.length, len(self._ratios)))
        for cells, *amounts in terms:
            totals += [batch.tally(cells, amount, len(self._ratios)) for amount in amounts]
        for name, span in self._spans.items():
            a, b = batch.plain[name]["prior"].swapaxes(0, 1)
            power, exposure, size = totals[:, :, span]
            used = (power != 0) | (exposure != 0)
            proper = (a > 0) & (b > 0) & (a + b < np.inf)
            reason = "has an element in use that is masked, or whose prior is not positive."
            batch.refuse_if(used & ~proper, name, reason)
            a, b = np.where(used, a, 1), np.where(used, b, 1)
            logs = log_rising(a, power) - a * np.log1p(exposure / b) - power * np.log(b + exposure)
            largest = (
                np.abs(np.log(a + power)) + np.abs(np.log(b + exposure)) + size / (b + exposure)
            )
            batch.add(name, logs, (a + power) * largest * used)

    def _read(self, batch: Batch, name: str) -> Exposures:
        plain, weight = batch.plain[name], batch.random[name]["weight"]
        c, power, exposure = plain["weight"], plain["power"], plain["exposure"]
        if (name, "outside") not in batch.varying:  # Else it only rules out some latent values.
            batch.refuse_if(plain["outside"], name, "has a value outside its support.")
        proper = np.isfinite(c + power + exposure + plain["rest"]) & (c >= 0) & (power >= 0)
        batch.refuse_if(~proper, name, "has a value or an argument that is negative or not finite.")
        with np.errstate(all="ignore"):
            cells, found = self.identify(np.where(weight == c, 1, weight / c))
            c = np.where(cells > 0, c * FAR, c)
            logs = plain["rest"] + np.where(power == 0, 0, power * np.log(c))
        logs = np.where(plain["outside"], -np.inf, logs)
        batch.refuse_if(
            ~found,
            name,
            "has a rate that is not a known multiple of one Gamma variable, or of one over an "
            "InverseGamma variable. A sum, a product or a power of parameters breaks conjugacy, "
            f"and so does an added constant.{batch.through(name)}",
        )
        batch.add(name, logs - (cells == 0) * c * exposure, np.abs(plain["rest"]))
        return Exposures(cells, power, c * exposure, 0.0)
