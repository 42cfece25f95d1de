"""Wishart and InverseWishart sites, and their Cholesky forms: precision and covariance matrices.

At the plain point every matrix is a multiple of I. With Σ ~ InverseWishart(ν, Ψ) of side d,

    ∫ |Σ|^(-n/2) exp(-tr(S Σ⁻¹) / 2) dp(Σ)
        = 2^(n d/2) Γ_d((ν + n)/2) / Γ_d(ν/2) × |Ψ|^(ν/2) / |Ψ + S|^((ν + n)/2).
"""

from math import prod
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from ..dependence import SMOOTH
from ..sites import Reading, Site, Unknown
from .counts import log_rising
from .family import FAR, Batch, Family, spans


class Scatter(NamedTuple):
    """Draws from Normal(0, Σ), or degrees of freedom that a mean has used up."""

    matrices: Any  # (batch, n) numbered from 1, with 0 for none
    coordinates: int  # how many each entry adds
    vectors: Any  # (batch, n, d), or None
    sizes: Any  # the same before anything cancelled in them


class Wishart(Family):
    KINDS = {
        dist.Wishart: "wishart",
        dist.WishartCholesky: "wishart cholesky",
        dist.InverseWishart: "inverse wishart",
        dist.InverseWishartCholesky: "inverse wishart cholesky",
    }
    ALLOWED = {"spread": SMOOTH}
    SERVES = (
        "An InverseWishart site may serve only as the covariance of a MultivariateNormal site, and "
        "a Wishart site as its precision, each times a known number."
    )

    @staticmethod
    def stand_in(unknown: Unknown) -> Any:
        return jnp.broadcast_to(jnp.eye(unknown.width), unknown.shape)

    @staticmethod
    def read_prior(site: Site) -> Reading:
        """prior, degrees: the Cholesky factor of each scale matrix, and ν, NaN where masked."""
        base, d = getattr(site.base, "base_dist", site.base), site.shape[-1]
        degrees = jnp.where(site.mask, base.concentration, jnp.nan)
        return {
            "prior": jnp.broadcast_to(jnp.tril(base.scale_tril), site.shape).reshape(-1, d, d),
            "degrees": jnp.broadcast_to(degrees, site.shape[:-2]).ravel().astype(float),
        }

    def choose_points(self, generator: np.random.Generator) -> None:
        self._spans = spans({n: prod(s.shape[:-2]) for n, s in self.parameters.items()}, start=1)
        self._factors: list[Any] = []
        for name, site in self.parameters.items():
            noise = generator.normal(size=site.shape)
            covariance = noise @ noise.mT / site.width + 2 * np.eye(site.width)
            self._factors += list(np.linalg.cholesky(covariance).reshape(-1, *site.shape[-2:]))
            plain: Any = FAR * np.eye(site.width)
            for point, value in (self.plain, plain), (self.random, covariance / FAR):
                value = value if "inverse" in site.kind else np.linalg.inv(value)
                value = np.linalg.cholesky(value) if "cholesky" in site.kind else value
                point[name] = np.broadcast_to(value, site.shape)

    def identify(self, changes: Any, tolerance: Any) -> Any:
        """The matrix whose Cholesky factor changed by each of these between the points, or 0."""
        factors = changes * FAR
        matrices = np.zeros(factors.shape[:-2], int)
        for number, factor in enumerate(self._factors, start=1):
            if factor.shape == factors.shape[-2:]:
                matrices[np.abs(factors - factor).max(axis=(-1, -2)) < tolerance] = number
        return matrices

    def integrate(self, batch: Batch) -> None:
        for name, span in self._spans.items():
            site, reading = self.parameters[name], batch.plain[name]
            d, (n, scatter, size) = site.width, self._sum(batch, span, site.width)
            degrees, factor, used = reading["degrees"], reading["prior"].astype(float), n > 0
            proper = np.isfinite(factor).all(axis=(-1, -2)) & (degrees > d - 1)
            proper &= (np.linalg.diagonal(factor) > 0).all(axis=-1)
            reason = "has a matrix in use that is masked, or whose prior is not proper."
            batch.refuse_if(used & ~proper, name, reason)
            degrees = np.where(used, degrees, d)
            factor = np.where(used[..., None, None], factor, np.eye(d))
            # With Ψ = (FᵀF)⁻¹, |Ψ + S| / |Ψ| = |I + F S Fᵀ|.
            f = np.linalg.inv(factor) if "inverse" in site.kind else factor.mT
            grown = np.eye(d) + f @ scatter @ f.mT
            gammas = log_rising((degrees[..., None] - np.arange(d)) / 2, n[..., None] / 2).sum(-1)
            above = gammas + n * (d * np.log(2) / 2 + np.linalg.slogdet(f).logabsdet)
            below = (degrees + n) / 2 * np.linalg.slogdet(grown).logabsdet
            cancelled = np.linalg.trace(np.linalg.solve(grown, f @ size @ f.mT))
            batch.add(name, above - below, np.abs(above) + (degrees + n) * (d * used + cancelled))

    def _sum(self, batch: Batch, span: slice, d: int) -> tuple[Any, Any, Any]:
        """n, S, and S before any cancellation, for each of a site's matrices."""
        numbers = np.r_[span]
        n = np.zeros((batch.length, len(numbers)))
        sums = np.zeros((2, *n.shape, d, d))
        for matrices, coordinates, *vectors in batch.handed[Wishart]:
            own = (matrices[..., None] == numbers).astype(float)
            n += own.sum(axis=1) * coordinates
            if coordinates == d:
                sums += [np.einsum("bnk,bni,bnj->bkij", own, x, x) for x in vectors]
        return n / d, sums[0], sums[1]
