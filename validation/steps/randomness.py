"""Notice randomness that does not come from the generator that the step was given."""

import os
import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from ..exact.user_code import is_library
from .generator import ScriptedGenerator
from .memory import GENERATORS, Memory
from .runs import Refusal, Run

_MAKERS = {"default_rng", "Generator", "RandomState", "Random", "SystemRandom", "urandom"}
_MAKERS |= {"secrets", "PRNGKey", "jax"}
_OWN = "a generator of its own"


class OtherRandomness:
    """Watches the generators that exist, and can watch a run for any that it makes.

    Attributes:
        suspected: Whether the step's code names a way to make one.
    """

    def __init__(self, memory: Memory) -> None:
        self.suspected = not memory.words.isdisjoint(_MAKERS)
        self._own = [x for x in memory.generators if _is_foreign(x)]
        self._first = self._states()

    def require_unused(self) -> None:
        for (source, state), (_, first) in zip(self._states(), self._first, strict=True):
            if state != first:
                raise _refusal(source)

    @contextmanager
    def watching(self, run: Run) -> Iterator[None]:
        """Look at every call and return, which about doubles the time that a run takes."""

        def watch(frame: FrameType, event: str, function: Any) -> None:
            module = frame.f_globals.get("__name__")
            if event == "c_call":
                if function is os.urandom or isinstance(function.__self__, random.Random):
                    run.stopped = run.stopped or _refusal(f"Python's `random`, or {_OWN}")
            elif event == "call" and str(module).startswith("jax._src.random"):
                run.stopped = run.stopped or _refusal("jax.random")
            elif event == "return" and not is_library(module):
                variables = function, *frame.f_locals.values()
                if any(map(_is_foreign, variables)):
                    run.stopped = run.stopped or _refusal(_OWN)

        if sys.getprofile() is not None:  # A profiler's hook could not be put back.
            yield
            return
        sys.setprofile(watch)
        try:
            yield
        finally:
            sys.setprofile(None)

    def _states(self) -> list[tuple[str, Any]]:
        return [
            ("np.random's global state", pickle.dumps(np.random.get_state(legacy=False))),  # noqa: NPY002
            ("Python's `random`", random.getstate()),
            *((_OWN, pickle.dumps(x)) for x in self._own if type(x) is not random.SystemRandom),
        ]


def _is_foreign(value: Any) -> bool:
    return issubclass(type(value), GENERATORS) and type(value) is not ScriptedGenerator


def _refusal(source: str) -> Refusal:
    return Refusal(f"draws from {source}. Take every draw from the `rng` that it is given.")
