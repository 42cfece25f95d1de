"""Cut a failing case down to one that a person can work through by hand."""

import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import takewhile

import jax
import numpy as np

from sttm.model.errors import InputError

from .cases import Case, as_data, smaller_cases
from .claims import Claims
from .comparison import Comparison, Fault
from .keeping import KeptClaims

# With kept parameters each attempt searches for their values anew, at several times the cost.
_ATTEMPTS, _KEPT_ATTEMPTS = 60, 10


def case_size(claims: Claims) -> tuple[int, ...]:
    """Cases are ranked by their variables, the values of those, their parameters, their data."""
    cells = sum(parameter.size for parameter in claims.joint.parameters.values())
    data = sum(map(np.size, jax.tree.leaves(claims.args)))
    return len(claims.sizes), int(claims.sizes.sum()), cells, data


class Shrinker:
    """Takes any smaller case that shows the same fault, until there is none."""

    def __init__(
        self,
        shrink: Callable[[Case], Iterable[Case]] | None,
        compare: Callable[[Case], Comparison],
        faults: set[Fault],
    ) -> None:
        self._smaller, self._compare, self._faults = shrink, compare, faults
        self.tried: dict[str, Comparison | None] = {}

    def shrink(self, fault: Fault, best: Comparison) -> Comparison:
        attempts = _KEPT_ATTEMPTS if isinstance(best.claims, KeptClaims) else _ATTEMPTS
        smaller, limit = self._smaller or (lambda args: ()), len(self.tried) + attempts
        if smaller is smaller_cases:
            smaller = partial(smaller_cases, original=best.claims.args)
        while True:
            within = takewhile(lambda _: len(self.tried) < limit, smaller(best.claims.args))
            for found in map(self._try, within):
                if found and _is_simpler(fault, found, best):
                    best = found
                    break
            else:
                return best

    def _try(self, args: Case) -> Comparison | None:
        if (key := repr(as_data(args))) not in self.tried:
            self.tried[key] = None
            # Neither the model nor the conditionals need accept a case that was never given, so
            # one that shows a fault of its own is not to be trusted.
            with suppress(InputError), warnings.catch_warnings(action="ignore"):
                found = self._compare(args)
                self.tried[key] = found if self._faults.issuperset(found.faults) else None
        return self.tried[key]


def _is_simpler(fault: Fault, found: Comparison, best: Comparison) -> bool:
    if fault not in found.faults or case_size(found.claims) >= case_size(best.claims):
        return False
    # A cut can break a conditional in a way of its own, which is not the fault being shown.
    first, second = (re.split(r"[:\[]", x.faults[fault].problem or "")[0] for x in (found, best))
    return first == second
