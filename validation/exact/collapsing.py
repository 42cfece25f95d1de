"""The joint of a model's discrete sites, with its Dirichlet and Beta sites integrated out.

To learn which cell of which parameter a draw uses, the model is run with each cell's own number in
place of its probability. A second run, at random probabilities, confirms that the draw took that
cell unchanged. Both runs are made at every configuration, so no odd corner goes unseen.
"""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .evidence import CountTable
from .rational import exact_power, exact_product
from .sites import LARGEST_LOG, UnsupportedModelError
from .space import Space
from .tracing import Readings, TracedModel

_LABEL_STEP = 2.0**-32
_PADDING_TRIALS = 4096


class Terms(NamedTuple):
    """All that the joint depends on, at a batch of configurations."""

    tables: dict[str, CountTable]
    # What involves no parameter: a site, (batch or 1, terms) logs, and how often each counts.
    fixed: list[tuple[str, NDArray[np.float64], NDArray[np.int64]]]


class CollapsedJoint:
    """p(latent sites, observed sites), as one factor for each parameter.

    Whatever involves no parameter, such as a draw with fixed probabilities, is one more factor
    under its own site's name.
    """

    def __init__(self, model: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self._traced = TracedModel(model, args)
        self.parameters, self.low_precision = self._traced.parameters, self._traced.low_precision
        self._label_cells()
        self._active: dict[str, NDArray[np.bool_]] = {}
        self.space = Space(self._traced.latents, self._active)
        if any(site.masked for site in self.space.sites.values()):
            self._leave_out_padding()

    def _label_cells(self) -> None:
        # Cell 0 is no parameter's: it collects the draws that are masked or have fixed odds.
        generator = np.random.default_rng(0)
        self._labels, self._random, self._cells = {}, {}, {}
        truths, complements, start = [np.full(1, np.nan)], [np.zeros(1, int)], 1
        for name, site in self.parameters.items():
            cells = np.arange(start, start + prod(site.table_shape)).reshape(site.table_shape)
            table = generator.uniform(0.2, 1, site.table_shape)
            table /= table.sum(axis=-1, keepdims=True)
            column: Any = (..., 1) if site.kind == "beta" else ...
            self._labels[name], self._random[name] = cells[column] * _LABEL_STEP, table[column]
            self._cells[name] = slice(start, start + cells.size)
            truths.append(table.ravel())
            complements.append((cells[..., ::-1] if site.width == 2 else 0 * cells).ravel())
            start += cells.size
        self._truths, self._complements = np.concatenate(truths), np.concatenate(complements)

    def _leave_out_padding(self) -> None:
        padded = self.space
        batch, read = self._reader
        readings = read(np.zeros((batch, len(padded.sizes)), np.int64), self._random)
        self._active = {name: r["active"][0] for name, r in readings.items() if "active" in r}
        self.space = Space(padded.sites, self._active)
        trials = np.random.default_rng(0).integers(
            padded.sizes, size=(min(_PADDING_TRIALS, 8 * batch * batch), len(padded.sizes))
        )
        plain = self.space.elements(trials[:, self.space.positions])
        owners = np.array([name for name, _ in padded.variables])
        expected = self._log_factors(plain)
        for name in self._active:
            found = self._log_factors(np.where(owners == name, trials, plain))
            if not all(np.allclose(found[key], expected[key], 0, 1e-12) for key in expected):
                raise UnsupportedModelError(
                    name,
                    "has masked elements that other sites depend on, so they are latent variables "
                    "with no distribution. Mask whatever uses them too.",
                )

    @cached_property
    def _reader(self) -> tuple[int, Callable[[Any, dict[str, Any]], Readings]]:
        listable = self.space.has_at_most(2**30)
        return self._traced.compile(max(self.space.size, 256) if listable else 256)

    @cached_property
    def magnitude(self) -> float:
        """The size of the logs that the joint adds and subtracts, which scales their rounding."""
        sizes, generator = self.space.sizes, np.random.default_rng(0)
        trials = self.space.elements(generator.integers(sizes, size=(16, len(sizes))))
        logs = [np.abs(x[x > -np.inf]).max(initial=0) for x in self._log_factors(trials).values()]
        tables = next(self._batches(trials)).tables.values()
        return float(sum(logs) + sum(table.magnitude() for table in tables))

    def log_factors(self, configurations: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        """The log of each factor at each of (n, variables) configurations."""
        return self._log_factors(self.space.elements(configurations))

    def log_joint(self, configurations: NDArray[Any]) -> NDArray[np.float64]:
        """(n,) the sum of `log_factors`."""
        return sum(self.log_factors(configurations).values(), np.zeros(len(configurations)))

    def count_tables(self, configuration: NDArray[Any]) -> dict[str, NDArray[np.int64]]:
        """How often each cell of each parameter is drawn at one configuration."""
        terms = next(self._batches(self.space.elements(configuration[None])))
        return {name: table.first() for name, table in terms.tables.items()}

    def exact_factors(self, configuration: NDArray[Any]) -> dict[str, Fraction | None]:
        """Each factor at one configuration as a fraction, or None where it is not plainly one."""
        terms = next(self._batches(self.space.elements(configuration[None])))
        error = 1e-7 if self.low_precision else 4e-15
        factors = {name: table.exact_evidence(error) for name, table in terms.tables.items()}
        for name, logs, times in terms.fixed:
            pairs = zip(logs[0].tolist(), times[0].tolist(), strict=True)
            powers = [exact_power(log, n, error) for log, n in pairs if n]
            factors[name] = exact_product([factors.get(name, Fraction(1)), *powers])
        return factors

    def _log_factors(self, elements: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
        factors: dict[str, NDArray[np.float64]] = {}
        batch = self._reader[0]
        for number, terms in enumerate(self._batches(elements)):
            parts = [(name, table.log_evidence()) for name, table in terms.tables.items()]
            if invalid := [name for name, term in parts if np.isnan(term).any()]:
                raise UnsupportedModelError(
                    invalid[0], "has a row in use that is masked, or whose prior is not positive."
                )
            parts += [(name, (logs * times).sum(-1)) for name, logs, times in terms.fixed]
            for name, term in parts:
                total = factors.setdefault(name, np.zeros(len(elements)))
                total[number * batch : (number + 1) * batch] += term
        return factors

    def _batches(self, elements: NDArray[Any]) -> Iterator[Terms]:
        batch, read = self._reader
        for start in range(0, len(elements), batch):
            chunk = elements[start : start + batch]
            length = len(chunk)
            if length < batch:  # One shape, so one compilation.
                chunk = chunk[np.arange(batch) % length]
            labelled, weighed = (
                {name: {key: x[:length] for key, x in site.items()} for name, site in run.items()}
                for run in (read(chunk, self._labels), read(chunk, self._random))
            )
            yield self._terms(length, labelled, weighed)

    def _terms(self, length: int, labelled: Readings, weighed: Readings) -> Terms:
        terms, draws = Terms({}, []), []
        for name, site in weighed.items():
            if np.any(site.get("reordered", False)):
                raise UnsupportedModelError(
                    name,
                    "is in a scan with reverse=True, where NumPyro takes values in one order and "
                    "records them in the other. Scan forwards over the reversed data.",
                )
            if "active" in site and (site["active"] != self._active[name]).any():
                raise UnsupportedModelError(
                    name,
                    "is latent, and its mask depends on other latent variables, so the number of "
                    "variables is not fixed. Draw it always, and mask only what uses it.",
                )
            if "log_fixed" in site:
                terms.fixed.append((name, site["log_fixed"][:, None], np.ones((1, 1), int)))
            if "times" in site:
                cells, fixed = self._identify(name, labelled[name], site)
                draws.append((cells, site["times"]))
                if fixed is not None:
                    terms.fixed.append((name, rule_out(fixed), site["times"]))
            if not np.all(site.get("log_fixed", 0) < LARGEST_LOG):
                raise UnsupportedModelError(
                    name, f"has a log density that is NaN, or over {LARGEST_LOG:,.0f}."
                )
        used, counts = self._count(length, draws)
        for name, span in self._cells.items():
            own = slice(*np.searchsorted(used, [span.start, span.stop]))
            terms.tables[name] = CountTable(
                weighed[name]["prior"], used[own] - span.start, counts[:, own]
            )
        return terms

    def _count(self, length: int, draws: list[tuple[Any, Any]]) -> tuple[Any, Any]:
        """The cells that any draw uses, and (length, used) how often each configuration does."""
        in_use = np.zeros(len(self._truths), bool)
        for cells, _ in draws:
            in_use[cells] = True
        used, column = np.flatnonzero(in_use), np.cumsum(in_use) - 1
        counts, offsets = np.zeros(length * len(used)), len(used) * np.arange(length)[:, None]
        for cells, times in draws:
            index, times = np.broadcast_arrays(column[cells] + offsets, times)
            counts += np.bincount(index.ravel(), times.ravel(), len(counts))
        return used, counts.astype(np.int64).reshape(length, len(used))

    def _identify(
        self, name: str, labelled: dict[str, Any], weighed: dict[str, Any]
    ) -> tuple[NDArray[np.int64], NDArray[np.float64] | None]:
        """The cell behind each draw, and the log probabilities of any draws that use no cell."""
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
            return cells, None

        counted, from_cell = weighed["times"] > 0, unchanged & whole
        fixed = (labelled[key] == weighed[key]) & (whole | (labelled["total"] == weighed["total"]))
        with np.errstate(all="ignore"):
            logs = weighed[key] - weighed["total"] if logits else np.log(weight)
        proper = (logs <= 0) & (logits | (np.abs(total - 1) < 1e-6))
        for faulty, reason in (
            (np.isnan(weight), "has a value outside its support, or a probability that is NaN."),
            (fixed & ~proper, "has probabilities that are negative or do not sum to 1."),
            (
                ~(fixed | from_cell),
                "has probabilities that are not whole, unchanged rows of a Dirichlet or Beta site. "
                "Mixing, slicing or rescaling a parameter breaks conjugacy; to mix, draw the "
                "component as a latent site.",
            ),
        ):
            if (faulty & counted).any():
                raise UnsupportedModelError(name, reason)
        fixed = fixed & counted
        return cells * from_cell, np.where(fixed, logs, 0.0) if fixed.any() else None


def rule_out(logs: NDArray[np.float64]) -> NDArray[np.float64]:
    """Put -inf for any stand-in for it."""
    return np.where(logs <= -LARGEST_LOG, -np.inf, logs)
