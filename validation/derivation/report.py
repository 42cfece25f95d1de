"""The report of a derivation check."""

from dataclasses import dataclass
from math import dist, inf
from typing import Any

from sttm.model.errors import plural

from ..exact.space import describe_values, show_array
from .cases import as_data, describe_case
from .comparison import Counterexample, Coverage
from .compatibility import Compatibility
from .display import Block, Displayed, Heading, Table, show_number
from .sweeps import SweepAnalysis
from .weights import FLOAT32_TOLERANCE, UNDECIDED, Probabilities


@dataclass(frozen=True, eq=False, repr=False)
class CheckReport(Displayed):
    """What `check_conditionals` found. Print it, or leave it as the last line of a notebook cell.

    Attributes:
        counterexamples: The smallest for each site and each factor at fault.
        undecided: For each site, a comparison that rounding or underflow left open, if any did.
        coverage: What was compared on each case, the smallest case first.
        unchecked_sites: Latent sites that were given no conditional.
        compatibility: For wrong conditionals, whether any joint has them: the smallest case on
            which none does, if there is such a case.
        sweep: The exact analysis of a sweep, on the small case where it does worst. It is made if
            a conditional is wrong, an order was given, or some configurations are impossible.
        order_checked: Whether an order of updates was given.
        argument_names: What the model calls the items of a case.
    """

    counterexamples: tuple[Counterexample, ...]
    undecided: tuple[Counterexample, ...]
    coverage: tuple[Coverage, ...]
    unchecked_sites: tuple[str, ...]
    compatibility: Compatibility | None
    sweep: SweepAnalysis | None
    order_checked: bool
    argument_names: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether no fault was found, and no comparison was left open."""
        wrong_order = self.order_checked and self.sweep is not None and not self.sweep.exact
        return not (self.counterexamples or self.undecided or wrong_order)

    @property
    def inconclusive(self) -> bool:
        """Whether there is no pass, and no fault either."""
        open_sweep = self.order_checked and self.sweep is not None and self.sweep.undecided
        return not self.counterexamples and (bool(self.undecided) or open_sweep)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def faults(self) -> dict[str, tuple[str, ...]]:
        """Each site whose conditional is wrong, with the factors at fault."""
        names: dict[str, tuple[str, ...]] = {}
        for found in self.counterexamples:
            names[found.site] = (*names.get(found.site, ()), *found.faulty_factors)
        return {site: tuple(dict.fromkeys(factors)) for site, factors in names.items()}

    @property
    def exhaustive(self) -> bool:
        """Whether every configuration of every case was tried."""
        return all(case.exhaustive for case in self.coverage)

    @property
    def num_configurations(self) -> int:
        return sum(case.num_configurations for case in self.coverage)

    @property
    def max_error(self) -> float:
        """The largest difference between a claimed probability and the true one."""
        return max(case.max_error for case in self.coverage)

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [self._verdict()]
        for found in (*self.counterexamples, *self.undecided):
            wrong = found in self.counterexamples
            blocks += _counterexample_blocks(found, self._data_row(found.args), wrong)
        if self.compatibility:
            blocks.append(Heading("Is there any joint?"))
            if self.compatibility.compatible:
                blocks.append(
                    "Yes, on each enumerated case: the conditionals are compatible with each "
                    "other. Their joint is not this model's."
                )
            else:
                blocks += [*self.compatibility.blocks(), self._data_row(self.compatibility.args)]
        if self.sweep and (self.counterexamples or self.order_checked or self.sweep.reducible):
            title = "How much does it matter?" if self.counterexamples else "The whole sweep"
            blocks += [Heading(title), *self.sweep.blocks(), self._data_row(self.sweep.args)]
        return [*blocks, Heading("What was covered"), *self._coverage_blocks()]

    def _data_row(self, args: tuple[Any, ...]) -> Table:
        return Table([], [["data", describe_case(args, self.argument_names)]])

    def _verdict(self) -> str:
        broken = {found.site for found in self.counterexamples if found.problem}
        faults = [
            f"the conditional of {site} "
            + ("gave no usable weights" if site in broken and not names else "is wrong")
            + (f" in {_factors(names)}" if names else "")
            for site, names in self.faults.items()
        ]
        if faults:
            return f"FAILED: {'; '.join(faults)}."
        if self.inconclusive:
            what = _listed([f"the weights for {x.site}" for x in self.undecided] or ["the order"])
            return f"UNDECIDED: these cases cannot judge {what}. {UNDECIDED}"
        *most, last = dict.fromkeys(site for case in self.coverage for site in case.comparisons)
        subject = "conditionals of {} match" if most else "conditional of {} matches"
        matches = f"the {subject.format(_listed([*most, last]))} the model on these cases"
        if not self.ok:
            return f"FAILED: {matches}, but a sweep in this order does not sample its posterior."
        stuck = self.sweep is not None and self.sweep.reducible and not self.sweep.undecided
        return f"PASSED: {matches}." + " But the chain is reducible: see below." * stuck

    def _coverage_blocks(self) -> list[Block]:
        def summary(cases: list[Coverage]) -> str:
            total = sum(case.num_configurations for case in cases)
            return f"{plural(total, '{}configuration')} of {plural(len(cases), 'case')}"

        listed = [case for case in self.coverage if case.exhaustive]
        sampled = [case for case in self.coverage if not case.exhaustive]
        calls = sum(sum(case.comparisons.values()) for case in self.coverage)
        sentences = [f"All {summary(listed).format('possible ')}."] if listed else []
        if sampled:
            sentences.append(
                f"{summary(sampled).format('random ')} too large to enumerate, so an error that "
                "is rare there can be missed."
            )
        tolerance = max(case.tolerance for case in self.coverage)
        float32 = any(case.float32 for case in self.coverage)
        sentences.append(
            f"{plural(calls, 'comparison')}; the largest difference in a probability was "
            f"{self.max_error:.2g}. Relative differences in odds under {tolerance:.2g} count as "
            f"rounding{', as float32 needs' * float32}."
        )
        slight = max(case.max_log_error for case in self.coverage) <= FLOAT32_TOLERANCE
        if slight and any(found.claimed for found in self.counterexamples):
            sentences.append("If any number has passed through float32, set tolerance=1e-4.")
        if self.unchecked_sites:
            sentences.append(f"No conditional was given for {_listed(self.unchecked_sites)}.")
        if self.ok:
            sentences.append("This proves nothing beyond these cases.")
        return [" ".join(sentences)]

    def to_dict(self) -> dict[str, Any]:
        """The whole report as nested dicts and lists."""

        def plain(part: Any) -> dict[str, Any]:
            fields = part.to_dict() if isinstance(part, Displayed) else dict(vars(part))
            if isinstance(part, Counterexample):
                fields["factors"] = {name: x._asdict() for name, x in part.factors.items()}
            return fields | {"args": as_data(part.args)}

        return {
            "ok": self.ok,
            "verdict": self._verdict(),
            "faults": self.faults,
            "counterexamples": list(map(plain, self.counterexamples)),
            "undecided": list(map(plain, self.undecided)),
            "compatibility": self.compatibility and plain(self.compatibility),
            "sweep": self.sweep and plain(self.sweep),
            "exhaustive": self.exhaustive,
            "max_error": self.max_error,
            "unchecked_sites": self.unchecked_sites,
            "coverage": list(map(plain, self.coverage)),
        }


def _counterexample_blocks(found: Counterexample, data: Table, wrong: bool) -> list[Block]:
    variable = f"{found.site}[{found.index}]"
    where = f", in {_factors(found.faulty_factors)}" if found.faulty_factors else ""
    setting = [*data.rows, ["values", describe_values(found.values)]]
    setting += [[f"counts of {name}", show_array(table)] for name, table in found.counts.items()]
    title = "Smallest counterexample" if wrong else "An undecided comparison"
    blocks: list[Block] = [Heading(f"{title} for {found.site}{where}")]
    if found.problem:
        return [*blocks, f"The conditional of {variable} {found.problem}", Table([], setting)]

    def shown(probabilities: Probabilities | None) -> str:
        return f"({', '.join(map(show_number, probabilities))})" if probabilities else "left out"

    bad, good = ("wrong", "right") if wrong else ("", "")
    rows = [[f"p({variable} | the rest)", shown(found.claimed), shown(found.true), bad]]
    rows += [
        [f"factor {name}", shown(claimed), shown(true), bad if at_fault else good]
        for name, (claimed, true, at_fault) in found.factors.items()
    ]
    marked = tuple(i for i, row in enumerate(rows) if row[-1] == "wrong")
    blocks += [Table([], setting), Table(["", "claimed", "true", ""], rows, marked)]
    if dist(found.claimed or (), found.true) < 1e-3:
        zero = "A probability is exactly 0 on one side, and not on the other."
        off = f"The log of a probability is off by {found.log_error:.3g}."
        blocks.append(zero if found.log_error == inf else off)
    return blocks


def _factors(names: tuple[str, ...]) -> str:
    return f"the factor{'s' * (len(names) > 1)} for {_listed(names)}"


def _listed(names: Any) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last
