"""Draws of pi, theta and phi, and of learned priors, given the count tables, in JAX.

NumPyro's `MCMC` runs in the caller's precision, so every formula here is arranged to hold in
float32: draws are made in log space, and no two large numbers are subtracted.
"""

from collections.abc import Sequence
from math import isqrt
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sttm.model.parameters import HYPERPRIOR_LOCATION, HYPERPRIOR_SCALE

# The posterior of a log prior is as wide as the hyperprior on a tiny corpus, and a thousand times
# narrower on a large one. A ladder of steps suits both, and needs no tuning in warm-up.
METROPOLIS_STEPS = np.tile(np.geomspace(3, 0.002, 12), 3)

_STIRLING_SHIFT = 8
_STIRLING_SERIES = (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


def draw_log_dirichlets(key: jax.Array, concentrations: Sequence[jax.Array]) -> list[jax.Array]:
    """The log of a Dirichlet draw for each row of each table."""
    logs = draw_log_gamma(key, jnp.concatenate([table.ravel() for table in concentrations]))
    pieces = jnp.split(logs, np.cumsum([table.size for table in concentrations[:-1]]))
    return [
        jax.nn.log_softmax(piece.reshape(table.shape))
        for piece, table in zip(pieces, concentrations, strict=True)
    ]


def draw_log_gamma(key: jax.Array, shape: jax.Array) -> jax.Array:
    """log Gamma(shape) for a flat array, by the rejection method of Marsaglia and Tsang.

    `jax.random.loggamma` draws one number at a time on a CPU, which would be most of a sweep.
    """
    size = shape.size

    def attempt(key: jax.Array, shape: jax.Array) -> jax.Array:
        """A draw for each shape, or NaN where it was rejected."""
        uniform = jax.random.uniform(key, (3, shape.size))
        d = shape + 2 / 3
        y = jax.scipy.special.ndtri(uniform[0]) / jnp.sqrt(9 * d)
        log_acceptance = 3 * d * (jnp.log1p(y) - y + y**2 / 2 - y**3 / 3)
        # Gamma(a) has the distribution of Gamma(a + 1) * Uniform^(1 / a).
        draw = jnp.log(d) + 3 * jnp.log1p(y) + jnp.log1p(-uniform[1]) / shape
        return jnp.where(jnp.log(uniform[2]) < log_acceptance, draw, jnp.nan)

    def retry(carry: Any) -> Any:
        draws, round_ = carry
        if size <= 4096:
            fresh = attempt(jax.random.fold_in(key, round_), shape)
            return jnp.where(jnp.isnan(draws), fresh, draws), round_ + 1
        (missing,) = jnp.nonzero(jnp.isnan(draws), size=size // 16, fill_value=size)
        fresh = attempt(jax.random.fold_in(key, round_), shape[missing])
        return draws.at[missing].set(fresh, mode="drop"), round_ + 1

    # Under 5% are rejected, so a large array retries only those. A small one compiles less code.
    first = jnp.full(size, jnp.nan) if size <= 4096 else attempt(jax.random.fold_in(key, 0), shape)
    return jax.lax.while_loop(lambda carry: jnp.isnan(carry[0]).any(), retry, (first, 1))[0]


class Evidence(NamedTuple):
    """log p(table | a) = sum of weights * log(Gamma(scales * a + counts) / Gamma(scales * a))."""

    counts: jax.Array
    scales: jax.Array
    weights: jax.Array

    def log_density(self, prior: jax.Array) -> jax.Array:
        return jnp.sum(self.weights * log_gamma_ratio(self.scales * prior, self.counts))

    def log_ratio(self, prior: jax.Array, change: jax.Array) -> jax.Array:
        """log p(table | prior + change) - log p(table | prior), without forming either."""
        starts = self.scales * prior + jnp.stack([self.counts, jnp.zeros_like(self.counts)])
        with_counts, without = log_gamma_ratio(starts, self.scales * change)
        return jnp.sum(self.weights * (with_counts - without))


def summarise(table: jax.Array, total: int) -> Evidence:
    """The evidence of a table that sums to `total`, with a term for each distinct count.

    There are under sqrt(2 * total) distinct counts, however large the table is.
    """
    cells, rows = table.ravel(), table.sum(axis=-1).ravel()
    if cells.size <= 4096:
        values, repeats = cells, jnp.ones_like(cells)
    else:
        # Counts under `cut` go in a histogram. At most total / cut cells can lie above it.
        cut = isqrt(total) + 1
        (large,) = jnp.nonzero(cells >= cut, size=cut, fill_value=cells.size)
        values = jnp.concatenate([jnp.arange(cut), cells.at[large].get(mode="fill", fill_value=0)])
        histogram = jnp.zeros(cut, cells.dtype).at[cells].add(1, mode="drop")
        repeats = jnp.concatenate([histogram, jnp.ones_like(histogram)])
    return Evidence(
        counts=jnp.concatenate([values, rows]).astype(float),
        scales=jnp.concatenate([jnp.ones(values.size), jnp.full(rows.size, table.shape[-1])]),
        weights=jnp.concatenate([repeats, -jnp.ones(rows.size)]),
    )


def update_priors(key: jax.Array, priors: jax.Array, tables: Sequence[Evidence]) -> jax.Array:
    """Metropolis steps on the log of each prior, with its parameters integrated out.

    Given the parameters instead, a prior is pinned by the K x V numbers that it has just drawn,
    and barely moves. The parameters must be drawn afresh after this.
    """
    longest = max(evidence.counts.size for evidence in tables)

    def stack(*columns: jax.Array, padding: float) -> jax.Array:
        return jnp.stack(
            [jnp.pad(c, (0, longest - c.size), constant_values=padding) for c in columns]
        )

    counts, scales, weights = zip(*tables, strict=True)
    stacked = Evidence(
        stack(*counts, padding=0), stack(*scales, padding=1), stack(*weights, padding=0)
    )

    def step(priors: jax.Array, noise: Any) -> tuple[jax.Array, None]:
        jump, log_uniform = noise
        centred = jnp.log(priors) - HYPERPRIOR_LOCATION
        log_ratio = jax.vmap(Evidence.log_ratio)(stacked, priors, priors * jnp.expm1(jump))
        log_ratio -= jump * (centred + jump / 2) / HYPERPRIOR_SCALE**2
        return jnp.where(log_uniform < log_ratio, priors * jnp.exp(jump), priors), None

    uniform = jax.random.uniform(key, (2, len(METROPOLIS_STEPS), len(tables)))
    jumps = (2 * uniform[0] - 1) * METROPOLIS_STEPS[:, None]
    return jax.lax.scan(step, priors, (jumps, jnp.log1p(-uniform[1])))[0]


def log_gamma_ratio(x: jax.Array, h: jax.Array) -> jax.Array:
    """log Gamma(x + h) - log Gamma(x), by Stirling's series, with an error in proportion to h.

    Subtracting two `gammaln` values in float32 is off by about 1 when x is a million.
    """

    def remainder(x: jax.Array) -> jax.Array:
        return jnp.polyval(jnp.array(_STIRLING_SERIES), x**-2, unroll=5) / x

    shifted = x + _STIRLING_SHIFT
    ratio = (shifted - 0.5) * jnp.log1p(h / shifted) + h * (jnp.log(shifted + h) - 1)
    ratio += remainder(shifted + h) - remainder(shifted)
    return ratio - jnp.log1p(h[..., None] / (x[..., None] + jnp.arange(_STIRLING_SHIFT))).sum(-1)
