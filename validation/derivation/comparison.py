"""Compare the claimed conditionals with the true ones on one case, and find the faulty factors."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.errors import InputError

from ..exact.space import Values
from .claims import Answers, Claims
from .weights import WHOLE, Probabilities, Weights, compare, normalise, probabilities

MAX_VARIABLES = 10_000
_ELEMENTS_IN_A_CHUNK = 2**22
_MOST_VARIABLES_FOR_FRACTIONS = 200
# Stands in for a factor's name when the conditional gave no usable weights.
_UNUSABLE = None

Fault = tuple[str, str | None]


class Factor(NamedTuple):
    """One factor of a conditional, normalised. `claimed` is None if it was left out."""

    claimed: Probabilities | None
    true: Probabilities
    wrong: bool


@dataclass(frozen=True, eq=False)
class Counterexample:
    """One variable, at one configuration of one case, whose conditional is not the true one.

    Attributes:
        site, index: The variable, as a flat position in its site.
        args: The case.
        values: The configuration.
        counts: How often each cell of each parameter is drawn there, this variable included.
        claimed, true: The probability of each value. `claimed` is None if there is a `problem`.
        log_error: The largest difference between their logs.
        factors: The same for each factor, if the conditional returned a dict.
        problem: What went wrong, if the conditional raised or returned no usable weights.
    """

    site: str
    index: int
    args: tuple[Any, ...]
    values: Values
    counts: dict[str, NDArray[np.int64]]
    claimed: Probabilities | None
    true: Probabilities
    log_error: float
    factors: dict[str, Factor]
    problem: str | None

    @property
    def faulty_factors(self) -> tuple[str, ...]:
        return tuple(name for name, factor in self.factors.items() if factor.wrong)


@dataclass
class Coverage:
    """What was compared on one case. `comparisons` counts the calls of each site's conditional."""

    args: tuple[Any, ...]
    num_variables: int
    exhaustive: bool
    num_configurations: int = 0
    comparisons: dict[str, int] = field(default_factory=dict)
    max_error: float = 0.0
    max_log_error: float = 0.0
    float32: bool = False
    tolerance: float = 0.0


class Comparison:
    """One case's coverage, its first counterexample for each factor, and what it cannot tell."""

    def __init__(self, claims: Claims, max_configurations: int, num_random: int, seed: int) -> None:
        self.claims, space = claims, claims.space
        if len(space.sizes) > MAX_VARIABLES:
            raise InputError(
                f"A case has {len(space.sizes):,} latent variables, past the limit of "
                f"{MAX_VARIABLES:,}. A wrong formula shows on small data: use less."
            )
        exhaustive = space.has_at_most(max_configurations)
        self.coverage = Coverage(claims.args, len(space.sizes), exhaustive)
        self.faults: dict[Fault, Counterexample] = {}
        self.undecided: dict[str, Counterexample] = {}
        if exhaustive:
            self.coverage.num_configurations = int((claims.log_joint > -np.inf).sum())
            if not self.coverage.num_configurations:
                raise InputError("The observed values have probability 0 under the model.")
        trials = claims.everywhere.items() if exhaustive else self._random(num_random, seed)
        for site, answers in trials:
            self._compare(site, answers)
        self.coverage.tolerance, self.coverage.float32 = claims.tolerance, claims.low_precision

    @property
    def conclusive(self) -> bool:
        """Whether there is a verdict at every configuration."""
        broken = any(found.problem for found in self.faults.values())
        return self.coverage.exhaustive and not (broken or self.undecided)

    def _random(self, num_random: int, seed: int) -> Iterator[tuple[str, Answers]]:
        claims, space, generator = self.claims, self.claims.space, np.random.default_rng(seed)
        for site, own in claims.variables.items():
            width = space.sites[site].width
            step = max(1, _ELEMENTS_IN_A_CHUNK // (width * len(space.sizes)))
            # The ends of a site are where errors hide, so they come first.
            turns = np.concatenate([own[[0, -1]], generator.permutation(own[1:-1])])
            for variables in np.split(np.resize(turns, num_random), range(step, num_random, step)):
                configurations = _scatter(space.sizes, len(variables), generator)
                near = np.concatenate(list(map(space.alternatives, configurations, variables)))
                true = {k: x.reshape(-1, width) for k, x in claims.joint.log_factors(near).items()}
                yield site, claims.ask(site, variables, configurations, true)

    def _compare(self, site: str, answers: Answers) -> None:
        coverage, calls = self.coverage, int(answers.possible.sum())
        coverage.comparisons[site] = coverage.comparisons.get(site, 0) + calls
        coverage.num_configurations += 0 if coverage.exhaustive else calls
        true = normalise(sum(answers.true.values()))
        errors = np.abs(np.exp(answers.log_probabilities) - np.exp(true))[answers.possible]
        coverage.max_error = float(np.nanmax(errors, initial=coverage.max_error))
        errors = answers.errors[answers.possible]
        coverage.max_log_error = float(np.nanmax(errors, initial=coverage.max_log_error))

        blamed = _blame(self.claims, answers)
        unexplained = answers.wrong & ~np.any(list(blamed.values()), axis=0)

        @cache  # Factors that first fail in the same row share one counterexample.
        def example(row: int) -> Counterexample:
            return self._counterexample(answers, row, {key for key in blamed if blamed[key][row]})

        for key, faulty in [(_UNUSABLE, answers.unusable), (WHOLE, unexplained), *blamed.items()]:
            if faulty.any() and (site, key) not in self.faults:
                self.faults[site, key] = example(int(faulty.argmax()))
        if answers.undecided.any() and site not in self.undecided:
            self.undecided[site] = example(int(answers.undecided.argmax()))

    def _counterexample(self, answers: Answers, row: int, at_fault: set[str]) -> Counterexample:
        joint, space, rough = self.claims.joint, self.claims.space, self.claims.low_precision
        configuration, variable = answers.configurations[row], int(answers.variables[row])
        exact = []
        if len(configuration) <= _MOST_VARIABLES_FOR_FRACTIONS:
            exact = list(map(joint.exact_factors, space.alternatives(configuration, variable)))
        true = {}
        for name, table in answers.true.items():
            known = [x for factors in exact if (x := factors.get(name, Fraction(1))) is not None]
            true[name] = Weights(table[row], known if len(known) == len(table[row]) else None)

        problem, claimed, factors = answers.problems.get(row), answers.factors[row], {}
        if not problem and WHOLE not in claimed:
            for label, (keys, names) in _pair_factors(list(claimed), list(true)).items():
                if keys or label in at_fault:
                    flat = Weights(np.zeros(space.sizes[variable]))
                    factors[label] = Factor(
                        probabilities([claimed[key] for key in keys], rough) if keys else None,
                        probabilities([flat, *(true[name] for name in names)], rough),
                        label in at_fault,
                    )
        return Counterexample(
            *space.variables[variable],
            args=self.claims.args,
            values=space.values(configuration),
            counts=joint.count_tables(configuration),
            claimed=None if problem else probabilities(list(claimed.values()), rough),
            true=probabilities(list(true.values()), rough),
            log_error=float(answers.errors[row]),
            factors=factors,
            problem=problem,
        )


def _scatter(sizes: NDArray[Any], count: int, generator: np.random.Generator) -> NDArray[np.int64]:
    """Random configurations, from even to lopsided, so that runs and unused values both occur."""
    skew = np.exp(generator.normal(size=(count, 1)))
    shares = generator.random((count, len(sizes))) ** skew
    return np.minimum((shares * sizes).astype(int), sizes - 1)


def _pair_factors(keys: list[str], names: list[str]) -> dict[str, tuple[list[str], list[str]]]:
    """Pair the claimed keys with the true factors that they stand for.

    Keys that name no factor of the joint are judged together, against all that was not named.
    """
    pairs = {key: ([key], [key]) for key in keys if key in names}
    others, unnamed = [key for key in keys if key not in names], [n for n in names if n not in keys]
    if others:
        return pairs | {" * ".join(others): (others, unnamed)}
    return pairs | {name: ([], [name]) for name in unnamed}


def _blame(claims: Claims, answers: Answers) -> dict[str, NDArray[np.bool_]]:
    """The rows at which each factor is at fault, among those whose product is wrong."""
    rows_of: dict[tuple[str, ...], list[int]] = {}
    for row in np.flatnonzero(answers.wrong).tolist():
        rows_of.setdefault(tuple(answers.factors[row]), []).append(row)
    rows_of.pop((WHOLE,), None)
    blamed: dict[str, NDArray[np.bool_]] = {}
    for given, rows in rows_of.items():
        flat, lossy = np.zeros_like(answers.log_probabilities[rows]), answers.lossy[rows]
        for label, (keys, names) in _pair_factors(list(given), list(answers.true)).items():
            claimed = sum((answers.logs[key][rows] for key in keys), flat)
            expected = sum((answers.true[name][rows] for name in names), flat)
            _, differ = compare(claimed, expected, claims.tolerance, claims.epsilon, lossy)
            blamed.setdefault(label, np.zeros_like(answers.wrong))[rows] = differ.any(axis=1)
    return blamed
