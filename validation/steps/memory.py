"""What a step can keep between calls: find it, put it back, and tell when two states are equal."""

import marshal
import random
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from itertools import repeat
from operator import is_
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from ..exact.user_code import code_words, is_library
from .unread import Unread

GENERATORS = np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random

_ATOMS = {int, float, bool, str, bytes, complex, type(None), type(...)}
_NUMPY_ATOMS = {np.dtype(code).type for code in "?bhilqBHILQefd"}
_CURSORS: tuple[type, ...] = type(iter([])), type(iter(np.zeros(0)))
_MOST_TOKENS = 20_000
_ABSENT = object()


class _Store(NamedTuple):
    """Something that can be changed in place, and what it held at first."""

    read: Callable[[], list[Any]]
    write: Callable[[list[Any]], Any]
    first: list[Any]


class Memory:
    """All that these functions and data refer to, short of what libraries own.

    Attributes:
        words: Every name in their code.
        namespaces: The globals of that code, by their `id`.
        generators: The random generators among them.
    """

    def __init__(self, *roots: Any) -> None:
        self.words: set[str] = set()
        self.namespaces: dict[int, dict[str, Any]] = {}
        self._stores: list[_Store] = []
        self._arrays: list[tuple[Any, bytes]] = []
        self._known: dict[int, Any] = {}
        waiting = list(roots)
        while waiting:
            if type(item := waiting.pop()) not in _ATOMS and id(item) not in self._known:
                self._known[id(item)] = item
                with suppress(Exception):  # A user's __getattr__ may raise anything.
                    waiting += self._watch(item)
        self.generators = [item for item in self._known.values() if isinstance(item, GENERATORS)]

    def changes(self) -> list[Any]:
        """What is no longer as it was at first."""
        return [*self._changed_stores(), *self._changed_arrays()]

    def restore(self) -> None:
        for number, _ in self._changed_stores():
            self._stores[number].write(self._stores[number].first)
        for number, _ in self._changed_arrays():
            array, first = self._arrays[number]
            array[...] = np.frombuffer(first, array.dtype).reshape(array.shape)

    def fingerprint(self, state: Any) -> bytes | None:
        """Equal only for states that no code can tell apart. None if part of it cannot be read."""
        walk = _Walk(self._known)
        try:
            walk.add_whole(state)
        except Exception:
            return None
        return blake2b(marshal.dumps(walk.tokens, 2), digest_size=16).digest()

    def _changed_stores(self) -> list[tuple[int, list[Any]]]:
        return [
            (number, now)
            for number, (read, _, first) in enumerate(self._stores)
            if len(now := read()) != len(first) or not all(map(is_, now, first))
        ]

    def _changed_arrays(self) -> list[tuple[int, bytes]]:
        arrays = enumerate(self._arrays)
        return [(number, now) for number, (x, first) in arrays if (now := x.tobytes()) != first]

    def _store(self, read: Callable[[], list[Any]], write: Callable[..., Any]) -> list[Any]:
        self._stores.append(_Store(read, write, read()))
        return self._stores[-1].first

    def _watch(self, item: Any) -> Iterable[Any]:
        """Note what can change in this item, and return what it refers to."""
        found: list[Any] = []
        match item:
            case np.ndarray() if item.dtype == object:
                return self._store(lambda: list(item.flat), partial(_refill_array, item))
            case np.ndarray():
                self._arrays += [(item, item.tobytes())] * bool(item.flags.writeable)
                return []
            case dict():
                found += self._store(lambda: [*item, *item.values()], partial(_refill, item))
            case list() | set() | deque():
                found += self._store(partial(list, item), partial(_refill, item))
            case tuple() | frozenset():
                found += item
            case partial():
                return [item.func, item.args, *item.keywords.values()]
            case MethodType() | staticmethod() | classmethod():
                return [item.__func__, getattr(item, "__self__", None)]
            case property():
                return [item.fget, item.fset]
            case CellType():
                return self._attributes(item, ["cell_contents"])
            case SimpleNamespace():
                return [vars(item)]
        owner = "__name__" if isinstance(item, ModuleType) else "__module__"
        if is_library(getattr(item, owner, "builtins")):
            return found
        if isinstance(item, FunctionType):
            words = sorted({word for word in code_words(item.__code__) if isinstance(word, str)})
            self.words.update(words)
            found += self._names(item.__globals__, words)
            found += [item.__closure__, item.__defaults__, item.__kwdefaults__]
        elif isinstance(item, ModuleType):
            return self._names(vars(item), [x for x in vars(item) if not x.startswith("__")])
        elif isinstance(item, type):
            methods = [x for x in vars(item).values() if isinstance(x, FunctionType)]
            names = [name for name in vars(item) if not name.startswith(("__", "_abc"))]
            names = [name for name in names if not isinstance(vars(item)[name], FunctionType)]
            return [*methods, *item.__bases__, *self._attributes(item, names)]
        elif is_library(type(item).__module__):  # A wrapper, as from functools.cache or jax.jit.
            return [getattr(item, "__wrapped__", None)]
        slots = [name for kind in type(item).__mro__ for name in vars(kind).get("__slots__", ())]
        found += self._attributes(item, slots) if slots else []
        return [*found, type(item), getattr(item, "__dict__", None)]

    def _names(self, namespace: dict[str, Any], names: list[str]) -> list[Any]:
        def write(values: list[Any]) -> None:
            for name, value in zip(names, values, strict=True):
                namespace.pop(name, None) if value is _ABSENT else namespace.update({name: value})

        self.namespaces[id(namespace)] = namespace
        return self._store(lambda: list(map(namespace.get, names, repeat(_ABSENT))), write)

    def _attributes(self, item: Any, names: list[str]) -> list[Any]:
        def get(name: str, default: Any) -> Any:
            try:
                return vars(item)[name] if isinstance(item, type) else getattr(item, name)
            except AttributeError, KeyError, ValueError:
                return default

        def write(values: list[Any]) -> None:
            for name, value in zip(names, values, strict=True):
                if get(name, _ABSENT) is not value:
                    delattr(item, name) if value is _ABSENT else setattr(item, name, value)

        return self._store(lambda: list(map(get, names, repeat(_ABSENT))), write)


def _refill(container: Any, items: list[Any]) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, value in zip(items, items[len(items) // 2 :], strict=False):
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(items)


def _refill_array(array: Any, items: list[Any]) -> None:
    for place, item in zip(np.ndindex(array.shape), items, strict=True):
        array[place] = item


class _Walk:
    """Writes out objects as tokens, with which of them are one and the same."""

    def __init__(self, known: dict[int, Any]) -> None:
        self.tokens: list[Any] = []
        self._known, self._seen = known, dict[int, tuple[int, Any]]()
        self._cursors: list[Any] = []

    def add_whole(self, state: Any) -> None:
        self._add("state", [state])
        # Items that a loop has passed matter only if other code can reach the sequence.
        for number, (sequence, place) in enumerate(self._cursors):
            if id(sequence) in self._seen or id(sequence) in self._known:
                self._add("cursor", (number, sequence, place))

    def _add(self, whole: Any, parts: Any) -> None:
        # Half of a check's time goes here, so the usual kinds come first and make no call.
        put, known, seen = self.tokens.append, self._known, self._seen
        if len(self.tokens) > _MOST_TOKENS:
            raise OverflowError
        put((whole, len(parts), None))
        for item in parts:
            kind = type(item)
            if kind in _ATOMS:
                put(item)
            elif kind is tuple:
                self._add("tuple", item)
            elif kind in _NUMPY_ATOMS:
                put((id(kind), item.item()))
            elif (address := id(item)) in known:
                put(("known", address))
            elif address in seen:
                put(("seen", seen[address][0]))
            elif kind is np.ndarray and item.base is None and not item.dtype.hasobject:
                seen[address] = len(seen), item
                put((item.dtype.str, item.shape, item.strides, item.tobytes()))
            elif kind is Unread:
                put(("unread", item._name))
            elif _is_fixed(item):
                known[address] = item  # Its address must not be used again.
                put(("known", address))
            else:
                seen[address] = len(seen), item
                self._add(id(kind), item if kind is list else self._parts(item))

    def _parts(self, item: Any) -> Any:
        kind = type(item)
        if kind is np.ndarray:
            layout = item.dtype.str, item.shape, item.strides
            if isinstance(item.base, np.ndarray):
                return layout, item.base, item.ctypes.data - item.base.ctypes.data
            return layout, item.ravel().tolist() if item.dtype.hasobject else item.tobytes()
        if kind is set:
            return item
        if kind is dict:
            return [*item, *item.values()]
        if kind is FunctionType:
            return (
                item.__code__,
                item.__closure__,
                item.__defaults__,
                item.__kwdefaults__,
                vars(item),
            )
        if kind is CellType:
            return [item.cell_contents] if item != CellType() else []
        if kind is MethodType:
            return item.__func__, item.__self__
        rebuild, arguments, *rest = item.__reduce_ex__(4)
        if kind in _CURSORS and rest and _is_own_row(sequence := arguments[0]):
            self._cursors.append((sequence, rest[0]))
            return list(sequence[rest[0] :])
        return rebuild, arguments, *rest[:1], *(tuple(items or ()) for items in rest[1:3])


def _is_fixed(item: Any) -> bool:
    if type(item) is BuiltinFunctionType:
        return isinstance(item.__self__, ModuleType | None)
    return item is _ABSENT or isinstance(item, (type, ModuleType, CodeType, np.ufunc))


def _is_own_row(sequence: Any) -> bool:
    if type(sequence) is np.ndarray:
        return sequence.ndim == 1 and sequence.base is None
    return type(sequence) is list
