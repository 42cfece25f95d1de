"""Cases made from the user's: smaller ones to show a fault, and milder ones to bring one out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import jax
import numpy as np

from ..derivation.cases import Case, describe_case, smaller_cases
from .judging import CUT_BY_ROUNDING
from .report import CaseResult

# The result on a case, unless that is refused or has an outcome less probable than the number.
Check = Callable[[Case, float], CaseResult | None]

_MOST_CUTS = 6
_DIVISORS = 2, 4, 16, 64, 1024
# Smaller whole numbers may be ids, which would all become 0.
_LEAST_COUNT = 10
_ENOUGH_OUTCOMES = 15


def shrink(failure: CaseResult, check: Check) -> CaseResult:
    """The smallest case that cuts lead to, on which a probability is still wrong."""
    best, smaller, tried = failure, smaller_cases(failure.args), set[str]()
    while _is_drift(failure) and len(tried) < _MOST_CUTS and (args := next(smaller, None)):
        # Each try traces the model anew, so each size gets one.
        if (shapes := repr([np.shape(leaf) for leaf in jax.tree.leaves(args)])) in tried:
            continue
        tried.add(shapes)
        found = check(args, 0.0)
        if found and found.num_outcomes < best.num_outcomes and _is_drift(found):
            best, smaller = found, smaller_cases(args, failure.args)
    return best


def settle_faint(result: CaseResult, check: Check, names: Sequence[str]) -> None:
    """Leave no pass standing on outcomes that were too improbable to judge.

    On well separated data a wrong formula changes only those. They are judged on milder data, and
    without any, enough others must have been judged for an error to show.
    """
    is_cut = result.undecided == CUT_BY_ROUNDING
    if not (is_cut or (result.ok and result.num_faint)):
        return
    cause = (
        f"{result.num_faint:,} of the {result.num_outcomes:,} {result.noun}s for "
        f"{describe_case(result.args, names)} have probabilities under {result.resolution:.0g}, "
        "too small for the step's arithmetic to show an error."
    )
    for args in _milder_cases(result.args):
        if (found := check(args, 10 * result.resolution)) and found.ok:
            if found.num_outcomes >= result.num_outcomes:
                result.milder, result.undecided = args, None
                return
        elif found:
            # That is no proof: the step may hold its own copy of the data.
            result.undecided = (
                f"{CUT_BY_ROUNDING if is_cut else cause} The step does not pass on the milder "
                f"case {describe_case(args, names)}. Check that one to see why."
            )
            return
    judged = result.num_outcomes - result.num_faint
    if not is_cut and judged <= min(result.num_faint, _ENOUGH_OUTCOMES):
        result.undecided = f"{cause} Use less extreme data or priors."


def _is_drift(result: CaseResult) -> bool:
    """A cut can make a step raise or leave the support, which is not the fault being shown."""
    return bool(result.counterexample and result.counterexample.posterior)


def _milder_cases(args: Case) -> Iterator[Case]:
    """The case with one array of measurements or counts scaled down, or all, the least first."""
    places = [place for place, argument in enumerate(args) if _is_measured(argument)]
    choices = [[place] for place in places] + [places] * (len(places) > 1)
    for divisor in _DIVISORS:
        for chosen in choices:
            yield tuple(_divide(x, divisor) if k in chosen else x for k, x in enumerate(args))


def _is_measured(argument: Any) -> bool:
    with suppress(ValueError):  # A list may be ragged.
        if isinstance(argument, np.ndarray | jax.Array | list):
            array = np.asarray(argument)
            is_count = array.dtype.kind in "iu" and array.max(initial=0) >= _LEAST_COUNT
            return array.dtype.kind == "f" or bool(is_count)
    return False


def _divide(argument: Any, divisor: int) -> Any:
    array = np.asarray(argument)
    result = array / divisor
    # Counts stay whole, also if they are held as floats, until they are too small to differ.
    is_whole = (array % 1 == 0).all() and array.min(initial=0) >= 0
    if array.dtype.kind != "f" or (is_whole and result.max(initial=0) >= 2):
        result = np.ceil(array / min(divisor, array.max() / 2)).astype(array.dtype)
    return result.tolist() if isinstance(argument, list) else result
