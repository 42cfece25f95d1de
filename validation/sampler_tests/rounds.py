"""A verdict from exact tests of distribution functions, with a false-alarm rate that is a bound.

Each round compares distribution functions at a few points, where the counts follow a known
discrete law, and joins the p-values by Bonferroni's inequality. A doubtful round is followed by a
larger, fresh one, after Gandy and Scott's sequential design (arXiv:2001.06465). A right sampler
reaches round k with probability at most DOUBT^k, so round k may raise an alarm at
rate / (rounds * DOUBT^k), and the alarms of all rounds sum to at most the rate.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sttm.model.errors import InputError, require_count

from ..convergence.libraries import prepare_matplotlib

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DOUBT = 0.1
ROUND_SIZES = (1, 3, 9)
FEWEST_REPLICATES = 50


@dataclass(frozen=True)
class SamplerUnderTest:
    """A model and its sampler, as four functions. `latent` and `data` may be any objects.

    The functions must take all their randomness from the generator that they are given.

    Attributes:
        simulate: `(generator) -> (latent, data)`, a draw from the joint distribution.
        advance: `(latent, data, num_steps, generator) -> latent`, the sampler. For calibration,
            `latent` is None, and the sampler starts wherever it normally would.
        statistics: `(latent, data) -> {name: number}`. Those that mix the latent with the data,
            such as the log joint, catch the most.
        resimulate: `(latent, data, generator) -> data`, fresh data given the latent. Geweke's test
            uses it between steps, and without it keeps the data as they were drawn.
    """

    simulate: Callable[[Generator], tuple[Any, Any]]
    advance: Callable[[Any, Any, int, Generator], Any]
    statistics: Callable[[Any, Any], Mapping[str, float]]
    resimulate: Callable[[Any, Any, Generator], Any] | None = None


class Tally(NamedTuple):
    """How many replicates fell at or under each of a few points, and the law of those counts."""

    counts: NDArray[np.int64]
    law: Any  # a frozen SciPy distribution, with a parameter for each point

    @property
    def p_value(self) -> float:
        tails = np.minimum(self.law.cdf(self.counts), self.law.sf(self.counts - 1))
        return min(1.0, 2 * len(tails) * float(tails.min()))


@dataclass(frozen=True, repr=False)
class SamplerReport:
    """The outcome of a test of a whole sampler.

    Attributes:
        ok: Whether the sampler passed.
        false_alarm_rate: A bound on the probability that a right sampler fails.
        p_values: For each statistic, in the last round, corrected for the number of statistics.
        threshold: The p-value at which that round raises an alarm.
        num_replicates: The size of that round.
    """

    method: str
    meaning: str
    ok: bool
    false_alarm_rate: float
    p_values: dict[str, float]
    threshold: float
    num_replicates: int
    tallies: dict[str, Tally]

    @property
    def failures(self) -> list[str]:
        """The statistics that raised the alarm, worst first."""
        failed = [name for name, p in self.p_values.items() if p <= self.threshold]
        return sorted(failed, key=self.p_values.__getitem__)

    def __repr__(self) -> str:
        found = "; ".join(f"{name} (p = {self.p_values[name]:.1g})" for name in self.failures)
        verdict = "passed." if self.ok else f"FAILED on {found}. {self.meaning}"
        return (
            f"{self.method}: {verdict}\n{self.num_replicates:,} replicates, {len(self.p_values)} "
            f"statistics, false-alarm rate at most {self.false_alarm_rate:g}."
        )

    def plot(self) -> Figure:
        """A panel for each statistic. The test fails exactly when a point leaves its band."""
        prepare_matplotlib()
        import matplotlib.pyplot as plt

        columns = min(3, len(self.tallies))
        rows = -(-len(self.tallies) // columns)
        size = 1.5 + 2.8 * columns, 1.2 + 1.9 * rows
        figure, axes = plt.subplots(
            rows, columns, figsize=size, sharey=True, squeeze=False, layout="constrained"
        )
        for panel in axes.flat[len(self.tallies) :]:
            panel.set_axis_off()
        for panel, (name, (counts, law)) in zip(axes.flat, self.tallies.items(), strict=False):
            tail = self.threshold / (2 * len(counts) * len(self.tallies))
            expected = np.pad(law.mean(), 1, constant_values=(0, self.num_replicates))
            lower, upper, found = (
                np.pad(values - law.mean(), 1) / self.num_replicates
                for values in (law.ppf(tail), law.isf(tail), counts)
            )
            share, colour = expected / self.num_replicates, "#0072B2"
            if name in self.failures:
                name, colour = f"{name}: failed", "#D55E00"
            panel.fill_between(share, lower, upper, color="0.88", linewidth=0)
            panel.plot(share, found, "o-", color=colour, markersize=4, markevery=slice(1, -1))
            panel.set_title(fill(name, 34), fontsize="medium", parse_math=False)
        figure.suptitle(f"{self.method}: {'passed' if self.ok else 'failed'}")
        figure.supxlabel("Expected share at or under a point", fontsize="medium")
        figure.supylabel("Share found − expected", fontsize="medium")
        return figure


def run_rounds(
    method: str,
    meaning: str,
    replicate: Callable[[int], Sequence[Mapping[str, float]]],
    tally: Callable[[NDArray[np.float64]], Tally],
    num_replicates: int,
    false_alarm_rate: float,
) -> SamplerReport:
    """Tally each statistic of `replicate(size)`, in fresh rounds until it is clear either way."""
    require_count("num_replicates", num_replicates, FEWEST_REPLICATES)
    require_rate(false_alarm_rate)
    for number, factor in enumerate(ROUND_SIZES):
        size = factor * num_replicates
        threshold = false_alarm_rate / len(ROUND_SIZES) / DOUBT**number
        columns = _as_columns(replicate(size))
        tallies = {name: tally(x) for name, x in columns.items() if x.min() < x.max()}
        if not tallies:
            raise InputError("Every statistic is constant, so there is nothing to test.")
        p_values = {name: min(1.0, len(tallies) * found.p_value) for name, found in tallies.items()}
        if not threshold < min(p_values.values()) <= DOUBT:
            break
    ok = min(p_values.values()) > threshold
    return SamplerReport(method, meaning, ok, false_alarm_rate, p_values, threshold, size, tallies)


def require_rate(false_alarm_rate: float) -> None:
    if not 0 < false_alarm_rate < 1:
        raise InputError(f"false_alarm_rate must lie between 0 and 1, not {false_alarm_rate!r}.")


def _as_columns(rows: Sequence[Mapping[str, float]]) -> dict[str, NDArray[np.float64]]:
    """The values of each statistic over the replicates."""
    if not all(isinstance(row, Mapping) and row.keys() == rows[0].keys() for row in rows):
        raise InputError("statistics must return a dict with the same names every time.")
    columns = {name: np.array([row[name] for row in rows], float) for name in rows[0]}
    for name, values in columns.items():
        if values.ndim > 1 or np.isnan(values).any():
            found = "an array" if values.ndim > 1 else "NaN"
            raise InputError(f"The statistic {name!r} gave {found}, where one number belongs.")
    return columns
