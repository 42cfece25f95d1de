"""Dirichlet, Beta and Uniform(0, 1) sites: tables of probabilities, whose cells are counted.

At the plain point each cell holds its own number in place of its probability, so a draw's
probability says which cell it used.
"""

from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpy.typing import NDArray

from ..dependence import AFFINE, LOGS, PRODUCTS
from ..sites import Reading, Site, Unknown, rule_out
from .categorical import read_outcomes
from .counts import CountTable
from .family import Batch, Family, nearest, spans
from .sticks import read_products

_LABEL_STEP = 2.0**-32


class Dirichlet(Family):
    KINDS = {dist.Dirichlet: "dirichlet"}
    KINDS |= dict.fromkeys((dist.Beta, dist.BetaProportion, dist.Uniform), "beta")
    ALLOWED = {"probs": PRODUCTS, "logits": PRODUCTS}
    SERVES = (
        "A Dirichlet or Beta site may serve only as the probabilities of a Categorical, Bernoulli, "
        "Multinomial, Binomial, Geometric or NegativeBinomial site."
    )
    JOINS = False

    read_draws = staticmethod(read_outcomes)

    @classmethod
    def kind_of(cls, prior: Any) -> str | None:
        if type(prior) is dist.Uniform:
            for bound, end in ((prior.low, 0), (prior.high, 1)):
                if not isinstance(bound, jax.core.Tracer) and np.any(np.asarray(bound) != end):
                    return None
        return super().kind_of(prior)

    @staticmethod
    def width_of(prior: Any) -> int:
        return prior.event_shape[-1] if prior.event_shape else 2

    @staticmethod
    def stand_in(unknown: Unknown) -> Any:
        return jnp.full(unknown.shape, 1 / unknown.width)

    @staticmethod
    def needs_slopes(key: str, form: str) -> bool:
        return form != AFFINE and not (key == "logits" and form in LOGS)

    @staticmethod
    def read_prior(site: Site) -> Reading:
        """prior: the concentration of each cell, NaN where it is masked."""
        base, reading, shape = site.base, {}, (*site.shape, 2)
        if type(base) is dist.Dirichlet:
            prior, shape = base.concentration, site.shape
        elif type(base) is dist.Uniform:
            prior = jnp.ones(2)
            reading["not on (0, 1)"] = jnp.any((base.low != 0) | (base.high != 1))
        else:
            prior = jnp.stack(jnp.broadcast_arrays(base.concentration0, base.concentration1), -1)
        if site.mask is not True:
            prior = jnp.where(jnp.expand_dims(site.mask, -1), prior, jnp.nan)
        return reading | {"prior": jnp.broadcast_to(prior, shape).astype(float)}

    def choose_points(self, generator: np.random.Generator) -> None:
        shapes = {name: table_shape(site) for name, site in self.parameters.items()}
        # Cell 0 is no parameter's: it collects the draws that are masked or have fixed odds.
        self.spans = spans({name: prod(shape) for name, shape in shapes.items()}, start=1)
        self._cells = {}
        truths, complements = [np.full(1, np.nan)], [np.zeros(1, int)]
        for name, site in self.parameters.items():
            cells = np.r_[self.spans[name]].reshape(shapes[name])
            table = generator.uniform(0.2, 1, shapes[name])
            table /= table.sum(axis=-1, keepdims=True)
            column: Any = (..., 1) if site.kind == "beta" else ...
            self._cells[name] = cells[column].ravel()
            self.plain[name], self.random[name] = cells[column] * _LABEL_STEP, table[column]
            truths.append(table.ravel())
            complements.append((cells[..., ::-1] if site.width == 2 else 0 * cells).ravel())
        self._truths, self._complements = np.concatenate(truths), np.concatenate(complements)

    def integrate(self, batch: Batch) -> None:
        for name in batch.sites_with("times"):
            sloped = [p for p in self.parameters if f"slope of {p}" in batch.plain[name]]
            identify = self._identify_products if sloped else self._identify
            cells, times, fixed = identify(batch, name)
            batch.draws[name] = cells, times
            if fixed.any():
                batch.fixed.append((name, rule_out(fixed), batch.random[name]["times"]))

        in_use = np.zeros(len(self._truths), bool)
        for cells, _ in batch.draws.values():
            in_use[cells] = True
        used, column = np.flatnonzero(in_use), np.cumsum(in_use) - 1
        counts: Any = np.zeros((batch.length, len(used)))
        for cells, times in batch.draws.values():
            if cells.size:
                counts += batch.tally(column[cells], times, len(used))
        # Only a negative binomial can count a fraction of a draw.
        reals = [times for _, times in batch.draws.values() if times.dtype.kind == "f"]
        if not any((times % 1).any() for times in reals):
            counts = counts.astype(np.int64)
        for name, span in self.spans.items():
            own = slice(*np.searchsorted(used, [span.start, span.stop]))
            prior = batch.random[name]["prior"]
            batch.tables[name] = CountTable(prior, used[own] - span.start, counts[:, own])

    def _identify(self, batch: Batch, name: str) -> tuple[Any, Any, Any]:
        """The cell behind each draw, how often it counts, and the log of any constant in it."""
        labelled, weighed = batch.plain[name], batch.random[name]
        logits = "logits" in weighed
        key = "logits" if logits else "probs"
        with np.errstate(all="ignore"):
            label, weight, total = (
                np.exp(x) if logits else x for x in (labelled[key], weighed[key], weighed["total"])
            )
            cells = np.rint(np.minimum(label, 1 - label) / _LABEL_STEP).astype(np.int64)
        np.clip(cells, 0, len(self._truths) - 1, out=cells)
        if (flipped := label > 0.5).any():
            cells = np.where(flipped, self._complements[cells], cells)
        unchanged = np.abs(weight - self._truths[cells]) < 1e-14
        whole = np.abs(total - 1) < 1e-12
        if unchanged.all() and whole.all():
            return cells, weighed["times"], np.zeros(())
        scaled, logs = np.zeros((), bool), np.zeros(())
        if (~unchanged & (label != weight) & ~np.isnan(weight)).any():
            others, scaled = self._identify_scaled(label, weight)
            scaled &= ~unchanged & whole
            cells = np.where(scaled, others, cells)
            logs = np.log(np.where(scaled, weight / self._truths[cells], 1))
        from_cell = (unchanged & whole) | scaled
        logs = logs + _fixed_logs(batch, name, from_cell)
        return cells * from_cell, weighed["times"], logs

    def _identify_scaled(self, label: Any, weight: Any) -> tuple[Any, Any]:
        """The cell of which each probability is a known share, and whether there is one."""
        cells = np.arange(1, len(self._truths))
        paired = cells[self._complements[cells] > 0]
        labels = np.concatenate([cells * _LABEL_STEP, 1 - paired * _LABEL_STEP])
        cells = np.concatenate([cells, self._complements[paired]])
        with np.errstate(all="ignore"):
            places, found = nearest(self._truths[cells] / labels, weight / label, 1e-14)
        return cells[places], found & (weight > 0) & (weight <= self._truths[cells[places]])

    def _identify_products(self, batch: Batch, name: str) -> tuple[Any, Any, Any]:
        """The same where a probability may be a product of cells, as with broken sticks."""
        sources = [p for p in self.parameters if f"slope of {p}" in batch.plain[name]]
        cells = np.concatenate([self._cells[p] for p in sources])
        points = cells * _LABEL_STEP, self._truths[cells]
        readings = batch.plain[name], batch.random[name]
        powers, constants, found = read_products(readings, points, sources)
        cells = np.concatenate([cells, self._complements[cells]])
        found &= ~powers[..., cells == 0].any(axis=-1)
        times = ((found * readings[1]["times"])[..., None] * powers).sum(axis=1)
        return cells[None], times, np.where(found, constants, _fixed_logs(batch, name, found))


def table_shape(site: Unknown) -> tuple[int, ...]:
    """A Beta site is a table with the columns 1 - p and p."""
    return (*site.shape, 2) if site.kind == "beta" else site.shape


def _fixed_logs(batch: Batch, name: str, from_cell: Any) -> NDArray[np.float64]:
    """The log probabilities of the draws that come from no cell, which must then be constant."""
    labelled, weighed = batch.plain[name], batch.random[name]
    logits = "logits" in weighed
    key = "logits" if logits else "probs"
    with np.errstate(all="ignore"):
        logs = weighed[key] - weighed["total"] if logits else np.log(weighed[key])
        excess = np.abs(weighed["total"] - (not logits))
    fixed = labelled[key] == weighed[key]
    fixed = fixed & ((excess < 1e-12) | (labelled["total"] == weighed["total"]))
    counted, proper = weighed["times"] > 0, (logs <= 0) & (logits | (excess < 1e-6))
    for faulty, reason in (
        (np.isnan(weighed[key]), "has a value outside its support, or a probability that is NaN."),
        (fixed & ~proper, "has probabilities that are negative or do not sum to 1."),
        (
            ~(fixed | from_cell),
            f"has {'logits that are not logs of' if logits else 'probabilities that are not'} "
            "whole, unchanged rows of a Dirichlet or Beta site, or of broken sticks that sum to 1. "
            "To mix rows, draw the component as a latent site. In place of slicing or masking a "
            "row and renormalising it, give the other outcomes a concentration of 0, as in "
            f"Dirichlet(alpha * mask).{batch.through(name)}",
        ),
    ):
        batch.refuse_if(faulty & counted, name, reason)
    return np.where(fixed & counted, logs, 0.0)
