"""How this package's loops are compiled. Every use of Numba's private API is in this file."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import caching, cgutils, config
from numba.extending import register_jitable

# In compiled code `int` keeps a narrow or unsigned type, which then fails to mix with others.
as_int: Callable[[Any], Any] = np.int64

# All that compiled code may draw on. Only its own loops draw on validation.
_LAYERS = ("model", "samplers", "validation")

# It is called before each loop is compiled, and may raise to spare its thread the wait.
before_compiling: ContextVar[Callable[[], None]] = ContextVar("compiling", default=lambda: None)

item_pointer = cgutils.get_item_pointer
# The cores that this process may use, which can be fewer than the machine's.
NUM_CORES: int = config.NUMBA_DEFAULT_NUM_THREADS  # type: ignore[attr-defined]


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop that Python calls. It releases the GIL, and is cached where it can be."""
    # Numba checks only the function's own file for changes, and would go on running an old copy
    # of a conditional or a constant that it had inlined. The name is part of the cache's key.
    layers = [layer for layer in _LAYERS if layer != "validation" or layer in function.__module__]
    function.__qualname__ += f"_{_source_digest(*layers)}"
    options: Any = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(function, **options)
    with suppress(RuntimeError):  # No folder is writable.
        dispatcher._cache = _OptionalCache(function)
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled loops use a function at no cost. It stays plain Python, and cannot allocate."""
    return register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function)


class _OptionalCache(caching.FunctionCache):
    """A full disk costs the next run a compilation, and this one nothing."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if (found := super().load_overload(sig, target_context)) is None:
            before_compiling.get()()
            _say_once()
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            with suppress(OSError):
                self.flush()  # The index must not name a file that was not written.


@cache
def _say_once() -> None:
    logging.getLogger("sttm").info("Compiling for this machine. Later runs will start sooner.")


@cache
def _source_digest(*layers: str) -> str:
    digest = hashlib.sha256()
    for layer in layers:
        for path in sorted((Path(__file__).parents[2] / layer).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:8]
