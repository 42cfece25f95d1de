"""States over time, for each group of sequences."""

from math import ceil
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from .. import defaults
from ..results.fit import Fit
from .parts import unit
from .picture import Picture, draw
from .stages import shown_note, stages, state_key


def plot_groups(fit: Fit, groups: Any, num_bins: int = 10) -> Picture:
    """Each state's share from the start of a sequence to its end, with a line for each group.

    The arguments are those of `fit.states_over_time`, whose table this draws.
    """
    table, panels = fit.numbered.states_over_time(groups, num_bins), []
    for stage in stages(fit):
        own = table[table["state"] == stage.state]
        highest = max(ceil(100 * own["upper"].max()), 2)
        top = MaxNLocator(2, steps=[1, 2, 3, 4, 5, 10], integer=True).tick_values(0, highest)[-1]
        top = min(int(top), 100)
        lines = [
            np.c_[rows["position"], rows[["share", "lower", "upper"]] * 100 / top].tolist()
            for _, rows in own.groupby("group", sort=False)
        ]
        panels.append((stage, top, lines))
    axes = (
        f"Up: the state's share of {unit(fit)}s, on each panel's own scale. Across: position in "
        f"the sequence. Bands are {defaults.INTERVAL:.0%} intervals."
    )
    return draw(
        "groups.svg",
        f"States over time in each group. {axes}{shown_note(fit.num_states, 'states')}",
        key=[(None, axes), *state_key(fit)],
        groups=list(table.groupby("group", sort=False)["sequences"].first().items()),
        panels=panels,
    )
