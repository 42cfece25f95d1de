"""States over time, for each group of sequences."""

from typing import Any

import numpy as np

from .. import defaults
from ..results.fit import Fit
from .parts import unit
from .picture import Picture, draw, shorten
from .stages import shown_note, stages, state_key

_TICKS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50)


def plot_groups(fit: Fit, groups: Any, num_bins: int = 10) -> Picture:
    """Each state's share from the start of a sequence to its end, with a line for each group.

    The arguments are those of `fit.states_over_time`, whose table this draws.
    """
    table, panels = fit.numbered.states_over_time(groups, num_bins), []
    for stage in stages(fit):
        own = table[table["state"] == stage.state]
        top = 2 * next(tick for tick in _TICKS if 2 * tick >= 100 * own["upper"].max())
        lines = [
            np.c_[rows["position"], rows[["share", "lower", "upper"]] * 100 / top].tolist()
            for _, rows in own.groupby("group", sort=False)
        ]
        panels.append((stage, top, lines))
    axes = (
        f"Up: the state's share of {unit(fit)}s, on each panel's own scale. Across: position in "
        f"the sequence. Bands are {defaults.INTERVAL:.0%} intervals. They include doubt about the "
        "states that all groups share, so they may overlap where groups do differ."
    )
    column = groups if isinstance(groups, str) else getattr(groups, "name", None)
    prefix = "" if column is None else f"{shorten(column, 20)} = "
    sizes = table.groupby("group", sort=False)["sequences"].first()
    return draw(
        "groups.svg",
        f"States over time in each group. {axes}{shown_note(fit.num_states, 'states')}",
        key=[(None, axes), *state_key(fit)],
        groups=[(prefix + group, size) for group, size in sizes.items()],
        panels=panels,
    )
