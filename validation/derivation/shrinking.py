"""Cut a failing case down to one that a person can work through by hand."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import takewhile

from sttm.model.errors import InputError

from .cases import Case, as_data
from .claims import Claims
from .comparison import Comparison, Fault

_ATTEMPTS = 60


def case_size(claims: Claims) -> tuple[int, int, int]:
    """Cases are ranked by their variables, then the values of those, then their parameters."""
    cells = sum(parameter.size for parameter in claims.joint.parameters.values())
    return len(claims.space.sizes), int(claims.space.sizes.sum()), cells


class Shrinker:
    """Takes any smaller case that shows the same fault, until there is none."""

    def __init__(
        self, shrink: Callable[[Case], Iterable[Case]], compare: Callable[[Case], Comparison]
    ) -> None:
        self._smaller, self._compare = shrink, compare
        self.tried: dict[str, Comparison | None] = {}

    def shrink(self, fault: Fault, best: Comparison, limit: int | None = None) -> Comparison:
        limit = limit or len(self.tried) + _ATTEMPTS
        for args in takewhile(lambda _: len(self.tried) < limit, self._smaller(best.claims.args)):
            if (key := repr(as_data(args))) not in self.tried:
                self.tried[key] = None
                with suppress(InputError):  # A model need not accept a case that was never given.
                    self.tried[key] = self._compare(args)
            found = self.tried[key]
            if found and fault in found.faults and case_size(found.claims) < case_size(best.claims):
                return self.shrink(fault, found, limit)
        return best
