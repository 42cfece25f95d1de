"""A uniform draw that is never given a value, only an interval that its comparisons narrow.

Arithmetic on it builds a formula, which is kept monotone on that interval. A comparison then holds
on one side of a single point, so it is a choice between two options of known probability.
"""

import math
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from scipy import special

from .runs import Refusal

if TYPE_CHECKING:
    from .generator import ScriptedGenerator

# Sums of probabilities miss 1 by about this much, which is no reason to branch.
_SLIVER = 1e-14
_MOST_WHOLE_NUMBERS = 4096
_GRID = np.arange(257)

_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal}
# Each rising function, and where its domain starts.
_RISING = dict.fromkeys([np.exp, np.exp2, np.expm1, np.positive, special.expit], -math.inf)
_RISING |= dict.fromkeys([np.log, np.log2, np.log10, np.sqrt, special.logit], 0.0)
_RISING[np.log1p] = -1.0


class NeedsFloat(Refusal):
    """Code that runs in `namespace` asked for a uniform draw as a plain float."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        super().__init__(
            "needs the value of a uniform draw, to store it in an array of floats or to pass it "
            "to compiled code. Only its comparisons can be enumerated."
        )
        self.namespace = namespace


class Draw:
    """What is known of one draw: its interval, and its rank among any that it was compared with."""

    def __init__(self, generator: ScriptedGenerator) -> None:
        self.generator, self.low, self.high = generator, 0.0, 1.0
        self.ranking: list[Draw] = []

    def refuse(self, use: str) -> NoReturn:
        self.generator.run.stop(
            Refusal(
                f"{use}, which cannot be enumerated. A uniform draw may be shifted, scaled or "
                "passed through log or exp, and then compared with numbers. For a weighted "
                "choice, use rng.choice."
            )
        )

    def is_below(self, point: float) -> bool:
        if not self.low < point < self.high:
            return point >= self.high
        if self.ranking:
            self.refuse("compares a uniform draw with another, and then with a number")
        width = self.high - self.low
        shares = (point - self.low) / width, (self.high - point) / width
        if self.generator.run.choose(shares, compares=True):
            self.low = point
            return False
        self.high = point
        return True

    def precedes(self, other: Draw) -> bool:
        for one, edges in ((self, other), (other, self)):
            one.is_below(edges.low)
            one.is_below(edges.high)
        if self.low != other.low:
            return self.low < other.low
        if self.ranking and other.ranking and self.ranking is not other.ranking:
            self.refuse("compares uniform draws that were each compared with others")
        ranking = self.ranking or other.ranking or []
        for draw in (self, other):
            if not draw.ranking:
                places = len(ranking) + 1
                ranking.insert(self.generator.run.choose([1 / places] * places, True), draw)
                draw.ranking = ranking
        return ranking.index(self) < ranking.index(other)


def _operator(ufunc: Any, reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        return _broadcast(ufunc, operands[::-1] if reflected else operands, by_numpy=False)

    return method


def _operators(ufunc: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(ufunc), _operator(ufunc, reflected=True)


class Uniform:
    """A monotone function of one draw.

    Attributes:
        formula: None for the draw itself, or a ufunc and its operands: numbers and formulas.
        direction: 1 if it rises with the draw, and -1 if it falls.
        by_numpy: Whether the real number would be NumPy's, whose comparisons give NumPy's bools.
    """

    def __init__(
        self, draw: Draw, formula: Any = None, direction: int = 1, by_numpy: bool = False
    ) -> None:
        self.draw, self.formula, self.direction, self.by_numpy = draw, formula, direction, by_numpy

    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide)
    __pow__, __rpow__ = _operators(np.power)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __neg__, __pos__, __abs__ = _operator(np.negative), _operator(np.positive), _operator(np.abs)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            self.draw.refuse(f"passes a uniform draw to {ufunc.__name__} with options, or in place")
        return _broadcast(ufunc, operands, by_numpy=True)

    def __getattr__(self, name: str) -> Any:
        # NumPy takes the log of an array of objects by calling each one's `log`.
        if name in ("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt"):
            return partial(getattr(np, name), self)
        raise AttributeError(name)

    def __floor__(self) -> int:
        least, most = sorted(self._ends())
        if not most - least <= _MOST_WHOLE_NUMBERS:
            self.draw.refuse(f"rounds a uniform draw to over {_MOST_WHOLE_NUMBERS:,} whole numbers")
        whole = math.floor(least)
        while self >= whole + 1:
            whole += 1
        return whole

    def __ceil__(self) -> int:
        return -math.floor(-self)

    def __int__(self) -> int:
        return math.floor(self) if self._sign() > 0 else math.ceil(self)

    __trunc__ = __int__

    def __round__(self, digits: int | None = None) -> float:
        if digits is None:
            return math.floor(self + 0.5)
        return round(self * 10**digits) / 10**digits

    def __float__(self) -> NoReturn:
        self.draw.generator.run.stop(NeedsFloat(sys._getframe(1).f_globals))

    def __repr__(self) -> str:
        return "in ({:.3g}, {:.3g})".format(*sorted(self._ends(inset=0)))

    def __format__(self, specification: str) -> str:
        return repr(self)

    def _ends(self, inset: float = _SLIVER) -> list[float]:
        return _ends(self.formula, self.draw.low, self.draw.high, inset)

    def _sign(self) -> int:
        least, most = sorted(self._ends())
        return 1 if least >= 0 or (most > 0 and self > 0) else -1


def _broadcast(ufunc: Any, operands: tuple[Any, ...], by_numpy: bool) -> Any:
    if all(isinstance(x, Uniform | float | int | np.generic) for x in operands):
        return _apply(ufunc, operands, by_numpy)
    arrays = np.broadcast(*(np.asarray(x) for x in operands))
    results = [_apply(ufunc, items, by_numpy=True) for items in arrays]
    return np.array(results, bool if ufunc in _COMPARISONS else None).reshape(arrays.shape)[()]


def _apply(ufunc: Any, operands: tuple[Any, ...], by_numpy: bool) -> Any:
    lazy = [x for x in operands if isinstance(x, Uniform)]
    by_numpy = by_numpy or any(getattr(x, "by_numpy", isinstance(x, np.generic)) for x in operands)
    first, last, draw = operands[0], operands[-1], lazy[0].draw
    if ufunc in _COMPARISONS:
        holds = _compare(ufunc, first, last)
        return np.bool_(holds) if by_numpy else holds
    if ufunc in _BY_COMPARISONS:
        return _BY_COMPARISONS[ufunc](*operands)
    if draw is not lazy[-1].draw:
        draw.refuse("does arithmetic on two uniform draws")
    formula = (ufunc, *map(_formula, operands))
    if first is lazy[0] and ufunc in _RISING and first < _RISING[ufunc]:
        return np.float64("nan")
    directions = set(_directions(ufunc, operands, draw)) - {0}
    if len(directions) > 1:
        draw.refuse("computes a function of a uniform draw that may both rise and fall")
    if not directions or not all(math.isfinite(x) for x in formula[1:] if isinstance(x, float)):
        with np.errstate(all="ignore"):
            return _evaluate(formula, np.float64(draw.low + draw.high) / 2)
    return Uniform(draw, formula, directions.pop(), by_numpy)


_BY_COMPARISONS: dict[Any, Callable[..., Any]] = {
    np.abs: lambda x: x * x._sign(),
    np.minimum: lambda x, y: x if x < y or x != x else y,
    np.maximum: lambda x, y: x if x > y or x != x else y,
    np.floor: lambda x: np.float64(math.floor(x)),
    np.ceil: lambda x: np.float64(math.ceil(x)),
    np.floor_divide: lambda x, y: np.floor(x / y),
    np.equal: lambda x, y: np.bool_(x is y),
    np.not_equal: lambda x, y: np.bool_(x is not y),
}


def _directions(ufunc: Any, operands: tuple[Any, ...], draw: Draw) -> list[int]:
    """Which way each operand pulls the result as the draw rises."""

    def sign(x: Any) -> int:
        return x._sign() if isinstance(x, Uniform) else int(x > 0) - int(x < 0)

    first, last = operands[0], operands[-1]
    one, other = getattr(first, "direction", 0), getattr(last, "direction", 0)
    if ufunc in _RISING or ufunc is np.add:
        return [one, other]
    if ufunc is np.negative:
        return [-one]
    if ufunc is np.subtract:
        return [one, -other]
    if ufunc is np.multiply:
        return [one and one * sign(last), other and other * sign(first)]
    if ufunc is np.divide:
        return [one * sign(last), other and -other * sign(first)]
    if ufunc is not np.power or (one and other) or sign(first) <= 0:
        draw.refuse(f"passes a uniform draw to {ufunc.__name__}")
    return [one * sign(last)] if one else [other * sign(first - 1)]


def _compare(ufunc: Any, first: Any, last: Any) -> bool:
    if isinstance(first, Uniform) and isinstance(last, Uniform):
        if first is last:
            return bool(ufunc(0, 0))
        if first.draw is last.draw:
            return _compare(ufunc, first - last, 0.0)
        if first.formula != last.formula:
            first.draw.refuse("compares two uniform draws, as the Gumbel-max trick does")
        return bool(ufunc(0, first.direction * (1 if first.draw.precedes(last.draw) else -1)))
    draw = (first if isinstance(first, Uniform) else last).draw
    point, below = _turning_point((ufunc, _formula(first), _formula(last)), draw.low, draw.high)
    return below == draw.is_below(point)


def _formula(operand: Any) -> Any:
    return operand.formula if isinstance(operand, Uniform) else float(operand)


def _evaluate(formula: Any, draws: Any) -> Any:
    if isinstance(formula, tuple):
        return formula[0](*(_evaluate(operand, draws) for operand in formula[1:]))
    return draws if formula is None else formula


def _inside(low: float, high: float, inset: float = _SLIVER) -> Any:
    inset = min(inset, (high - low) / high / 4)
    return np.array([low * (1 + inset) or inset * 1e-280, high * (1 - inset)])


@lru_cache(2**14)
def _ends(formula: Any, low: float, high: float, inset: float) -> list[float]:
    with np.errstate(all="ignore"):
        return _evaluate(formula, _inside(low, high, inset)).tolist()


@lru_cache(2**16)
def _turning_point(comparison: Any, low: float, high: float) -> tuple[float, bool]:
    """Where the comparison's result changes, to the last bit, and what it is below that."""
    below, above = _ends(comparison, low, high, _SLIVER)
    if below == above:
        return high, bool(below)
    # Positive floats are in the order of their bits.
    start, stop = _inside(low, high).view(np.int64).tolist()
    with np.errstate(all="ignore"):
        while stop - start > 1:
            points = np.minimum(start + _GRID * -((start - stop) // _GRID[-1]), stop)
            turn = (_evaluate(comparison, points.view(float)) != below).argmax()
            start, stop = points[turn - 1 : turn + 1].tolist()
    return np.int64(stop).view(float).item(), bool(below)
