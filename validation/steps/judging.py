"""Judge the Markov chain that a step makes on one case."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from ..exact.chains import closed_sets, limit
from ..exact.space import Values
from .exploring import ENDLESS, Explorer, TooManyRuns
from .report import CaseResult, Move, WrongProbability
from .runs import Refusal
from .targets import MAX_OUTCOMES, Target, as_values

# Float64 sums and uniform draws cannot resolve a smaller probability than this, and float32 ones
# than the next.
_RESOLUTION, _FLOAT32_RESOLUTION = 1e-12, 1e-6
_UNDERFLOW = 1e-200
# A probability this many times the resolution is judged to within 1%.
_MARGIN = 100
_FURTHER_RUNS, _FURTHER_ROUNDS = 4000, 50
_MOST_STEPS = 20
_MOST_MOVES = 8

CUT_BY_ROUNDING = (
    "Some configurations are too improbable for the step's arithmetic to resolve, and the chain "
    "depends on them. Use less extreme data."
)


class Judge:
    """Runs the step from each outcome, and then from the other states that it leads to.

    Those have other labels, or something kept from earlier calls. If each moves as its outcome
    does, the outcomes form a Markov chain, which is judged. If not, the chain of all states is.
    """

    def __init__(self, explorer: Explorer, target: Target, tolerance: float, float32: bool) -> None:
        self._explorer, self._target, self._tolerance = explorer, target, tolerance
        self._resolution = _FLOAT32_RESOLUTION if float32 else _RESOLUTION
        self._float32, self._posterior = float32, target.probabilities
        self._starts: list[int] = []  # States by their number. The outcomes' own come first.
        self._rows = csr_array((0, 0))  # (starts, states)
        self._owners = np.zeros(0, int)  # the outcome of each state, or -1
        self._result = CaseResult(
            explorer.args, target.size, target.exchangeable, tolerance, explorer.merging
        )

    def judge(self) -> CaseResult:
        result, size = self._result, self._target.size
        self._add([self._explorer.state_at(start) for start in self._target.starts()])
        alike = self._add_further_states()
        result.num_states, result.num_runs = len(self._starts), self._explorer.num_runs
        result.keeps = any(state.num_steps for state in self._explorer.states)
        if not self._find_dead_end():
            self._explorer.audit(self._starts)
            result.complete = not self._unexplored()
            result.never_moves = bool((self._lumped()[:size].diagonal() > 1 - 1e-15).all())
            if alike:
                result.counterexample = self._first_drift(1)
                self._judge_limits(self._lumped()[:size].toarray(), np.arange(size))
            elif result.complete:
                self._judge_limits(
                    self._rows[:, self._starts].toarray(), self._owners[self._starts]
                )
                if result.counterexample or result.stuck:
                    result.counterexample = self._first_drift(_MOST_STEPS) or result.counterexample
            else:
                result.counterexample = self._first_drift(_MOST_STEPS)
                result.undecided = (
                    "What the step does depends on its labels or on what it keeps between calls, "
                    "and those take too many values to list."
                )
        result.resolution = _MARGIN * self._slack
        result.num_faint = int((self._posterior < result.resolution).sum())
        if result.counterexample:
            result.undecided = None
        return result

    @property
    def _slack(self) -> float:
        return self._resolution if self._explorer.generator.coarse or self._float32 else _UNDERFLOW

    def _add(self, starts: list[int]) -> None:
        rows, states = self._explorer.transitions(starts), self._explorer.states
        working = [number for number, state in enumerate(states) if not state.problem]
        self._owners = np.full(len(states), -1)
        if working:
            self._owners[working] = self._target.outcomes([states[n].elements for n in working])
        self._rows.resize(len(self._starts), len(states))
        self._rows, self._starts = vstack([self._rows, rows], "csr"), self._starts + starts

    def _unexplored(self) -> list[int]:
        reached = self._rows.sum(axis=0) > 0
        reached[self._starts] = False
        return np.flatnonzero(reached & (self._owners >= 0)).tolist()

    def _lumped(self) -> csr_array:
        """(starts, outcomes) where one step leads."""
        (states,) = np.nonzero(self._owners >= 0)
        entries = np.ones(len(states)), (states, self._owners[states])
        return self._rows @ csr_array(entries, (len(self._owners), self._target.size))

    def _add_further_states(self) -> bool:
        """Whether all that were run move alike. While they do, only a sample of many is run."""
        explorer, random = self._explorer, np.random.default_rng(0)
        enough = explorer.num_runs + max(explorer.num_runs // 4, _FURTHER_RUNS)
        alike, waiting = True, list[int]()
        for rounds in range(MAX_OUTCOMES):
            waiting = waiting or random.permutation(self._unexplored()).tolist()
            if not waiting or self._dead_ends().any():
                break
            # Labels that only grow give one new state a round, and a round costs many runs' time.
            spent = max(explorer.num_runs / enough, rounds / _FURTHER_ROUNDS)
            if (
                spent > (1 if alike else 10)
                or len(self._starts) >= MAX_OUTCOMES + self._target.size
            ):
                break
            count = 16 + (len(self._starts) - self._target.size) // 2
            try:
                self._add(waiting[:count])
            except TooManyRuns:
                break
            waiting, lumped = waiting[count:], self._lumped()
            expected = lumped[self._owners[self._starts]]
            excess = abs(lumped - expected) - self._tolerance * expected
            alike = bool(excess.max() <= self._slack)
        return alike

    def _dead_ends(self) -> NDArray[np.bool_]:
        """Which starts lead to an error or an impossible configuration, or may never end."""
        return self._rows @ (self._owners >= 0) < 1 - 10 * self._resolution

    def _find_dead_end(self) -> bool:
        if not self._dead_ends().any():
            return False
        row, states = int(self._dead_ends().argmax()), self._explorer.states
        lost = self._rows[[row]].toarray()[0] * (self._owners < 0)
        end, start = int(lost.argmax()), self._starts[row]
        if states[end].problem == ENDLESS or lost.sum() < self._resolution:
            raise Refusal("has a loop of draws that may go on too long to enumerate, or for ever.")
        weight = self._posterior[row] if row < self._target.size else None
        move = self._move(start, [end], weight, lost[end], None)
        values = None if states[end].problem else self._values(end)
        flow = weight and float(
            self._posterior @ self._rows[: self._target.size, [end]].toarray()[:, 0]
        )
        self._result.counterexample = WrongProbability(
            values, 0.0, flow, states[start].num_steps + 1, (move,), 1, states[end].problem
        )
        return True

    def _first_drift(self, most_steps: int) -> WrongProbability | None:
        """Start from the posterior, and find the first step after which it no longer holds."""
        posterior, lumped, owners = self._posterior, self._lumped(), self._owners[self._starts]
        mass = np.zeros(len(self._starts))
        mass[: len(posterior)] = posterior
        # Flows are compared, and not totals, so that a step which seldom moves hides nothing.
        leaving = lumped.tocoo()
        leaving.data = leaving.data * (leaving.col != owners[leaving.row])
        for steps in range(1, most_steps + 1):
            inflow = leaving.T @ mass
            outflow = np.bincount(owners, mass * leaving.sum(axis=1), len(posterior))
            wrong = abs(inflow - outflow) > self._tolerance * outflow + self._slack
            if wrong.any():
                found = lumped.T @ mass
                return self._witness(int(wrong.argmax()), found, mass, steps)
            mass = (self._rows.T @ mass)[self._starts]
            if mass.sum() < 1 - 10 * self._resolution:
                break
        return None

    def _judge_limits(self, matrix: NDArray[Any], owners: NDArray[Any]) -> None:
        result, posterior, slack = self._result, self._posterior, self._slack
        _, closed = closed_sets(matrix, np.ones(len(matrix), bool))
        # Rounding can cut or bend the only way between likely outcomes, if that is unlikely.
        faint = posterior.min() < 1000 * slack
        result.distance = 0.0
        for members in closed:
            found = np.bincount(owners, limit(matrix, members), len(posterior))
            result.distance = max(result.distance, float(abs(found - posterior).sum() / 2))
            missed = posterior > 10 * slack
            missed[owners[members]] = False
            wrong = abs(found - posterior) > 10 * (self._tolerance * posterior + slack)
            if faint and (missed.any() or wrong.any()) and not result.never_moves:
                result.undecided = CUT_BY_ROUNDING
            elif missed.any():
                ends = owners[members.argmax()], missed.argmax()
                result.stuck = result.stuck or tuple(self._values(self._starts[x]) for x in ends)
                result.num_closed_sets = len(closed)
            elif wrong.any() and not result.counterexample:
                result.counterexample = self._witness(int(wrong.argmax()), found, posterior, None)

    def _witness(
        self, outcome: int, found: NDArray[Any], mass: NDArray[Any], steps: int | None
    ) -> WrongProbability:
        lumped, posterior = self._lumped(), self._posterior
        into = lumped[:, [outcome]].toarray()[: len(mass), 0]
        back = posterior[outcome] * lumped[[outcome]].toarray()[0]
        flows, ends = mass * into, np.flatnonzero(self._owners == outcome).tolist()
        sources = np.argsort(-flows, kind="stable")[: np.count_nonzero(flows)]
        fresh = not mass[len(posterior) :].any()
        moves = tuple(
            self._move(self._starts[x], ends, mass[x], into[x], back[x] if fresh else None)
            for x in sources[:_MOST_MOVES]
        )
        values = self._values(self._starts[outcome])
        return WrongProbability(
            values, float(posterior[outcome]), float(found[outcome]), steps, moves, len(sources)
        )

    def _move(self, start: int, ends: list[int], weight: Any, chance: Any, back: Any) -> Move:
        draws = self._explorer.likeliest_draws(start, ends)
        return Move(self._values(start), weight, chance, back, draws)

    def _values(self, state: int) -> Values:
        return as_values(self._target.space, self._explorer.states[state].elements)
