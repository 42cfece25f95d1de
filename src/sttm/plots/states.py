"""Pictures of the states: what is said in each, what follows what, and each sequence's path."""

from collections.abc import Iterable
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.errors import InputError
from sttm.validation.agreement.support import LEAST_SUPPORT

from ..results.fit import Fit
from .heat_maps import transition_map
from .parts import unit
from .picture import Picture, draw
from .stages import is_checked, shown_note, stages, state_key

ARROWS_PER_STATE, FAINTEST_ARROW = 2, 0.08
STEPS_PER_LINE, TIMELINE_LINES, MOST_LINES_EACH = 40, 16, 4
_SUPPORT = (
    " Support is how often two independent results both have the state. "
    f"An agreed state has at least {LEAST_SUPPORT:.0%}."
)


def plot_states(fit: Fit, context: str | None = None) -> Picture:
    """The state diagram: each state's words and timing, with arrows for its likeliest moves.

    If the corpus has contexts, the arrows pool them unless `context` names one.
    """
    shown = stages(fit)
    table = transition_map(fit, context).table
    starts = fit.corpus.num_sequences / fit.corpus.num_documents
    return draw(
        "states.svg",
        "States from early to late. Arrows show the main ways into and out of each state: "
        "onward on the left, back on the right, and thicker where likelier."
        + _SUPPORT * is_checked(fit)
        + shown_note(fit.num_states, "states"),
        key=state_key(fit, " Its arrows are dashed too."),
        stages=shown,
        stays=table[1:].diagonal(),
        ends=table[1:, -1],
        arrows=_arrows(table, [starts, *(stage.share for stage in shown)]),
    )


def plot_timeline(fit: Fit, sequences: Iterable[Any] | None = None) -> Picture:
    """The likeliest state of each document, in the sequences with these ids.

    By default the sequences are spread evenly through the corpus, and very long ones are cut.
    """
    corpus, states = fit.corpus, fit.numbered.steps()[["state", "documents"]].to_numpy()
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

    offsets, has_gaps, paths = corpus.sequence_offsets, not states[:, 1].all(), []
    for place in chosen:
        path = states[offsets[place] : offsets[place + 1]]
        paths.append((corpus.sequence_ids[place], path[:most_steps], len(path) - most_steps))
    return draw(
        "timeline.svg",
        f"The likeliest state of each {unit(fit)}, in {len(chosen):,} of "
        f"{corpus.num_sequences:,} sequences."
        + " A thin bar is an empty step, whose state is inferred from its neighbours."
        * has_gaps,
        key=state_key(fit),
        agreed=fit.numbered.diagnose().agreed_states,
        numbers=fit.state_numbers,
        paths=paths,
        stages=stages(fit),
    )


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
