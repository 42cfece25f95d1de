"""Call a user's conditionals, and make sense of what they return."""

from collections.abc import Callable, Collection, Iterable, Mapping
from fractions import Fraction
from functools import cached_property
from math import inf, isnan, log
from numbers import Rational
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.errors import InputError
from sttm.validation.collapsing import CollapsedJoint
from sttm.validation.jax_internals import in_float64
from sttm.validation.user_code import describe_error, is_low_precision
from sttm.validation.weights import (
    FLOAT32_TOLERANCE,
    TOLERANCE,
    Probabilities,
    Weights,
    normalise,
    probabilities,
)

Conditionals = Mapping[str, Callable[..., Any]]

# The key of weights that were not split into factors.
WHOLE = ""


class Answers(NamedTuple):
    """What one site's conditional said at n pairs of a configuration and a variable."""

    variables: NDArray[np.int64]  # (n,)
    configurations: NDArray[np.int64]  # (n, variables)
    factors: list[dict[str, Weights]]  # empty where the call went wrong
    problems: dict[int, str]  # what went wrong, by row
    logs: dict[str, NDArray[np.float64]]  # (n, values) for each key, 0 where it was not given
    log_probabilities: NDArray[np.float64]  # (n, values), NaN where the call went wrong


class _UnusableError(Exception):
    """A conditional returned something that is not a set of weights."""


class Claims:
    """Conditionals on one case, beside the joint that they ought to come from."""

    def __init__(
        self,
        model: Callable[..., Any],
        conditionals: Conditionals,
        args: tuple[Any, ...],
        log_weights: bool | Collection[str] = False,
        tolerance: float | None = None,
    ) -> None:
        if not isinstance(conditionals, Mapping) or not all(map(callable, conditionals.values())):
            raise InputError("conditionals must be a dict from site names to functions.")
        if not isinstance(log_weights, bool | Collection):
            raise InputError(f"log_weights must be True or a list of sites, not {log_weights!r}.")
        if isinstance(log_weights, bool):
            log_weights = list(conditionals) if log_weights else []
        self._in_logs = {log_weights} if isinstance(log_weights, str) else set(log_weights)
        if stray := self._in_logs - set(conditionals):
            raise InputError(f"log_weights names {min(stray)!r}, which has no conditional.")
        if tolerance is not None and not 0 < tolerance < 1:
            raise InputError(f"tolerance must lie between 0 and 1, not {tolerance!r}.")
        self.joint = CollapsedJoint(model, args)
        self.conditionals, self.args, self.space = conditionals, args, self.joint.space
        self.low_precision, self._tolerance = self.joint.low_precision, tolerance

    @property
    def tolerance(self) -> float:
        """The relative difference that is put down to rounding."""
        return self._tolerance or (FLOAT32_TOLERANCE if self.low_precision else TOLERANCE)

    @cached_property
    def variables(self) -> dict[str, NDArray[np.int64]]:
        """The variables of each site that has a conditional, in the order of the declaration."""
        owners = np.array([site for site, _ in self.space.variables], object)
        sites = [site for site in self.space.sites if site in self.conditionals and site in owners]
        return {site: np.flatnonzero(owners == site) for site in sites}

    @cached_property
    def everywhere(self) -> dict[str, Answers]:
        """Each site's answers at every configuration, for each of its variables in turn."""
        every = self.space.configurations()
        return {
            site: self.ask(site, np.tile(own, len(every)), np.repeat(every, len(own), axis=0))
            for site, own in self.variables.items()
        }

    @cached_property
    def true_factors(self) -> dict[str, NDArray[np.float64]]:
        """The log of each factor of the joint, at every configuration."""
        return self.joint.log_factors(self.space.configurations())

    @cached_property
    def tables(self) -> dict[int, NDArray[np.float64]]:
        """For each variable, (configurations, values) the claimed log probabilities."""
        return {
            variable: self.everywhere[site].log_probabilities[position :: len(own)]
            for site, own in self.variables.items()
            for position, variable in enumerate(own.tolist())
        }

    def probabilities_at(self, number: int, variable: int) -> Probabilities:
        """One row of `tables`, as fractions where that is possible."""
        site = self.space.variables[variable][0]
        own = self.variables[site].tolist()
        factors = self.everywhere[site].factors[number * len(own) + own.index(variable)]
        return probabilities(list(factors.values()), self.low_precision)

    def require_answers(self) -> None:
        """Refuse conditionals that fail at a possible configuration."""
        possible = sum(self.true_factors.values(), np.zeros(self.space.size)) > -inf
        for site, answers in self.everywhere.items():
            for row, problem in answers.problems.items():
                if possible[row // len(self.variables[site])]:
                    place = self.space.describe(answers.configurations[row])
                    index = self.space.variables[answers.variables[row]][1]
                    raise InputError(f"At {place}, the conditional of {site}[{index}] {problem}")

    def ask(self, site: str, variables: NDArray[Any], configurations: NDArray[Any]) -> Answers:
        """Call a site's conditional, on fresh arrays each time, with JAX in float64."""
        conditional, width = self.conditionals[site], self.space.sites[site].width
        arrays = self.space.values(configurations)
        factors: list[dict[str, Weights]] = []
        problems: dict[int, str] = {}
        logs = {WHOLE: np.zeros((len(variables), width))}
        with in_float64(), np.errstate(all="ignore"):
            for row, variable in enumerate(variables.tolist()):
                values = {name: array[row, ...].copy() for name, array in arrays.items()}
                try:
                    result = conditional(values, self.space.variables[variable][1], *self.args)
                    factors.append(self._read(result, width, site in self._in_logs))
                except (Exception, SystemExit) as error:
                    factors.append({})
                    unusable = isinstance(error, _UnusableError)
                    problems[row] = str(error) if unusable else describe_error(error)
                for key, weights in factors[-1].items():
                    if key not in logs:
                        logs[key] = np.zeros_like(logs[WHOLE])
                    logs[key][row] = weights.logs
        total = normalise(sum(logs.values()))
        for row in np.flatnonzero(np.isnan(total[:, 0])).tolist():
            problems[row] = "gave every value the weight 0."
        total[list(problems)] = np.nan
        return Answers(variables, configurations, factors, problems, logs, total)

    def _read(self, result: Any, width: int, in_logs: bool) -> dict[str, Weights]:
        if not isinstance(result, Mapping):
            return {WHOLE: self._read_weights(result, width, in_logs, "")}
        if not result or not all(key and isinstance(key, str) for key in result):
            raise _UnusableError(
                f"returned a dict with the keys {list(result)}. Key each factor by the name of "
                "the parameter that it integrates out."
            )
        # A factor that is the same for every value may be given as one number.
        return {
            key: self._read_weights(
                factor if np.iterable(factor) else [factor] * width, width, in_logs, f" for {key!r}"
            )
            for key, factor in result.items()
        }

    def _read_weights(self, given: Any, width: int, in_logs: bool, where: str) -> Weights:
        if isinstance(given, str | bytes | set | Mapping) or not np.iterable(given):
            raise _UnusableError(f"returned {given!r:.60}{where}, not a list of {width} weights.")
        if hasattr(given, "tolist"):
            self.low_precision |= is_low_precision(given)
            numbers = given.tolist()
        else:
            numbers = [self._plain(number) for number in given]
        if len(numbers) != width:
            raise _UnusableError(
                f"returned {len(numbers)} weights{where}: the wrong length for {width} values."
            )
        logs = [_log_weight(number, in_logs, where) for number in numbers]
        if in_logs or any(type(number) is float for number in numbers):
            return Weights(logs)
        return Weights(logs, [Fraction(int(n.numerator), int(n.denominator)) for n in numbers])

    def _plain(self, number: Any) -> Any:
        if not hasattr(number, "tolist"):
            return number
        self.low_precision |= is_low_precision(number)
        return number.tolist()


def require_known_sites(conditionals: Conditionals, cases: Iterable[Claims]) -> None:
    """Refuse a conditional that no case would call, since it would pass unchecked."""
    latents = {site for claims in cases for site, _ in claims.space.variables}
    if unknown := [site for site in conditionals if site not in latents]:
        raise InputError(
            f"There is a conditional for {unknown[0]!r}, but no case has a discrete latent site of "
            f"that name. The latent sites are {sorted(latents)}."
        )


def _log_weight(number: Any, in_logs: bool, where: str) -> float:
    is_float = isinstance(number, float)
    if not is_float and not isinstance(number, Rational):
        raise _UnusableError(f"returned {number!r:.60}{where}, not a float or a fraction.")
    if is_float and (isnan(number) or number == inf):
        raise _UnusableError(f"returned {'NaN' if isnan(number) else 'infinity'}{where}.")
    if in_logs:
        return float(number)
    if number < 0:
        raise _UnusableError(
            f"returned the negative weight {number}{where}. For log weights, set log_weights=True."
        )
    if number == 0:
        return -inf
    # A fraction can be far outside the range of a float.
    return log(number) if is_float else log(number.numerator) - log(number.denominator)
