"""Pictures of the states: what is said in each, what follows what, and each sequence's path."""

from collections.abc import Iterable
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sttm.model.errors import InputError
from sttm.validation.agreement.support import LEAST_SUPPORT

from ..results.endings import end_shares, with_endings
from ..results.fit import Fit
from ..results.tables import transition_table
from .parts import unit, with_channel
from .picture import Picture, draw
from .stages import MOST_SHOWN, is_checked, shown_note, stages

ARROWS_PER_STATE, FAINTEST_ARROW = 2, 0.08
STEPS_PER_LINE, TIMELINE_LINES, MOST_LINES_EACH = 48, 36, 6
_MEANINGS = {
    "State": ("agreed: another run should find it.", "not agreed: another run may not find it."),
    "Topic": ("identified: every chain found it.", "not identified: a chain did not find it."),
}
_SUPPORT = (
    " Support is how often two independent results both have the state. "
    f"An agreed state has at least {LEAST_SUPPORT:.0%}."
)
_GREY = " Its cells are grey, and in italics."


class Label(NamedTuple):
    """The head of a heat map's row or column."""

    name: int | str
    words: str = ""
    colour: str | None = None
    is_trusted: bool = True


def plot_states(fit: Fit, context: str | None = None) -> Picture:
    """The state diagram: each state's words and timing, with arrows for its likeliest moves.

    If the corpus has contexts, the arrows pool them unless `context` names one.
    """
    shown = stages(fit)
    table, starts = _moves(fit, context), fit.corpus.num_sequences / fit.corpus.num_documents
    return draw(
        "states.svg",
        "States from early to late. Arrows show the main ways into and out of each state: "
        "onward on the left, back on the right, and thicker where likelier."
        + _SUPPORT * is_checked(fit)
        + shown_note(fit.num_states, "states"),
        key=_state_key(fit, " Its arrows are dashed too."),
        stages=shown,
        stays=table[1:].diagonal(),
        ends=table[1:, -1],
        arrows=_arrows(table, [starts, *(stage.share for stage in shown)]),
    )


def plot_transitions(fit: Fit, context: str | None = None) -> Picture:
    """A heat map of the transition table, pooled over contexts unless `context` names one."""
    labels = _labels(fit)
    return draw(
        "heat_map.svg",
        "The chance, in percent, that the state of a row is followed by the state of a column, or "
        "ends the sequence"
        + ("." if context is None else f", when any later document's context is {context}.")
        + shown_note(fit.num_states, "states"),
        corner=("From", "To"),
        key=_state_key(fit, _GREY),
        rows=[Label("", "start"), *labels],
        columns=[*labels, Label("end")],
        table=_moves(fit, context),
    )


def largest_topics(fit: Fit, num_words: int = 8) -> pd.DataFrame:
    """The summary of the topics that there is room to show, with as many from each channel."""
    summary, each = fit.topic_summary(num_words), max(MOST_SHOWN // fit.corpus.num_channels, 1)
    summary["words"] = list(map(with_channel, summary.itertuples()))
    return summary[summary.index % fit.model.num_topics < each]


def plot_topics(fit: Fit) -> Picture:
    """A heat map of each state's mixture of topics."""
    shown, topics = stages(fit), largest_topics(fit)
    mixtures = fit.state_topics().pivot(index="topic", columns="state", values="mean")
    table = mixtures.loc[topics.index, [stage.state for stage in shown]].to_numpy()
    order = np.lexsort((table.argmax(axis=1), topics.index // fit.model.num_topics))
    within = " in a channel" * bool(fit.corpus.channel_names)
    return draw(
        "heat_map.svg",
        f"The share, in percent, of a state's words{within} that come from each topic."
        + shown_note(fit.num_states, "states")
        + shown_note(fit.corpus.num_channels * fit.model.num_topics, "topics", len(topics)),
        corner=("Topic", "State"),
        key=[
            *_key(fit, topics["identified"], "Topic", _GREY),
            *_state_key(fit, _GREY),
        ],
        rows=[Label(t.Index, t.words, None, t.identified) for t in topics.iloc[order].itertuples()],
        columns=_labels(fit),
        table=table[order],
    )


def plot_timeline(fit: Fit, sequences: Iterable[Any] | None = None) -> Picture:
    """The likeliest state of each document, in the sequences with these ids.

    By default the sequences are spread evenly through the corpus, and very long ones are cut.
    """
    corpus, states = fit.corpus, fit.steps()[["state", "documents"]].to_numpy()
    if sequences is None:
        lines_each = min(ceil(corpus.sequence_lengths.mean() / STEPS_PER_LINE), MOST_LINES_EACH)
        number = min(TIMELINE_LINES // lines_each, corpus.num_sequences)
        chosen = np.linspace(0, corpus.num_sequences - 1, number).astype(int).tolist()
        most_steps = STEPS_PER_LINE * max(MOST_LINES_EACH, TIMELINE_LINES // number)
    else:
        places = {str(name): place for place, name in enumerate(corpus.sequence_ids)}
        names = [sequences] if isinstance(sequences, str | int | np.integer) else sequences
        try:
            chosen = [places[str(name)] for name in names]
        except KeyError as error:
            raise InputError(f"The fitted corpus has no sequence {error}.") from None
        most_steps = corpus.num_documents

    lines, has_gaps = [], not states[:, 1].all()
    for place in chosen:
        path = states[corpus.sequence_offsets[place] : corpus.sequence_offsets[place + 1]]
        for start in range(0, min(len(path), most_steps), STEPS_PER_LINE):
            stop = start + STEPS_PER_LINE
            name = "" if start else corpus.sequence_ids[place]
            lines.append(
                (name, start, path[start:stop], len(path) - stop if stop >= most_steps else 0)
            )
    return draw(
        "timeline.svg",
        f"The likeliest state of each {unit(fit)}, in {len(chosen):,} of "
        f"{corpus.num_sequences:,} sequences."
        + " A thin bar is an empty step, whose state is inferred from its neighbours."
        * has_gaps,
        key=_state_key(fit),
        agreed=fit.diagnose().agreed_states,
        lines=lines,
        stages=stages(fit),
        steps_per_line=STEPS_PER_LINE,
    )


def _labels(fit: Fit) -> list[Label]:
    return [Label(stage.state, stage.words, stage.colour, stage.agreed) for stage in stages(fit)]


def _state_key(fit: Fit, also: str = "") -> list[tuple[bool, str]]:
    return _key(fit, [stage.agreed for stage in stages(fit)], "State", also)


def _key(fit: Fit, marks: Iterable[bool], noun: str, also: str) -> list[tuple[bool, str]]:
    """What each kind of mark in a picture means. `also` is what else sets doubtful ones apart."""
    trusted, doubtful = _MEANINGS[noun]
    if not is_checked(fit):
        doubtful, also = "not checked: one run cannot show whether it repeats.", ""
    meanings = {True: f"{noun} {trusted}", False: f"{noun} {doubtful}{also}"}
    return [(mark, meanings[mark]) for mark in sorted(set(marks), reverse=True)]


def _arrows(table: NDArray[np.float64], shares: list[float]) -> list[tuple[int, int, float]]:
    """Each row's likeliest exits and its commonest entrance, with the faintest first.

    An arrow is a source, a target and a probability. Row 0 is the start, and the last is the end.
    """
    moves = np.pad(table, ((0, 0), (1, 0)))
    np.fill_diagonal(moves, 0)
    ranks = np.argsort(np.argsort(-moves, axis=1), axis=1)
    drawn = (ranks == 0) | (ranks < ARROWS_PER_STATE) & (moves >= FAINTEST_ARROW)
    drawn[(moves * np.c_[shares]).argmax(axis=0), np.arange(moves.shape[1])] = True
    pairs = np.argwhere(drawn & (moves >= 0.005)).tolist()
    arrows = [(source, target, moves[source, target]) for source, target in pairs]
    return sorted(arrows, key=lambda arrow: arrow[2])


def _moves(fit: Fit, context: str | None) -> NDArray[np.float64]:
    """(1 + S, S + 1) from the start and each stage, to each stage and the end."""
    states = [stage.state for stage in stages(fit)]
    ends = np.append(end_shares(fit.posterior), 0)
    table = with_endings(transition_table(fit.posterior, context), ends)
    return table[np.ix_([-1, *states], [*states, -1])]
