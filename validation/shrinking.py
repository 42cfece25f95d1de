"""Cut a failing case down to one that a person can work through by hand."""

from collections.abc import Callable, Iterable

from sttm.model.errors import InputError
from sttm.validation.cases import Case, as_data
from sttm.validation.claims import Claims
from sttm.validation.comparison import Comparison, Fault

_ATTEMPTS = 60


def case_size(claims: Claims) -> tuple[int, int, int]:
    """Cases are ranked by their variables, then the values of those, then their parameters."""
    cells = sum(parameter.size for parameter in claims.joint.parameters.values())
    return len(claims.space.sizes), int(claims.space.sizes.sum()), cells


class Shrinker:
    """Takes any smaller case that shows the same fault, until there is none."""

    def __init__(
        self,
        shrink: Callable[[Case], Iterable[Case]],
        compare: Callable[[Case], Comparison],
        known: list[Comparison],
    ) -> None:
        self._smaller, self._compare = shrink, compare
        self._known = list(known)
        self._tried: dict[str, Comparison | None] = {repr(as_data(c.claims.args)): c for c in known}

    def shrink(self, fault: Fault, best: Comparison) -> Comparison:
        limit = len(self._tried) + _ATTEMPTS
        while True:
            for args in self._smaller(best.claims.args):
                if len(self._tried) >= limit:
                    return best
                found = self._attempt(args)
                if (
                    found
                    and fault in found.faults
                    and case_size(found.claims) < case_size(best.claims)
                ):
                    best = found
                    break
            else:
                return best

    def comparisons(self) -> list[Comparison]:
        """Those of the given and the smaller cases that gave usable weights, smallest first."""
        usable = (c for c in self._known if not any(x.problem for x in c.faults.values()))
        return sorted(usable, key=lambda c: case_size(c.claims))

    def _attempt(self, args: Case) -> Comparison | None:
        if (key := repr(as_data(args))) not in self._tried:
            try:
                self._known.append(self._compare(args))
                self._tried[key] = self._known[-1]
            except InputError:  # The model need not accept a case that its author never gave.
                self._tried[key] = None
        return self._tried[key]
