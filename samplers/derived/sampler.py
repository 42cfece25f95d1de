"""A derived model on its data: the compiled sweep, and the chains that it moves."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from sttm.model.errors import InputError
from sttm.model.numerics import simd
from sttm.model.numerics.compiling import inlined
from sttm.model.numerics.variates import Stream, accumulate, pick, spawn_generator, uniform

from ..symbolic import expressions as ex
from ..symbolic import helpers
from ..symbolic.collapsed import Collapsed
from ..symbolic.evaluating import evaluate, grid, locate, shape_of, size_of, tabulate
from ..symbolic.expressions import Variable
from ..symbolic.known import Known
from ..symbolic.tables import Table
from ..symbolic.vetting import naming_indices, vet
from .loops import Grouping, Loop, tables_read

MAX_CELLS = 2**31 - 1
_MOST_REPAIRS = 200


class Sampler:
    def __init__(self, collapsed: Collapsed) -> None:
        self.collapsed, latents = collapsed, collapsed.latents.values()
        self.shapes = {site.variable: shape_of(site.indices) for site in latents}
        for table in collapsed.tables:
            if (cells := math.prod(shape_of(table.axes))) > MAX_CELLS:
                raise InputError(f"The table {table.names[0]} would have {cells:,} cells, past the limit of {MAX_CELLS:,}.")
        vet(collapsed)
        # The site with the most weights to work out decides which axis of a table is stored last.
        conditionals = sorted(collapsed.conditionals.values(), key=lambda x: math.prod(shape_of(x.change.own)))
        self.order: dict[Table, Any] = {}
        for conditional in conditionals:
            for part in (x for factor in conditional.factors for x in factor.value if x.op == "count"):
                if not part.owner[0].is_added and (choice := conditional.change.own[-1]) in part.args:
                    self.order[part.owner[0]] = tuple(sorted(range(len(part.args)), key=lambda n: part.args[n] == choice))
        read = tables_read(factor for x in conditionals for factor in x.factors)
        self.tables = [table for table in read if not table.is_added]
        self.shared: dict[Any, Any] = {}

        self.sweeping = self._loop()
        self.sweeping.write("_impossible = 0")
        for conditional in collapsed.conditionals.values():
            self.sweeping.update(conditional, self.tables)
        self.sweeping.write("return _impossible")

    def _loop(self) -> Loop:
        return Loop(self.collapsed.names, self.shapes, self.order)

    @cached_property
    def scoring(self) -> Loop:
        loop = self._loop()
        logs = (x._replace(value=ex.logarithm(x.value)) for x in self.collapsed.joint)
        loop.write(f"return {loop.multiply(logs, logs=True)}")
        return loop

    def start(self, stream: Stream, given: Mapping[str, Any]) -> "Chain":
        """A chain at a possible configuration, found by sweeping from a random one."""
        generator = spawn_generator(stream)
        for spread in (1, 0):  # A chain that can only move forwards is possible if it never moves.
            parts = []
            for name, site in self.collapsed.latents.items():
                variable: Any = site.variable
                low, width, shape = size_of(variable.low), size_of(variable.width), self.shapes[variable]
                values = np.reshape(given[name], shape) if name in given else low + spread * generator.integers(width, size=shape)
                if not np.isin(values, range(low, low + width)).all():
                    raise InputError(f"init_params[{name!r}] must hold whole numbers from {low} to {low + width - 1}.")
                parts.append(np.where(tabulate(site.mask, site.indices, {}), values, low).ravel())
            chain = Chain(self, np.concatenate(parts))
            if any(not chain.sweep(stream) for _ in range(_MOST_REPAIRS)):
                return chain
        raise InputError("No configuration was found under which the data is possible. If there is one, pass it to mcmc.run as init_params.")


class Chain:
    """`packed` holds every latent site, one after another."""

    def __init__(self, sampler: Sampler, packed: NDArray[Any]) -> None:
        self.sampler, self.packed = sampler, np.array(packed, np.int32)
        ends = np.cumsum([math.prod(shape) for shape in sampler.shapes.values()])
        parts = zip(sampler.shapes.items(), np.split(self.packed, ends), strict=False)
        self.latents = {variable: part.reshape(shape) for (variable, shape), part in parts}
        self.own: dict[Any, Any] = {"stream": np.zeros(1, np.uint64)}
        self._arguments: dict[Loop, list[Any]] = {}
        for table in {*sampler.tables, *sampler.collapsed.tables}:
            self._store(table)

    def sweep(self, stream: Stream) -> int:
        """Draw every variable. Returns how many were found at a value that was impossible."""
        for table in self.sampler.tables:
            if self.own[table, 0].dtype.kind == "f":  # Rounding would build up over the sweeps.
                self._store(table)
        self.own["stream"][:] = stream
        impossible = self._run(self.sampler.sweeping)
        stream[:] = self.own["stream"]
        return impossible

    def log_joint(self) -> float:
        for table in {*tables_read(self.sampler.collapsed.joint)} - {*self.sampler.tables}:
            self._store(table)
        return self._run(self.sampler.scoring)

    def draw_parameters(self, wanted: Iterable[str], generator: np.random.Generator) -> dict[str, Any]:
        drawn: dict[str, Any] = {}
        for family in self.sampler.collapsed.families:
            if not {*family.parameters}.isdisjoint(wanted):
                counts = {(table, n): x for table in family.tables for n, x in enumerate(self._count(table))}
                drawn |= family.draw(self.latents | counts, generator)
        return drawn

    def _count(self, table: Table) -> list[NDArray[np.float64]]:
        shape = shape_of(table.axes)
        sums = [np.zeros(math.prod(shape)) for _ in table.names]
        for draws in table.draws if table.names else ():
            scope, size = self.latents | grid(draws.indices), shape_of(draws.indices)
            with naming_indices(draws.site, self.sampler.collapsed.names):
                made = np.broadcast_to(evaluate(draws.guard, scope), size)
                cell = locate(table, draws.cell, shape, scope, made)
                flat = np.broadcast_to(np.ravel_multi_index(cell, shape) if cell else 0, size)[made]
                for total, amount in zip(sums, draws.amounts, strict=True):
                    total += np.bincount(flat, np.broadcast_to(evaluate(amount, scope, made), size)[made], len(total))
        return [total.reshape(shape) for total in sums]

    def _store(self, table: Table) -> None:
        amounts = (amount for draws in table.draws for amount in draws.amounts)
        is_whole = all(ex.kind(amount) is not float for amount in amounts)
        is_small = all(draws.amounts == (ex.ONE,) for draws in table.draws)
        for n, counts in enumerate(self._count(table)):
            dtype = np.int32 if is_small else np.int64 if is_whole else float
            stored = _for_loops(counts.transpose(self.sampler.order.get(table, range(counts.ndim))), dtype)
            self.own.setdefault((table, n), stored)[...] = stored

    def _run(self, loop: Loop) -> Any:
        if loop not in self._arguments:
            self._arguments[loop] = list(map(self._argument, loop.needs.values()))
        return _compile(loop.source)(*self._arguments[loop])

    def _argument(self, need: Any) -> Any:
        shared = self.sampler.shared
        if isinstance(need, Variable):
            values = self.latents[need]
            return np.atleast_1d(values) if values.size else _for_loops(values, np.int32)
        if isinstance(need, Known | Grouping):
            if need not in shared:
                shared[need] = _grouped(need) if isinstance(need, Grouping) else _data(need)
            return shared[need]
        if need not in self.own:
            if isinstance(need[0], Table):
                self.own[need] = _for_loops(np.zeros(shape_of(need[0].axes)), float)
            else:
                *_, shape, dtype = need
                self.own[need] = _for_loops(np.zeros(shape), dtype) if dtype else simd.table(*shape, np.float64)
        return self.own[need]


def _for_loops(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """No axis may be empty, since every index is held within its array."""
    array = array if array.size else np.zeros(np.maximum(array.shape, 1))
    return np.require(np.atleast_1d(array), dtype, ["C", "W"])


def _data(known: Known) -> Any:
    values = np.asarray(known.value)
    is_signed = values.dtype in (np.int32, np.int64, bool)
    dtype = values.dtype if is_signed else float if values.dtype.kind == "f" else np.int64
    return _for_loops(values, dtype) if values.ndim else known.value


def _grouped(grouping: Grouping) -> tuple[NDArray[Any], NDArray[Any]]:
    """Where each group starts, and the members' indices."""
    shape, sizes, scope = shape_of(grouping.indices), tuple(map(size_of, grouping.sizes)), grid(grouping.indices)
    keys = [np.broadcast_to(evaluate(key, scope, False), shape).ravel() for key in grouping.keys]
    kept = np.flatnonzero(np.all([np.isin(key, np.arange(size)) for key, size in zip(keys, sizes, strict=True)], axis=0))
    groups = np.ravel_multi_index([key[kept].astype(int) for key in keys], sizes)
    starts = np.cumsum(np.bincount(groups + 1, minlength=math.prod(sizes) + 1))
    members = np.unravel_index(kept[np.argsort(groups, kind="stable")], shape)
    return starts, _for_loops(np.stack(members, axis=1), np.int32)


@inlined
def _inside(index: int, size: int) -> Any:
    return min(np.uint64(index), np.uint64(size - 1))


@inlined
def _leave_logs(weights: NDArray[np.float64], width: int) -> None:
    largest = -math.inf
    for value in range(width):
        largest = weights[0, value] if weights[0, value] > largest else largest
    for value in range(width):
        weights[0, value] = math.exp(weights[0, value] - largest) if weights[0, value] > -math.inf else 0.0


@inlined
def _choose(weights: NDArray[np.float64], running: NDArray[np.float64], width: int, stream: Stream) -> int:
    """If no value is possible, as before the chain has found its way in, any will do."""
    ends = accumulate(weights, 0, running)
    return pick(ends, running, width, stream) if simd.last(ends) > 0 else int(uniform(stream) * width)


for _helper in (helpers.log, helpers.log_power, helpers.log_rising, helpers.log_normal, helpers.log_student):
    inlined(_helper)
for _helper in (helpers.log_det, helpers.quadratic):
    register_jitable(_helper)


@lru_cache(maxsize=64)
def _compile(source: str) -> Callable[..., Any]:
    scope = vars(helpers) | {"_inside": _inside, "_leave_logs": _leave_logs, "_choose": _choose}
    exec(source, scope)
    return numba.njit(scope["loop"], nogil=True, error_model="numpy")
