"""How this package's loops are compiled."""

import hashlib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# In compiled code `int` keeps a narrow or unsigned type, which then fails to mix with others.
as_int: Callable[[Any], Any] = np.int64


def compiled(function: Function) -> Function:
    """Compile a loop that Python calls. It releases the GIL, and is cached on disk."""
    # Numba checks only the function's own file for changes, and would go on running an old copy
    # of a conditional that it had inlined. The name is part of the cache's key.
    function.__qualname__ += f"_{_source_digest()}"
    return cast(Function, numba.njit(function, cache=True, nogil=True, error_model="numpy"))


def inlined(function: Function) -> Function:
    """Let compiled loops use a function at no cost. It stays plain Python, and cannot allocate."""
    return register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function)


@cache
def _source_digest() -> str:
    """A fingerprint of every file that holds compiled code."""
    digest = hashlib.sha256()
    for package in ("sttm.model", "sttm.samplers"):
        for path in sorted(files(package).iterdir(), key=lambda path: path.name):
            source = path.read_bytes() if path.name.endswith(".py") else b""
            if b"@compiled" in source or b"@inlined" in source or b"@intrinsic" in source:
                digest.update(source)
    return digest.hexdigest()[:8]
