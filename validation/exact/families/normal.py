"""Normal sites that the means of Normal sites depend on affinely, as in a mixture or a regression.

Every Normal draw, a parameter's own among them, has a residual that is affine in the vector β of
all Normal parameters. Divided by the known parts of their scales, the residuals are A β + b, and

    ∫ exp(-τ |A β + b|² / 2) dβ = (2π / τ)^(p / 2) |AᵀA|^(-1/2) exp(-τ |e|² / 2),

where e is what least squares leaves of b. So an unknown precision τ, or an unknown covariance,
stays conjugate if it scales every draw that a given element of β reaches.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from ..dependence import AFFINE
from ..sites import Reading, Site
from .family import FAR, Batch, Family, spans
from .gamma import Exposures, Gamma
from .wishart import Scatter, Wishart

_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2
_IMPROPER = (
    "has a value or a mean that is not finite, or a scale that is not positive. For a spike at "
    "zero, keep the scale positive and multiply the variable by its indicator."
)
_NOT_IN_STEP = (
    "is a mean whose prior and whose draws do not all scale with the same unknown variance, so "
    "the two cannot both be integrated out. Write its prior as Normal(m, jnp.sqrt(variance / k)) "
    "or MultivariateNormal(m, covariance / k), or give one of the two a conditional of its own."
)


class _Rows(NamedTuple):
    """A site's n draws of length d, divided by the known parts of their scales."""

    design: Any  # (batch, n, d, p)
    offset: Any  # (batch, n, d)
    owner: Any  # (batch, n, d) the cell of its precision, minus that of its covariance, or 0
    turned: Any  # the design, times the random covariance where that is unknown


def _as_rows(array: Any) -> Any:
    length, n, d, *rest = array.shape
    return array.reshape(length, n * d, *rest)


class Normal(Family):
    KINDS = dict.fromkeys(
        (dist.Normal, dist.MultivariateNormal, dist.MatrixNormal, dist.GaussianRandomWalk), "normal"
    )
    ALLOWED = {"residual": {AFFINE}}
    SERVES = (
        "A Normal site may serve only in the mean of a Normal site, times known numbers or "
        "discrete latents. An unknown scale belongs in its prior."
    )

    @staticmethod
    def needs_slopes(key: str, form: str) -> bool:
        return True

    @staticmethod
    def read_prior(site: Site) -> Reading:
        """It is a draw like any other. A masked element is given a standard normal prior."""
        reading = Normal.read_draws(site) or {}
        shape, counted = reading["residual"].shape, reading["counted"][:, None]
        return reading | {
            "residual": jnp.where(counted, reading["residual"], site.value.reshape(shape)),
            "counted": jnp.ones(shape[0], bool),
            "masked": jnp.broadcast_to(~counted, shape).ravel(),
        }

    @staticmethod
    def read_draws(site: Site) -> Reading | None:
        """residual, spread, counted: each draw less its mean, its Cholesky factor, and its mask."""
        base, mask, shape, value = site
        family, reading = type(base), {}
        if family is dist.MultivariateNormal:
            residual, spread = value - base.loc, jnp.tril(base.scale_tril)
        elif family is dist.MatrixNormal:
            between = jnp.tril(base.scale_tril_row).astype(float)
            residual, mask = jnp.linalg.inv(between) @ (value - base.loc), jnp.expand_dims(mask, -1)
            spread = jnp.tril(base.scale_tril_column)[..., None, :, :]
            jacobian = jnp.where(mask, -shape[-1] * jnp.log(jnp.linalg.diagonal(between)), 0)
            reading["log_fixed"] = jnp.broadcast_to(jacobian, shape[:-1]).sum()
        elif family in (dist.Normal, dist.LogNormal, dist.GaussianRandomWalk):
            scale = jnp.asarray(base.scale)
            if family is dist.GaussianRandomWalk:
                residual = jnp.diff(value, prepend=0.0)
                scale, mask = scale[..., None], jnp.expand_dims(mask, -1)
            elif family is dist.LogNormal:
                residual, jacobian = jnp.log(value) - base.loc, jnp.where(mask, -jnp.log(value), 0)
                reading["log_fixed"] = jnp.broadcast_to(jacobian, shape).sum()
            else:
                residual = value - base.loc
            residual, spread, shape = residual[..., None], scale[..., None, None], (*shape, 1)
        else:
            return None
        d, mask = shape[-1], jnp.broadcast_to(mask, shape[:-1])
        return reading | {
            "residual": jnp.where(mask[..., None], residual, 0).reshape(-1, d).astype(float),
            "spread": jnp.where(mask[..., None, None], spread, jnp.eye(d)).reshape(-1, d, d),
            "counted": mask.ravel(),
        }

    def choose_points(self, generator: np.random.Generator) -> None:
        self._spans = spans({name: site.size for name, site in self.parameters.items()})
        for name, site in self.parameters.items():
            self.plain[name] = np.zeros(site.shape)
            self.random[name] = np.asarray(generator.uniform(-2, 2, site.shape))
        self._beta = np.concatenate([np.zeros(0), *(x.ravel() for x in self.random.values())])

    def integrate(self, batch: Batch) -> None:
        sites = {name: self._whiten(batch, name) for name in batch.sites_with("residual")}
        if not sites:
            return
        rows = spans({name: site.offset[0].size for name, site in sites.items()})
        design, offset, owner, turned = (
            np.concatenate([_as_rows(x) for x in parts], axis=1)
            for parts in zip(*sites.values(), strict=True)
        )
        left = self._integrate_means(batch, design, offset, owner, turned)
        for name, site in sites.items():
            e = left[:, rows[name]].reshape(site.offset.shape)
            counted = batch.plain[name]["counted"]
            known = site.owner == 0
            batch.add(name, -(known * e**2) / 2, known * site.offset**2 / 2)
            cells, matrices = np.maximum(site.owner, 0), np.maximum(-site.owner[..., 0], 0)
            batch.handed[Gamma].append(
                Exposures(cells, counted[..., None] / 2, e**2 / 2, site.offset**2 / 2)
            )
            if matrices.any():
                batch.handed[Wishart].append(Scatter(matrices, e.shape[-1], e, site.offset))

    def _integrate_means(
        self, batch: Batch, design: Any, offset: Any, owner: Any, turned: Any
    ) -> Any:
        """Add the determinants, take a degree of freedom for each element, and return e."""
        if not self._beta.size:
            return offset
        reached = design != 0
        owners = np.broadcast_to(owner[..., None], design.shape)
        lowest = owners.min(axis=1, where=reached, initial=np.iinfo(int).max)
        mixed = lowest != owners.max(axis=1, where=reached, initial=np.iinfo(int).min)
        q, r = np.linalg.qr(design)
        if (owner < 0).any():
            # Least squares must give the same fit whatever the covariance.
            missed = turned - q @ (q.mT @ turned)
            mixed |= np.abs(missed).max(axis=1) > 1e-10 * np.abs(turned).max(axis=1)
        logs = _LOG_ROOT_TWO_PI - np.log(np.abs(np.linalg.diagonal(r)))
        for name, span in self._spans.items():
            in_use = batch.plain[name]["masked"] & (reached[..., span].sum(axis=1) > 1)
            batch.refuse_if(in_use, name, "has an element in use that is masked, and has no prior.")
            batch.refuse_if(mixed[:, span], name, _NOT_IN_STEP)
            batch.add(name, logs[:, span])
        batch.handed[Gamma].append(Exposures(np.maximum(lowest, 0), -0.5, 0.0, 0.0))
        batch.handed[Wishart].append(Scatter(np.maximum(-lowest, 0), -1, None, None))
        return offset - (q @ (q.mT @ offset[..., None]))[..., 0]

    def _whiten(self, batch: Batch, name: str) -> _Rows:
        plain, random = batch.plain[name], batch.random[name]
        residual, spread, counted = plain["residual"], plain["spread"], plain["counted"]
        scales = np.linalg.diagonal(spread)
        proper = np.isfinite(residual).all() and np.isfinite(spread).all() and (scales > 0).all()
        batch.refuse_if(not proper, name, _IMPROPER)

        shape = (batch.length, *residual.shape[1:])
        design = np.zeros((*shape, len(self._beta)))
        for source, span in self._spans.items():
            design[..., span] = plain.get(f"slope of {source}", 0)
        error = np.abs(residual + design @ self._beta - random["residual"])
        reason = "has a mean whose gradient is not its slope, as with stop_gradient or custom_jvp."
        batch.refuse_if(~(error <= 1e-9 * (1 + abs(residual) + abs(design).sum(-1))), name, reason)

        inverse = 1 / spread if shape[-1] == 1 else np.tril(np.linalg.inv(spread))
        change = inverse @ random["spread"]
        conditioning = (np.abs(inverse) @ np.abs(spread)).max(axis=(-1, -2))
        owner = self._find_owners(batch, name, change, np.minimum(1e-12 * conditioning**2, 1e-7))
        stretch = np.where(owner == 0, 1, FAR**0.5)
        batch.add(name, np.log(stretch / scales) - counted[..., None] * _LOG_ROOT_TWO_PI)
        inverse = stretch[..., None] * inverse
        design, offset = inverse @ design, (inverse @ residual[..., None])[..., 0]
        turned = design
        if (owner < 0).any():
            turned = np.where(owner[..., None] < 0, FAR**2 * change @ change.mT @ design, design)
        return _Rows(design, np.broadcast_to(offset, shape), np.broadcast_to(owner, shape), turned)

    def _find_owners(self, batch: Batch, name: str, change: Any, tolerance: Any) -> Any:
        """Which parameter turned each scale at the plain point into that at the random one."""
        diagonal = np.linalg.diagonal(change)
        with np.errstate(all="ignore"):
            cells, found = batch.families[Gamma].identify(diagonal**-2.0, tolerance[..., None])
            beside = np.abs(np.tril(change, -1) / diagonal[..., None, :]).max(axis=(-1, -2))
        found = (found & (diagonal > 0)).all(axis=-1) & (beside < tolerance)
        matrices = batch.families[Wishart].identify(change, tolerance)
        batch.refuse_if(
            ~found & (matrices == 0),
            name,
            "has a variance that is not a known multiple of one InverseGamma or InverseWishart "
            "variable, or of the inverse of one Gamma or Wishart variable. Normal takes a standard "
            f"deviation: jnp.sqrt(variance), or 1 / jnp.sqrt(precision).{batch.through(name)}",
        )
        return np.where(matrices[..., None] > 0, -matrices[..., None], cells)
