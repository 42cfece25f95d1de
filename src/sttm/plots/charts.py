"""Charts of numbers, drawn by ArviZ and matplotlib."""

import warnings
from functools import partial
from io import StringIO
from math import ceil
from typing import Any

import pandas as pd
from matplotlib import style
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sttm.model.errors import require_count
from sttm.validation.convergence import load_arviz

from ..results.fit import Fit
from .colours import PALETTE
from .export import resized
from .picture import Picture

LEAST_DRAWS_PLOTTED = 10

_MOST_DRAWS = {"plot_trace": 2000, "plot_rank": 500}  # Longer chains are thinned.
_QUANTITIES = ["log_joint", "log_likelihood"]

_DASHES: Any = ["-", "--", ":", "-."]
_LEGEND: Any = {"loc": "outside upper center", "frameon": False, "columnspacing": 0.8}
_STYLE: Any = {
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.formatter.useoffset": False,
    "axes.labelsize": 12,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 11,
    "svg.fonttype": "none",
    "svg.hashsalt": "sttm",
}


def plot_trace(fit: Fit) -> Picture:
    """ArviZ's trace plot of the log joint and the log likelihood, which ignore labels."""
    return _from_arviz(
        "plot_trace",
        fit,
        "Draws after warm-up, in a colour for each chain. Chains that have converged overlap, and "
        f"show no trend.{_what_is_traced(fit)}",
    )


def plot_rank(fit: Fit) -> Picture:
    """ArviZ's rank plot of the log joint and the log likelihood."""
    require_count("The number of chains in a rank plot", fit.num_chains, 2)
    return _from_arviz(
        "plot_rank",
        fit,
        "The ranks of each chain's draws among all draws. "
        "Chains that have converged are flat, but for noise.",
    )


def _what_is_traced(fit: Fit) -> str:
    is_excerpt = len(fit.recorder.watchlist.excerpt) < fit.corpus.num_documents
    note = " The log likelihood is of a fixed excerpt of the corpus." * is_excerpt
    if fit.num_runs:
        note += (
            " These are the long chains, by which convergence is judged. The states come from "
            f"{fit.num_runs} short runs, which are not plotted."
        )
    if fit.num_chains > 1:
        note += (
            f" Topics come from chain {fit.summary_chains[0]}, since at one late draw it gave the "
            "whole corpus the highest likelihood. It need not lie highest here."
        )
    return note


def _from_arviz(name: str, fit: Fit, description: str) -> Picture:
    from matplotlib import pyplot

    require_count("The number of draws to plot", fit.num_samples, LEAST_DRAWS_PLOTTED)
    data = fit.to_arviz()
    for quantity in _QUANTITIES:
        # ArviZ cannot draw the density of draws that differ only by rounding error.
        data.posterior[quantity] = data.posterior[quantity].round(6)
    # A notebook sets itself up at the first figure. Inside the contexts below that would be undone,
    # and the user's own plots would no longer show.
    pyplot.close(pyplot.figure())
    with style.context(_STYLE, after_reset=True), pyplot.ioff(), warnings.catch_warnings():
        # What ArviZ should update in its own calls is nothing that a user can act on.
        warnings.filterwarnings("ignore", module="arviz")
        arviz = load_arviz()
        options: dict[str, Any] = {"var_names": _QUANTITIES, "backend": "matplotlib"}
        options["coords"] = {"draw": slice(None, None, ceil(fit.num_samples / _MOST_DRAWS[name]))}
        if name == "plot_rank":
            options["visuals"] = {"remove_axis": False}
        figure = getattr(arviz, name)(data, **options).viz["figure"].item()
        pyplot.close(figure)
        _tidy(figure, fit.num_chains)
        return _picture(figure, description)


def _tidy(figure: Figure, num_chains: int) -> None:
    """Give ArviZ's figure our style, and a key to the chains."""
    for axes in figure.axes:
        # ArviZ marks suspicious ranks in black, which can bury the chains' colours.
        for mark in [*axes.findobj(PathCollection), *axes.texts]:
            mark.remove()
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axes.tick_params(labelsize=11)
        for label in (axes.title, axes.xaxis.label, axes.yaxis.label):
            label.set_fontsize(12)
    if num_chains <= 8:
        dashes = dict(zip(PALETTE[:8], _DASHES * 2, strict=True))
        for line in (line for axes in figure.axes for line in axes.lines):
            line.set(linestyle=dashes.get(to_hex(line.get_color()), "-"), linewidth=1.1)
        keys = [
            Line2D([], [], color=colour, linestyle=dashes[colour], label=f"chain {chain}")
            for chain, colour in enumerate(PALETTE[:num_chains])
        ]
        figure.legend(handles=keys, ncols=4, **_LEGEND)


def plot_selection(table: pd.DataFrame) -> Picture:
    """Held-out perplexity for each size of model, from the table that `sttm.select` returns."""
    sizes = list(table.filter(["num_states", "num_topics", "num_subjects"]))
    across = next((size for size in sizes if table[size].nunique() > 1), sizes[0])
    lines = [size for size in sizes if size != across]
    measure, table = "perplexity", table.assign(error=table["perplexity"] * table["difference_se"])
    if table[measure].isna().all():  # Most tokens were unknown.
        measure = "loss on known tokens"
        table = table.assign(**{measure: -table["log_likelihood"]}, error=table["difference_se"])
    with style.context(_STYLE, after_reset=True):
        figure = Figure()
        axes = figure.subplots()
        for place, (values, rows) in enumerate(table.sort_values(across).groupby(lines)):
            # Every size is scored on the same sequences, so the paired error is what compares them.
            axes.errorbar(
                rows[across],
                rows[measure],
                rows["error"],
                marker="os^Dv<>"[place % 7],
                capsize=3,
                label=", ".join(f"{n} {size[4:]}" for n, size in zip(values, lines, strict=True)),
            )
        chosen = table[table["recommended"]]
        ring: Any = {"s": 260, "facecolors": "none", "edgecolors": "black", "label": "recommended"}
        axes.scatter(chosen[across], chosen[measure], **ring)
        axes.set_xticks(sorted(table[across].unique()))
        axes.set_xlabel(f"Number of {across.removeprefix('num_')}")
        axes.set_ylabel(f"Held-out {measure} (lower is better)")
        figure.legend(ncols=2 if len(lines) == 1 else 1, labelspacing=1, **_LEGEND)
        return _picture(
            figure, f"Held-out {measure}. Bars are one standard error of the gap to the best."
        )


def _picture(figure: Figure, description: str) -> Picture:
    return Picture(partial(_lay_out, figure), description)


def _lay_out(figure: Figure, width: int) -> str:
    """Panels side by side or, where there is no room, stacked. A point becomes a pixel."""
    panels = len(figure.axes)
    rows = panels if width < 600 else 1
    grid = figure.add_gridspec(rows, panels // rows)
    for place, axes in enumerate(figure.axes):
        axes.set_subplotspec(grid[place])
    keys = sum(legend.get_window_extent().height for legend in figure.legends) / figure.dpi
    height = round(200 * rows + width / 10 + 72 * keys)
    figure.set_size_inches(width / 72, height / 72)
    figure.set_layout_engine("constrained", hspace=0.06)
    with style.context(_STYLE, after_reset=True):
        figure.savefig(svg := StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return resized(svg.getvalue(), width, height)
