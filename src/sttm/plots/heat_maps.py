"""Tables of shares, which are drawn as pictures, and which the report sets as HTML."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..results.fit import Fit
from ..results.posterior import Floats
from .moves import move_matrix
from .parts import with_channel
from .picture import Picture, draw
from .stages import MOST_SHOWN, Key, Stage, key, shown_note, stages, state_key

_GREY = " Its cells are grey, and in italics."
_BLANK = (None, "Figures are percentages. A blank cell is under half a percent.")


class Label(NamedTuple):
    """The head of a row or column that is not a state's."""

    number: int | str
    words: str = ""
    agreed: bool = True
    name: str = ""
    colour: None = None
    state: int = -1  # Where tables of moves have the start and the end.


class HeatMap(NamedTuple):
    description: str
    corner: tuple[str, str]
    key: Key
    rows: Sequence[Label | Stage]
    columns: Sequence[Label | Stage]
    table: Floats


def plot_transitions(fit: Fit, context: str | None = None) -> Picture:
    """A heat map of the transition table, pooled over contexts unless `context` names one."""
    return draw("heat_map.svg", **transition_map(fit, context)._asdict())


def plot_topics(fit: Fit) -> Picture:
    """A heat map of each state's mixture of topics."""
    return draw("heat_map.svg", **topic_map(fit)._asdict())


def transition_map(fit: Fit, context: str | None = None) -> HeatMap:
    rows: list[Label | Stage] = [Label("", "start"), *stages(fit)]
    columns = [*rows[1:], Label("end")]
    return HeatMap(
        "The chance that the state of a row is followed by the state of a column, or "
        "ends the sequence"
        + ("." if context is None else f", when any later document's context is {context}.")
        + shown_note(fit.num_states, "states"),
        corner=("From", "To"),
        key=[_BLANK, *state_key(fit, _GREY)],
        rows=rows,
        columns=columns,
        table=move_matrix(fit, context)[
            np.ix_([x.state for x in rows], [x.state for x in columns])
        ],
    )


def largest_topics(fit: Fit, num_words: int = 8) -> pd.DataFrame:
    """The summary of the topics that there is room to show, with as many from each channel."""
    summary, each = fit.topic_summary(num_words), max(MOST_SHOWN // fit.corpus.num_channels, 1)
    summary["words"] = list(map(with_channel, summary.itertuples()))
    return summary[summary.index % fit.model.num_topics < each]


def topic_map(fit: Fit) -> HeatMap:
    shown, topics = stages(fit), largest_topics(fit)
    mixtures = fit.numbered.state_topics().pivot(index="topic", columns="state", values="mean")
    table = mixtures.loc[topics.index, [stage.state for stage in shown]].to_numpy()
    order = np.lexsort((table.argmax(axis=1), topics.index // fit.model.num_topics))
    within = " in a channel" * bool(fit.corpus.channel_names)
    return HeatMap(
        f"The share of a state's words{within} that come from each topic."
        + shown_note(fit.num_states, "states")
        + shown_note(fit.corpus.num_channels * fit.model.num_topics, "topics", len(topics)),
        corner=("Topic", "State"),
        key=[_BLANK, *key(fit, topics["identified"], "Topic", _GREY), *state_key(fit, _GREY)],
        rows=[Label(t.Index, t.words, t.identified) for t in topics.iloc[order].itertuples()],
        columns=shown,
        table=table[order],
    )


def breakdown_map(fit: Fit, shares: pd.DataFrame) -> HeatMap:
    """From a table that `states_by` gave."""
    name, sizes = str(shares.columns.name), shares.attrs["documents"]
    return HeatMap(
        f"How the documents with each value of “{name}” divide among the states. Each column adds "
        "up to 100, and its number of documents is in brackets."
        + shown_note(fit.num_states, "states"),
        corner=("State", name),
        key=[_BLANK, *state_key(fit, _GREY)],
        rows=stages(fit),
        columns=[Label("", f"{sizes[value]:,}", name=str(value)) for value in shares],
        table=shares.to_numpy()[[stage.state for stage in stages(fit)]],
    )
