"""Channels, observations and steps, as the report, the pictures and the terminal word them."""

from typing import Any

import numpy as np

from ..results.fit import Fit

_MOST_LEVELS = 4


def unit(fit: Fit) -> str:
    """What has a state."""
    return "step" if fit.corpus.has_steps else "document"


def with_channel(topic: Any) -> str:
    """The words in a row of a summary of topics."""
    return f"{topic.channel}: {topic.words}" if hasattr(topic, "channel") else topic.words


def telling_levels(fit: Fit) -> dict[int, list[Any]]:
    """By position, the rows of `state_observations` that most set a state apart, one a variable."""
    if not fit.corpus.observations:
        return {}
    table = fit.numbered.state_observations()
    table = table.assign(weight=table["probability"] * np.log(table["lift"]))
    table = table[table["weight"] >= 0.03].sort_values("weight", ascending=False, kind="stable")
    table = table.drop_duplicates(["state", "variable"]).groupby("state").head(_MOST_LEVELS)
    return {n: list(table[table["state"] == n].itertuples()) for n in range(fit.num_states)}
