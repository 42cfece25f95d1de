"""Call a user's conditionals, and make sense of what they return."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.errors import InputError

from ..exact.collapsing import CollapsedJoint, rule_out
from ..exact.jax_internals import in_float64
from ..exact.user_code import describe_error, reaches_low_precision
from . import weights
from .weights import WHOLE, UnusableError, Weights, normalise, read_factors

Logs = dict[str, NDArray[np.float64]]
Conditionals = Mapping[str, Callable[..., Any]]


class Answers(NamedTuple):
    """What one site's conditional said at n pairs of a configuration and a variable.

    Each (n,) mask is false wherever the configuration is impossible.
    """

    variables: NDArray[np.int64]  # (n,)
    configurations: NDArray[np.int64]  # (n, variables)
    factors: list[dict[str, Weights]]  # empty where the call went wrong
    problems: dict[int, str]  # what went wrong, by row
    logs: Logs  # (n, values) for each key, 0 where it was not given
    true: Logs  # the same for each factor of the joint
    log_probabilities: NDArray[np.float64]  # (n, values), NaN where the call went wrong
    errors: NDArray[np.float64]  # (n,) the largest error in one of those
    possible: NDArray[np.bool_]
    lossy: NDArray[np.bool_]  # some number left the range of a float
    unusable: NDArray[np.bool_]  # there is a problem that is not due to that
    wrong: NDArray[np.bool_]
    undecided: NDArray[np.bool_]  # rounding hides whether the weights are right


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
        self.low_precision = self.joint.low_precision or reaches_low_precision(dict(conditionals))
        self._tolerance = tolerance

    @property
    def epsilon(self) -> float:
        return float(np.finfo(np.float32 if self.low_precision else np.float64).eps)

    @property
    def tolerance(self) -> float:
        """The error in a log probability that rounding can explain."""
        if self.low_precision and not self._tolerance:
            return weights.FLOAT32_TOLERANCE + 4 * self.epsilon * self.joint.magnitude
        return (self._tolerance or weights.TOLERANCE) + 4e-15 * self.joint.magnitude

    @cached_property
    def variables(self) -> dict[str, NDArray[np.int64]]:
        """The variables of each site that has a conditional, in the order of the declaration."""
        owners = np.array([site for site, _ in self.space.variables], object)
        sites = [site for site in self.space.sites if site in self.conditionals and site in owners]
        return {site: np.flatnonzero(owners == site) for site in sites}

    @cached_property
    def everywhere(self) -> dict[str, Answers]:
        """Each site's answers at every configuration, for each of its variables in turn."""
        every, answers = self.space.configurations(), {}
        for site, own in self.variables.items():
            near = np.hstack([self.space.neighbours(variable) for variable in own])
            near = near.reshape(-1, self.space.sites[site].width)
            true = {name: logs[near] for name, logs in self.true_factors.items()}
            variables = np.tile(own, len(every))
            answers[site] = self.ask(site, variables, every.repeat(len(own), axis=0), true)
        return answers

    @cached_property
    def true_factors(self) -> Logs:
        """The log of each factor of the joint, at every configuration."""
        return self.joint.log_factors(self.space.configurations())

    @cached_property
    def log_joint(self) -> NDArray[np.float64]:
        return sum(self.true_factors.values(), np.zeros(self.space.size))

    @cached_property
    def log_conditionals(self) -> dict[int, NDArray[np.float64]]:
        """For each variable, (configurations, values) the claimed log probabilities."""
        return {
            variable: self.everywhere[site].log_probabilities[position :: len(own)]
            for site, own in self.variables.items()
            for position, variable in enumerate(own.tolist())
        }

    @property
    def wrong(self) -> bool:
        return any(answers.wrong.any() for answers in self.everywhere.values())

    @property
    def undecided(self) -> bool:
        return any(answers.undecided.any() for answers in self.everywhere.values())

    @property
    def rounding(self) -> float:
        """The largest error that passed, or that unseen float32 could have made."""
        largest = 0.0
        for said in self.everywhere.values():
            slight = ~(said.wrong | said.undecided) | (said.errors <= weights.FLOAT32_TOLERANCE)
            largest = said.errors[said.possible & slight].max(initial=largest)
        return float(largest)

    def probabilities_at(self, number: int, variable: int) -> weights.Probabilities:
        """One row of `log_conditionals`, as fractions where that is possible."""
        site = self.space.variables[variable][0]
        own = self.variables[site].tolist()
        factors = self.everywhere[site].factors[number * len(own) + own.index(variable)]
        return weights.probabilities(list(factors.values()), self.low_precision)

    def require_answers(self, limit: int, purpose: str) -> None:
        """Refuse too large a case, and conditionals that are never called or that fail."""
        self.space.require_at_most(limit, purpose)
        require_known_sites(self.conditionals, [self])
        for site, answers in self.everywhere.items():
            for row, problem in answers.problems.items():
                if answers.possible[row]:
                    place = self.space.describe(answers.configurations[row])
                    index = self.space.variables[answers.variables[row]][1]
                    raise InputError(f"At {place}, the conditional of {site}[{index}] {problem}")

    def ask(
        self, site: str, variables: NDArray[Any], configurations: NDArray[Any], true: Logs
    ) -> Answers:
        """Call a site's conditional, and judge its answers against the true factors."""
        factors, problems, lossy = self._call(site, variables, configurations)
        logs = {WHOLE: np.zeros((len(variables), self.space.sites[site].width))}
        for row, given in enumerate(factors):
            for key, factor in given.items():
                if key not in logs:
                    logs[key] = np.zeros_like(logs[WHOLE])
                logs[key][row] = factor.logs
        if site not in self._in_logs:
            lossy |= weights.near_underflow(np.hstack(list(logs.values())), self.low_precision)
        joint, rows = np.sum(list(true.values()), axis=0), np.arange(len(variables))
        total, truth = normalise(sum(logs.values())), normalise(joint)
        # A vast negative log stands for log 0, unless the true one is vast too.
        total = np.where(rule_out(truth) < truth, total, rule_out(total))
        for row in np.flatnonzero(np.isnan(total[:, 0])).tolist():
            problems[row] = "gave every value the weight 0. If that is underflow, return logs."
        total[list(problems)] = np.nan

        possible = joint[rows, configurations[rows, variables]] > -inf
        usable = ~np.isnan(total[:, 0])
        errors, beyond = weights.compare(total, joint, self.tolerance, self.epsilon, lossy)
        most = max(weights.LARGEST_ROUNDING, self._tolerance or 0)
        passable = np.where(lossy, min(self.tolerance, most), most)
        # Logs can be so large that an error leaves them as they were.
        hidden = (~beyond & (np.fmax(errors, np.spacing(abs(joint))) > passable[:, None])).any(1)
        unusable, wrong = possible & ~usable & ~lossy, possible & usable & beyond.any(axis=1)
        undecided = possible & np.where(usable, hidden, lossy)
        asked = variables, configurations, factors, problems, logs, true, total, errors.max(axis=1)
        return Answers(*asked, possible, lossy, unusable, wrong, undecided)

    def _call(
        self, site: str, variables: NDArray[Any], configurations: NDArray[Any]
    ) -> tuple[list[dict[str, Weights]], dict[int, str], NDArray[np.bool_]]:
        conditional, width = self.conditionals[site], self.space.sites[site].width
        arrays, lossy = self.space.values(configurations), np.zeros(len(variables), bool)
        factors: list[dict[str, Weights]] = []
        problems, result = {}, None

        def out_of_range(*_: Any) -> None:
            lossy[row] = True

        with in_float64(), np.errstate(all="ignore", under="call", over="call", call=out_of_range):
            for row, variable in enumerate(variables.tolist()):
                values = {name: array[row, ...].copy() for name, array in arrays.items()}
                factors.append({})
                try:
                    result = conditional(values, self.space.variables[variable][1], *self.args)
                    factors[row] = read_factors(result, width, site in self._in_logs)
                except UnusableError as error:
                    problems[row] = str(error)
                except (Exception, SystemExit) as error:
                    problems[row], lossy[row] = describe_error(error), False
        self.low_precision |= reaches_low_precision(result)
        return factors, problems, lossy


def require_known_sites(conditionals: Conditionals, cases: Iterable[Claims]) -> None:
    """Refuse a conditional that no case would call, since it would pass unchecked."""
    latents = {site for claims in cases for site, _ in claims.space.variables}
    if unknown := [site for site in conditionals if site not in latents]:
        raise InputError(
            f"There is a conditional for {unknown[0]!r}, but no case has a discrete latent site of "
            f"that name. The latent sites are {sorted(latents)}."
        )
