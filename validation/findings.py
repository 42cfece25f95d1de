"""The report of a derivation check."""

from dataclasses import dataclass
from typing import Any

from sttm.model.errors import plural
from sttm.validation.cases import as_data, describe_case
from sttm.validation.comparison import Counterexample, Coverage
from sttm.validation.compatibility import Compatibility
from sttm.validation.display import Block, Displayed, Heading, Table, show_number
from sttm.validation.space import describe_values, show_array
from sttm.validation.sweeps import SweepAnalysis
from sttm.validation.weights import FLOAT32_TOLERANCE, Probabilities


@dataclass(frozen=True, eq=False, repr=False)
class CheckReport(Displayed):
    """What `check_conditionals` found. Print it, or leave it as the last line of a notebook cell.

    Attributes:
        counterexamples: The smallest for each site and each factor at fault.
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
    coverage: tuple[Coverage, ...]
    unchecked_sites: tuple[str, ...]
    compatibility: Compatibility | None
    sweep: SweepAnalysis | None
    order_checked: bool
    argument_names: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether no fault was found."""
        wrong_order = self.order_checked and self.sweep is not None and not self.sweep.exact
        return not self.counterexamples and not wrong_order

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
        for found in self.counterexamples:
            blocks += _counterexample_blocks(found, self._data_row(found.args))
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

    def _checked_sites(self) -> list[str]:
        return list(dict.fromkeys(site for case in self.coverage for site in case.comparisons))

    def _verdict(self) -> str:
        if not self.counterexamples:
            sites = self._checked_sites()
            subject = "conditionals of {} match" if sites[1:] else "conditional of {} matches"
            matches = f"the {subject.format(_listed(sites))} the model on these cases"
            if not self.ok:
                return (
                    f"FAILED: {matches}, but a sweep in this order does not sample its posterior."
                )
            stuck = self.sweep is not None and self.sweep.reducible
            return f"PASSED: {matches}." + " But the chain is reducible: see below." * stuck
        faults = [
            f"the conditional of {site} is wrong" + (f" in {_factors(names)}" if names else "")
            for site, names in self.faults.items()
        ]
        return f"FAILED: {'; '.join(faults)}."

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
        sentences.append(
            f"{plural(calls, 'comparison')}; the largest difference in a probability was "
            f"{self.max_error:.2g}. Relative differences under {tolerance:g} count as rounding"
            + ", as float32 needs" * (tolerance == FLOAT32_TOLERANCE)
            + "."
        )
        mismatched = any(found.claimed for found in self.counterexamples)
        if mismatched and self.max_error < 1e-6 and tolerance < FLOAT32_TOLERANCE:
            sentences.append("If a conditional uses float32 inside, set tolerance=1e-4.")
        if self.unchecked_sites:
            sentences.append(f"No conditional was given for {_listed(self.unchecked_sites)}.")
        if self.ok:
            sentences.append("This proves nothing beyond these cases.")
        return [" ".join(sentences)]

    def to_dict(self) -> dict[str, Any]:
        """The whole report as nested dicts and lists."""

        def with_data(part: Any, fields: dict[str, Any]) -> dict[str, Any]:
            return fields | {"args": as_data(part.args)}

        counterexamples = [
            with_data(found, vars(found))
            | {"factors": {name: factor._asdict() for name, factor in found.factors.items()}}
            for found in self.counterexamples
        ]
        compatibility, sweep = (
            with_data(part, part.to_dict()) if part else None
            for part in (self.compatibility, self.sweep)
        )
        return {
            "ok": self.ok,
            "verdict": self._verdict(),
            "faults": self.faults,
            "counterexamples": counterexamples,
            "compatibility": compatibility,
            "sweep": sweep,
            "exhaustive": self.exhaustive,
            "max_error": self.max_error,
            "unchecked_sites": self.unchecked_sites,
            "coverage": [with_data(case, vars(case)) for case in self.coverage],
        }


def _counterexample_blocks(found: Counterexample, data: Table) -> list[Block]:
    variable = f"{found.site}[{found.index}]"
    where = f", in {_factors(found.faulty_factors)}" if found.faulty_factors else ""
    setting = [*data.rows, ["values", describe_values(found.values)]]
    setting += [[f"counts of {name}", show_array(table)] for name, table in found.counts.items()]
    blocks: list[Block] = [Heading(f"Smallest counterexample for {found.site}{where}")]
    if found.problem:
        return [*blocks, f"The conditional of {variable} {found.problem}", Table([], setting)]

    def shown(probabilities: Probabilities | None) -> str:
        return f"({', '.join(map(show_number, probabilities))})" if probabilities else "left out"

    rows = [[f"p({variable} | the rest)", shown(found.claimed), shown(found.true), "wrong"]]
    rows += [
        [f"factor {name}", shown(claimed), shown(true), "wrong" if wrong else "right"]
        for name, (claimed, true, wrong) in found.factors.items()
    ]
    marked = tuple(i for i, row in enumerate(rows) if row[-1] == "wrong")
    return [*blocks, Table([], setting), Table(["", "claimed", "true", ""], rows, marked)]


def _factors(names: tuple[str, ...]) -> str:
    return f"the factor{'s' * (len(names) > 1)} for {_listed(names)}"


def _listed(names: Any) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last
