"""Exactly what a Gibbs sweep over the claimed conditionals converges to, and how fast."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.linalg import ArpackError, eigs

from sttm.model.errors import InputError

from ..exact.chains import closed_sets, limit
from ..exact.enumeration import DiscreteDistribution, ExactPosterior
from ..exact.space import Values
from ..exact.user_code import blaming
from .claims import Claims, Conditionals
from .display import Block, Displayed
from .weights import FLOAT32_TOLERANCE, UNDECIDED, normalise

MAX_CONFIGURATIONS = 2**12
_LARGEST_DENSE_SPECTRUM = 400
_NEGLIGIBLE = 1e-200

Updates = Sequence[str | tuple[str, int]]
Order = Updates | Callable[..., Updates]


class SweepAnalysis(Displayed):
    """The Markov chain whose one step is one sweep.

    Attributes:
        posterior: The true posterior.
        matrix: (configurations, configurations) the probability of each move.
        limits: The stationary distribution of each closed set that the chain can end up in, when
            it starts from a possible configuration.
        reducible: Whether some possible configuration cannot be reached from another.
        undecided: Whether underflow or rounding could hide an error.
        exact: Whether the chain is shown to reach the posterior, in its smallest probabilities too.
    """

    def __init__(self, claims: Claims, order: Order | None = None) -> None:
        self.args = claims.args
        self.posterior = ExactPosterior(claims.joint)
        self.matrix = _sweep_matrix(claims, list(claims.space.sites) if order is None else order)
        possible = self.posterior.probabilities > 0
        self._reachable, closed = closed_sets(self.matrix, possible)
        # A move to a configuration this improbable can underflow, and so seem not to exist.
        needed = self.posterior.probabilities > _NEGLIGIBLE
        self.reducible = len(closed) > 1 or not closed[0][needed].all()
        self.limits = [DiscreteDistribution(claims.space, limit(self.matrix, x)) for x in closed]

        with np.errstate(divide="ignore"):
            ratios = self.limits[0].probabilities[needed] / self.posterior.probabilities[needed]
            self._log_error = float(np.abs(np.log(ratios)).max())
        # The rounding of right conditionals adds up over a sweep.
        rounding = 0 if claims.wrong else 8 * len(claims.space.sizes) * claims.rounding
        allowed = max(min(claims.tolerance, FLOAT32_TOLERANCE), rounding, 1e-10)
        reached = self._log_error <= allowed and not self.reducible
        # Such a configuration can hide a wrong conditional, or cut the chain of a right one.
        faint = bool((claims.log_joint[~needed] > -np.inf).any())
        self.undecided = claims.undecided or (faint and reached == claims.wrong)
        self.exact = reached and not self.undecided

    @property
    def stationary(self) -> DiscreteDistribution:
        """The distribution that the chain converges to, from any possible start."""
        if len(self.limits) > 1:
            raise InputError(
                f"The chain is reducible: it has {len(self.limits)} stationary distributions, "
                "which are in `limits`."
            )
        return self.limits[0]

    @cached_property
    def distance(self) -> float:
        """The total variation distance from the posterior, or the worst of several limits."""
        return max(limit.distance(self.posterior) for limit in self.limits)

    def bias(self, function: Callable[[Values], Any], *, vectorized: bool = False) -> Any:
        """The long-run mean of `function(values)`, less its posterior mean."""
        long_run = self.stationary.expectation(function, vectorized=vectorized)
        return long_run - self.posterior.expectation(function, vectorized=vectorized)

    @cached_property
    def spectral_gap(self) -> float:
        """One minus the modulus of the second eigenvalue. Memory lasts about 1 / gap sweeps."""
        if len(self.limits) > 1:
            return 0.0
        matrix = self.matrix[np.ix_(self._reachable, self._reachable)]
        return max(0.0, 1 - float(np.sort(np.abs([0, *_leading_eigenvalues(matrix)]))[-2]))

    def distances_from(self, start: dict[str, Any], num_sweeps: int) -> NDArray[np.float64]:
        """The distance from the posterior after 0, 1, ..., `num_sweeps` sweeps."""
        current, distances = np.zeros(len(self.matrix)), []
        current[self.posterior.index(start)] = 1
        for _ in range(num_sweeps + 1):
            distances.append(self.posterior.distance(current))
            current = current @ self.matrix
        return np.array(distances)

    def blocks(self) -> list[Block]:
        if self.undecided:
            return [f"The sweep cannot be judged on this case. {UNDECIDED}"]
        if len(self.limits) > 1:
            return [
                f"The chain is reducible: it stays in whichever of {len(self.limits):,} closed "
                "sets of configurations it reaches first, so its result depends on its start. Its "
                f"distance from the posterior (total variation) can reach {self.distance:.5g}."
            ]
        reducible = "The chain is reducible: it leaves some possible configurations for good. "
        slight = self.distance < 1e-3 and not (self.exact or self.reducible)
        return [
            f"{reducible * self.reducible}The sweep's stationary distribution is at a distance of "
            f"{self.distance:.5g} from the posterior (total variation). "
            f"Its spectral gap is {self.spectral_gap:.3g}."
            + f" The log of one of its probabilities is off by {self._log_error:.3g}."
            * slight
        ]

    def to_dict(self) -> dict[str, Any]:
        names = "distance", "spectral_gap", "reducible", "undecided"
        return {name: getattr(self, name) for name in names}


def analyse_sweep(
    model: Callable[..., Any],
    conditionals: Conditionals,
    *args: Any,
    order: Order | None = None,
    log_weights: bool | Collection[str] = False,
) -> SweepAnalysis:
    """Work out the chain that these conditionals make on `model(*args)`.

    A site with no conditional is drawn from its true one. `order` lists the updates of one sweep,
    as site names or (site, index) pairs, and defaults to the order of the declaration. It may also
    be a function `order(values, *args)` of the configuration at the start of the sweep.
    """
    claims = Claims(model, conditionals, args, log_weights)
    claims.require_answers(MAX_CONFIGURATIONS, "for an exact sweep")
    return SweepAnalysis(claims, order)


def _sweep_matrix(claims: Claims, order: Order) -> NDArray[np.float64]:
    space = claims.space
    configurations = space.configurations()
    updates = []
    for variable, size in enumerate(space.sizes):
        near = space.neighbours(variable)
        odds = np.exp(claims.log_conditionals.get(variable, normalise(claims.log_joint[near])))
        # Only an impossible configuration can lack a conditional. The variable then stays put.
        odds = np.where(np.isnan(odds), np.eye(size)[configurations[:, variable]], odds)
        updates.append(csr_array((odds.ravel(), near.ravel(), np.arange(space.size + 1) * size)).T)

    starts_of: dict[tuple[int, ...], list[int]] = {}
    if callable(order):
        for number, configuration in enumerate(configurations):
            with blaming(f"At {space.describe(configuration)}, order"):
                given = list(order(space.values(configuration), *claims.args))
            starts_of.setdefault(_schedule(claims, given), []).append(number)
    else:
        starts_of[_schedule(claims, order)] = list(range(space.size))

    matrix = np.empty((space.size, space.size))
    for schedule, starts in starts_of.items():
        columns = np.equal.outer(np.arange(space.size), starts).astype(float)
        for variable in schedule:
            columns = updates[variable] @ columns
        matrix[starts] = columns.T
    return matrix


def _schedule(claims: Claims, updates: Updates) -> tuple[int, ...]:
    if isinstance(updates, str) or not np.iterable(updates):
        raise InputError(f"order must be a list of sites or (site, index) pairs, not {updates!r}.")
    schedule, variables = [], claims.space.variables
    for update in updates:
        chosen = [n for n, variable in enumerate(variables) if update in (variable, variable[0])]
        # A site can be absent from a case, as the topics of a corpus with no tokens are.
        known = isinstance(update, str) and update in {*claims.conditionals, *claims.space.sites}
        if not chosen and not known:
            raise InputError(f"order lists {update!r}, which is no latent site or (site, index).")
        schedule += chosen
    return tuple(schedule)


def _leading_eigenvalues(matrix: NDArray[np.float64]) -> NDArray[Any]:
    if len(matrix) > _LARGEST_DENSE_SPECTRUM:
        # Without the eigenvalue 1 in the way, one that is all but equal to it is not missed.
        deflated, start = matrix - matrix.mean(axis=0), np.random.default_rng(0).random(len(matrix))
        with suppress(ArpackError):
            rest = eigs(
                deflated, 4, ncv=64, v0=start, maxiter=50, tol=1e-12, return_eigenvectors=False
            )
            return np.append(rest, 1)
    return np.linalg.eigvals(matrix)
