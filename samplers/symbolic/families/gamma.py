"""Gamma parameters: rates and precisions. An InverseGamma is one over such a parameter."""

from typing import Any

import numpy as np

from .. import expressions as ex
from ..evaluating import Scope, tabulate
from ..expressions import ONE, Expr
from ..names import Names
from ..sites import Site
from ..tables import Table
from .family import Exprs, Family


class Gamma(Family):
    """Each draw's density is rate^c exp(-e rate), and the tables hold the sums of c and of e."""

    def __init__(self, site: Site, names: Names) -> None:
        self.name, self.rows, self.is_inverse = site.name, site.indices, site.law == "InverseGamma"
        self.parameters = (site.name,)
        self.prior = site.arguments.get("concentration", ONE), site.arguments["rate"]
        self.tables = [Table(tuple(names.fresh(f"{x}_{site.name}") for x in "CE"), self.rows)]

    def integral(self, prior: Exprs, sums: Exprs) -> Expr:
        return gamma_integral(*prior, *sums)

    def ratio(self, prior: Exprs, sums: Exprs, added: Exprs) -> Expr:
        return gamma_integral(*map(ex.add, prior, sums), *added)

    def draw(self, scope: Scope, generator: np.random.Generator) -> dict[str, Any]:
        shape, rate = (
            tabulate(x, self.rows, scope)
            for x in map(ex.add, self.prior, self.tables[0].at(*self.rows))
        )
        return {self.name: self.as_declared(generator.gamma(shape) / rate)}

    def as_declared(self, rate: Any) -> Any:
        return 1 / np.maximum(rate, np.finfo(float).tiny) if self.is_inverse else rate


def gamma_integral(shape: Expr, rate: Expr, count: Expr, exposure: Expr) -> Expr:
    return ex.rising(shape, count) * rate**shape / (rate + exposure) ** (shape + count)


def as_rate(expr: Expr, families: dict[str, Any]) -> tuple[Gamma, Exprs, Expr] | None:
    """The family, the row and the multiplier, if this is a multiple of one Gamma variable."""
    above, below = ex.fraction(expr)
    found = [
        (x, side is below) for side in (above, below) for x in side if ex.mentions(x, "parameter")
    ]
    if len(found) != 1 or found[0][0].op != "parameter":
        return None
    ((parameter, is_below),) = found
    family = families.get(parameter.owner.name)
    if not isinstance(family, Gamma) or family.is_inverse != is_below:
        return None
    return family, parameter.args, ex.substitute(expr, {parameter: ONE})


def squared(scale: Expr) -> Expr:
    """A variance, from a standard deviation."""
    if scale.op in ("*", "/"):
        return ex.make(scale.op, tuple(map(squared, scale.args)))
    if scale.op == "**" and scale.args[1].op == "number":
        return scale.args[0] ** (scale.args[1] * 2)
    return scale * scale if scale.op == "number" else scale**2
