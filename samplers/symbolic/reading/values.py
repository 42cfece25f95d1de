"""Values that remember where they came from, and the user's functions rebuilt to run on them.

A jaxpr forgets that 7 was `len(words)` and that 0.25 was BETA. So the model's own code is run
with each global, argument and attribute that it sees wrapped in a `Traced`. Whatever Python then
takes out of one, as in `if` or `range`, is recorded as an assumption about the data.
"""

import builtins
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib import import_module
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np

from .. import expressions as ex
from ..evaluating import size_of
from ..expressions import ONE, Expr, lift
from ..known import Known, UnreadableError, computed, constant, plain
from .arrays import Array, Axes
from .operations import NOT_FOR_DATA, Operations

_LIBRARIES = ("numpy", "jax", "jaxlib", "numpyro", "scipy", "pandas", "math")
_RECORDED_BUILTINS = ("len", "int", "float", "bool", "max", "min", "sum", "round", "sorted", "set")
_OPERATORS = {
    **{"add": ("+", "add"), "sub": ("-", "subtract"), "mul": ("*", "multiply")},
    **{"truediv": ("/", "divide"), "floordiv": ("//", "floor_divide"), "mod": ("%", "mod")},
    **{"pow": ("**", "power"), "matmul": ("@", "matmul"), "and": ("&", "bitwise_and")},
    **{"or": ("|", "bitwise_or"), "xor": ("^", "bitwise_xor"), "eq": ("==", "equal")},
    **{"ne": ("!=", "not_equal"), "lt": ("<", "less"), "le": ("<=", "less_equal")},
    **{"gt": (">", "greater"), "ge": (">=", "greater_equal")},
}
_MOST_ITEMS = 200


class RandomInPythonError(UnreadableError):
    """Python asked for the value of something that is random at this site, if any."""

    def __init__(self, site: str | None) -> None:
        super().__init__(
            "is used as a Python value: in an `if`, a loop, a shape, or to index a list. Use "
            "jnp.where, and index only arrays"
        )
        self.site = site


@dataclass
class Tracer:
    """One run of a model.

    Attributes:
        stand_ins: What to call in place of NumPyro's primitives, by the identity of each.
        inverted: An assumption that this run is to find false, to see what hangs on it.
        assumed: What the code took for granted of its arguments.
        hints: The local variables in which data was seen.
    """

    stand_ins: Callable[[Any], Any]
    inverted: Known | None = None
    axes: Axes = field(default_factory=Axes)
    assumed: dict[Known, None] = field(default_factory=dict)
    hints: dict[Known, str] = field(default_factory=dict)

    @cached_property
    def operations(self) -> Operations:
        return Operations(self.axes, lambda x: x._array if isinstance(x, Traced) else None)

    def argument(self, value: Any, name: str) -> Any:
        if callable(value):
            return self.wrap(value, name)
        return self.hold(Known(plain(value), label=name, origin="argument"))

    def wrap(self, value: Any, name: str = "") -> Any:
        """Something that does not come from the arguments."""
        if isinstance(value, Traced):
            return value
        if stand_in := self.stand_ins(value):
            return stand_in
        if isinstance(value, partial):
            named = {key: self.wrap(x, key) for key, x in value.keywords.items()}
            return partial(self.wrap(value.func), *map(self.wrap, value.args), **named)
        if value is getattr(builtins, name, None) and name in _RECORDED_BUILTINS:
            return Traced(self, Known(value, name))
        if isinstance(value, type) and issubclass(value, BaseException):
            return value
        package = _package(value)
        if (callable(value) or isinstance(value, ModuleType)) and package in _LIBRARIES:
            return Traced(self, Known(value, origin=id(value), template=_library_code(value)))
        is_tool = callable(value) or isinstance(value, ModuleType) or hasattr(value, "__enter__")
        if is_tool and package in (*sys.stdlib_module_names, __name__.rpartition(".")[0]):
            return value
        return self.hold(constant(value, name))

    def hold(self, known: Known, view: Callable[[], Array] | None = None) -> Any:
        """Text and None are given out as they are."""
        if isinstance(known.value, str | None) or known.is_constant and type(known.value) is bool:
            return self.settle(known)
        return Traced(self, known, view)

    def random(self, array: Array) -> Any:
        return Traced(self, None, lambda: array)

    def size(self, size: Expr) -> Any:
        return Traced(self, known_of(size), lambda: Array((), lambda: size), exact=True)

    def settle(self, known: Known) -> Any:
        """Its value, which from here on is assumed."""
        if not known.is_constant:
            if np.ndim(known.value) or any(map(_is_amount_of_data, known.ancestry())):
                raise UnreadableError(
                    "follows Python code that loops over the data or takes it apart, so the "
                    "derivation would hold for one size alone. Pass flat arrays, and use "
                    "numpyro.plate or scan"
                )
            test = "({} is None)" if known.value is None else "({} == {})"
            self.assumed[computed(test, known, constant(known.value))] = None
        return known.value

    def decide(self, known: Known) -> bool:
        if known.is_constant:
            return bool(known.value)
        assumption = computed("bool({})" if known.value else "(not {})", known)
        self.assumed[assumption] = None
        return bool(known.value) != (assumption == self.inverted)

    def note_locals(self) -> None:
        """Learn the names that the user's code, further up the stack, has for its data."""
        frame: Any = sys._getframe()
        while frame := frame.f_back:
            for name, value in frame.f_locals.items() if frame.f_globals.get("__traced__") else ():
                if isinstance(value, Traced) and value._known and name.isidentifier():
                    self.hints.setdefault(value._known, name)

    def known(self, value: Any) -> Known | None:
        """None if any part of it is random."""
        if isinstance(value, Traced):
            return value._known
        if type(value) not in (tuple, list, slice):
            is_lazy = isinstance(value, Iterator) or callable(value) and not isinstance(value, type)
            return None if is_lazy else constant(value)
        items = (value.start, value.stop, value.step) if isinstance(value, slice) else value
        known: list[Any] = [self.known(item) for item in items]
        holes = ", ".join(["{}"] * len(known))
        forms = {tuple: f"({holes}{',' * (len(known) == 1)})", list: f"[{holes}]", slice: f"slice({holes})"}
        return computed(forms[type(value)], *known) if all(known) else None

    def apply(self, name: str, code: str, operands: Any, *args: Any, **kwargs: Any) -> Any:
        """NumPy's operation of this name: on data, run `code`; on random values, follow it."""

        def view() -> Array:
            return self.operations._find(name)(*args, **kwargs)

        known: list[Any] = list(map(self.known, operands))
        if all(known):
            return self.hold(computed(code, *known), None if name in NOT_FOR_DATA else view)
        try:
            return self.random(view())
        except UnreadableError as error:  # It matters only if it reaches a site.
            return Traced(self, None, partial(_fail, error))
        except TypeError as error:
            fault = UnreadableError(f"calls `{name}` in a way that cannot be followed ({error})")
            return Traced(self, None, partial(_fail, fault))

    def call(self, function: Known, *args: Any, **kwargs: Any) -> Any:
        value, given = function.value, [*args, *kwargs.values()]
        if isinstance(value, FunctionType | MethodType) and _package(value) not in _LIBRARIES:
            return self.rebuilt(value)(*args, **kwargs)
        if _package(value) not in (*_LIBRARIES, "builtins"):
            if isinstance(value, type):
                return self.wrap(value(*args, **kwargs))
            method = self.wrap(type(value).__call__)
            return method(self.hold(function), *args, **kwargs)

        name, known = getattr(value, "__name__", ""), list(map(self.known, given))
        if value is len and isinstance(args[0], Traced):
            return args[0]._length()
        if value in (len, isinstance) or _package(value) == "builtins" and not all(known) and name not in ("int", "float"):
            return value(*args, **kwargs)
        if name in ("shape", "ndim", "size") and len(given) == 1:
            return getattr(self.apply("asarray", "np.asarray({})", args, *args), name)
        code = f"{{}}({_holes(args, kwargs)})"
        if function.template.startswith("np.") and all(known):
            with suppress(TypeError):  # Some of JAX's keywords are its own.
                return self.apply(name, function.template + code[2:], given, *args, **kwargs)
            function = Known(value, f"jax.numpy.{name}")
        return self.apply(name, code, [self.hold(function), *given], *args, **kwargs)

    def rebuilt(self, function: Any) -> Callable[..., Any]:
        """The same code, seeing wrapped globals, cells and defaults."""
        if isinstance(function, MethodType):
            return partial(self.rebuilt(function.__func__), self.wrap(function.__self__))
        if function.__globals__.get("__traced__"):
            return function
        code, scope = function.__code__, vars(builtins) | function.__globals__
        names = {name for name in _names(code) if name in scope}
        wrapped = {name: self.wrap(scope[name], name) for name in names}

        def importing(*args: Any, **kwargs: Any) -> Any:
            return self.wrap(__import__(*args, **kwargs))

        tools = vars(builtins) | {"__import__": importing, "isinstance": _is_instance}
        wrapped |= {"__traced__": True, "__builtins__": tools, "isinstance": _is_instance}
        wrapped |= {key: scope.get(key) for key in ("__name__", "__package__", "__spec__")}
        cells = tuple(
            cell if name == "__class__" or cell == CellType() else CellType(self.wrap(cell.cell_contents, name))
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
        )
        defaults = function.__defaults__ or ()
        labels = code.co_varnames[code.co_argcount - len(defaults) :]
        new = FunctionType(code, wrapped, None, tuple(map(self.wrap, defaults, labels)), cells)
        new.__kwdefaults__ = {k: self.wrap(x, k) for k, x in (function.__kwdefaults__ or {}).items()}
        return new


class Traced:
    """A value that is known, random, or both known and seen as an Array. Its own attributes are
    all private, so that they hide none of the value's."""

    __array_ufunc__ = None

    def __init__(
        self, tracer: Tracer, known: Known | None, view: Callable[[], Array] | None = None, exact: bool = False
    ) -> None:
        self._tracer, self._known, self._view, self._exact = tracer, known, view, exact

    @property
    def _value(self) -> Any:
        if self._known is None:
            sites = (x.owner.name for x in self._element() if x.op in ("latent", "parameter"))
            raise RandomInPythonError(next(sites, None))
        return self._known.value

    def _element(self) -> Expr:
        return self._array.at(*map(self._tracer.axes.index, self._array.shape))

    @cached_property
    def _array(self) -> Array:
        known = self._known
        if known is None or self._exact:
            assert self._view
            return self._view()
        if not known.is_numeric:
            raise UnreadableError(f"has a {type(known.value).__name__} where an array belongs")
        shape = np.shape(known.value)
        if self._view and (shape or known not in self._tracer.hints):
            with suppress(UnreadableError, TypeError, IndexError, ValueError):
                view = self._view()
                parts = view.at(*map(self._tracer.axes.index, view.shape))
                is_clear = (shape and known not in self._tracer.hints) or all(map(self._has_name, (x.owner for x in parts if x.op == "data")))
                if is_clear and tuple(map(size_of, view.shape)) == shape:
                    return view
        if not shape and known.is_constant and not self._has_name(known):
            return Array((), lambda: lift(known.value))
        return Array(shape_of_known(known), partial(ex.data, known))

    def _has_name(self, known: Known) -> bool:
        return bool(known.label) or known in self._tracer.hints or known.is_size

    def _length(self) -> Any:
        if self._known is None or isinstance(self._value, np.ndarray):
            return self._tracer.size(self._array.shape[0])
        return self._tracer.hold(computed("len({})", self._known))

    def __getattr__(self, name: str) -> Any:
        tracer, known = self._tracer, self._known
        if name.startswith("__") and name != "__call__":
            raise AttributeError(name)
        if known is None or known.is_numeric and not hasattr(known.value, "_fields"):
            return self._array_attribute(name)
        value = getattr(known.value, name)
        if isinstance(value, MethodType) and _package(value) not in _LIBRARIES and known.is_constant:
            return tracer.wrap(value)
        if callable(value) and not isinstance(known.value, ModuleType) and not known.is_constant:
            return partial(self._method, name)
        if isinstance(known.value, dict) and name in ("get", "items", "values"):
            return getattr({key: tracer.wrap(x, str(key)) for key, x in known.value.items()}, name)
        if known.is_constant:
            return tracer.wrap(value, name)
        return tracer.hold(computed(f"{{}}.{name}", known, label=name))

    def _array_attribute(self, name: str) -> Any:
        tracer = self._tracer
        match name:
            case "shape":
                return tuple(map(tracer.size, self._array.shape))
            case "ndim":
                return len(self._array.shape)
            case "size":
                return tracer.size(ex.product_of(self._array.shape))
            case "dtype":
                return np.asarray(self._value).dtype if self._known else ex.kind(self._element())
            case "T":
                return tracer.apply("transpose", "{}.T", [self], self)
            case "at" if self._known and self._known.is_constant:
                return _Updater(tracer, self)
            case "at":
                return Traced(tracer, None, partial(_fail, UnreadableError("uses `.at[...]` on data or on a random value. Use jnp.where")))
            case "values" | "iloc" if self._known:  # A Series.
                return tracer.apply("asarray", "np.asarray({})", [self], self)
        return partial(self._method, name)

    def _method(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if name in ("sort", "fill", "append", "extend", "pop", "update"):
            self.__setitem__(None, None)
        is_number = self._known and isinstance(self._value, int | float)
        code = f"{'np.asarray({})' if is_number else '{}'}.{name}({_holes(args, kwargs)})"
        return self._tracer.apply(name, code, [self, *args, *kwargs.values()], self, *args, **kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        assert self._known
        return self._tracer.call(self._known, *args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        tracer, known = self._tracer, self._known
        if known and not known.is_numeric and (name := tracer.known(key)):
            label = key if isinstance(key, str) else ""
            if known.is_constant and name.is_constant:
                return tracer.wrap(known.value[name.value], label)
            return tracer.hold(computed("{}[{}]", known, name, label=label))
        holes, operands = [], [self]
        for item in key if isinstance(key, tuple) else (key,):
            ends = (item.start, item.stop, item.step)[: 2 + bool(item.step)] if isinstance(item, slice) else ()
            operands += [end for end in ends if end is not None] if ends else [item]
            holes.append(":".join("" if end is None else "{}" for end in ends) if ends else "{}")
        return tracer.apply("getitem", f"{{}}[{', '.join(holes) or '()'}]", operands, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise UnreadableError("follows code that changes an array in place. Build it outside the model")

    def __len__(self) -> int:
        return int(self._length())

    def __iter__(self) -> Iterator[Any]:
        known = self._known
        if known and not hasattr(known.value, "__getitem__") or known and isinstance(known.value, dict):
            return iter(self._tracer.hold(computed("list({})", known)))
        # How many results a function has does not depend on the data.
        is_results = known and isinstance(known.value, tuple) and known.template.endswith(")")
        if (length := len(self._value) if is_results else len(self)) > _MOST_ITEMS:
            raise UnreadableError(f"follows a Python loop over {length:,} items. Use numpyro.plate")
        return (self[n] for n in range(length))

    def __contains__(self, item: Any) -> bool:
        return bool(self._tracer.apply("in", "({} in {})", [item, self]))

    def __bool__(self) -> bool:
        return self._tracer.decide(self._known or self._value)

    def _settled(self) -> Any:
        return self._tracer.settle(self._known or self._value)

    def __index__(self) -> int:
        return self._settled().__index__()

    def __int__(self) -> int:
        return int(self._settled())

    def __float__(self) -> float:
        return float(self._settled())

    def __hash__(self) -> int:
        return hash(self._settled())

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self._settled(), dtype)

    def __format__(self, spec: str) -> str:
        return format(self._settled(), spec)

    def __repr__(self) -> str:
        return format(self._settled()) if self._known else "<random>"

    def __neg__(self) -> Any:
        return self._tracer.apply("negative", "(-{})", [self], self)

    def __invert__(self) -> Any:
        return self._tracer.apply("invert", "np.invert({})", [self], self)

    def __abs__(self) -> Any:
        return self._tracer.apply("abs", "abs({})", [self], self)


def _define(method: str, symbol: str, name: str) -> None:
    def forward(left: Any, right: Any) -> Any:
        tracer = (left if isinstance(left, Traced) else right)._tracer
        if name == "add" and {tuple, list} & {type(left), type(right)}:  # Shapes are joined.
            with suppress(RandomInPythonError):
                if isinstance((left if isinstance(left, Traced) else right)._value, tuple | list):
                    return (*left, *right)
        return tracer.apply(name, f"({{}} {symbol} {{}})", [left, right], left, right)

    setattr(Traced, f"__{method}__", forward)
    setattr(Traced, f"__r{method}__", lambda right, left: forward(left, right))


for _method, _operator in _OPERATORS.items():
    _define(_method, *_operator)


@dataclass
class _Updater:
    """`array.at[key]` of a constant, as in a prior with one large entry."""

    tracer: Tracer
    array: Traced
    key: Any = None

    def __getitem__(self, key: Any) -> "_Updater":
        return _Updater(self.tracer, self.array, key)

    def __getattr__(self, name: str) -> Callable[[Any], Any]:
        def update(value: Any) -> Any:
            key, value = self.tracer.known(self.key), self.tracer.known(value)
            if not (key and value and key.is_constant and value.is_constant):
                raise UnreadableError("uses `.at[...]` with data or a random value. Use jnp.where")
            place = jnp.asarray(self.array._value).at[key.value]
            return self.tracer.wrap(np.asarray(getattr(place, name)(value.value)))

        return update


def shape_of_known(known: Known) -> tuple[Expr, ...]:
    shape = np.shape(known.value)
    sizes = ["len({})", *(f"np.shape({{}})[{axis}]" for axis in range(1, len(shape)))]
    is_always = known.is_constant or "keepdims" in known.template
    return tuple(
        ONE if is_always and size == 1 else ex.data(Known(size, code, (known,)))
        for size, code in zip(shape, sizes, strict=False)
    )


def known_of(expr: Expr) -> Known:
    """A size, or a condition on sizes, as code."""
    operands = tuple(map(known_of, expr.args))
    if expr.op in ("number", "truth"):
        return constant(expr.owner)
    if expr.op == "data":
        return computed("{}" + "[{}]" * len(operands), expr.owner, *operands) if operands else expr.owner
    return computed("{}({{}}, {{}})".format(expr.op) if expr.op.isalpha() else f"({{}} {expr.op} {{}})", *operands)


def _is_amount_of_data(known: Known) -> bool:
    if known.template != "len({})" or known.is_constant:
        return False
    items = known.operands[0].value
    return not isinstance(items, tuple | dict)


def _holes(args: Any, kwargs: dict[str, Any]) -> str:
    return ", ".join(["{}"] * len(args) + [f"{key}={{}}" for key in kwargs])


def _package(value: Any) -> str:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    module = module or type(value).__module__
    return module.rpartition(".")[0] if ".symbolic.reading." in module else module.partition(".")[0]


def _library_code(value: Any) -> str:
    """What to call a library's function in the module that is written, if it is public."""
    name = getattr(value, "__name__", "")
    if hasattr(np, name) and value in (getattr(np, name), getattr(jnp, name, None)):
        return f"np.{name}"
    for module in ("math", "numpy.linalg", "scipy.special", "jax.nn", "jax.numpy", "jax.scipy.special"):
        if getattr(import_module(module), name, None) is value:
            return f"{module.replace('numpy.linalg', 'np.linalg')}.{name}"
    return ""


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names(inner) if isinstance(inner, CodeType) else ()


def _is_instance(value: Any, kinds: Any) -> bool:
    def bare(x: Any) -> Any:
        return tuple(map(bare, x)) if isinstance(x, tuple) else x._value if isinstance(x, Traced) else x

    return isinstance(bare(value), bare(kinds))


def _fail(error: Exception) -> Any:
    raise error
