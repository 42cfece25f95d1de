"""The watched series of a run, as the verdict takes it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sttm.model.parts.part import CountTable
from sttm.model.parts.transitions import TRANSITIONS
from sttm.validation.convergence.monitors import Draws, Outcomes, Text

if TYPE_CHECKING:
    from .posterior import Posterior


def watched_draws(posterior: Posterior) -> Draws:
    model, corpus, columns = posterior.model, posterior.corpus, posterior.recorder.watched_columns
    stride, sizes = posterior.records[0].series["watched"].stride, model.sizes(corpus)
    thinned = slice(-posterior.recorder.plan.num_dropped % stride, None, stride)

    def watched(table: CountTable, names: Sequence[str] = ()) -> Outcomes:
        kept = columns[table]
        return Outcomes(
            posterior.series("watched", table.name),
            posterior.series("trace", table.prior)[:, thinned],
            tuple(names if kept is None else (names[column] for column in kept)),
            sizes[table.axes[-1]],
        )

    observed = zip(model.observations, corpus.observations, strict=True)
    emitted = {
        "observations": [
            watched(part.table, [f"{name} = {level}" for level in levels])
            for part, (name, levels, *_) in observed
        ],
        "sources": [watched(model.subjects.sources, ["own words"])] if model.subjects else [],
    }
    return Draws(
        scalars=posterior.scalars,
        states=posterior.series("watched", "states"),
        documents=posterior.recorder.watchlist.documents,
        transitions=watched(TRANSITIONS),
        texts=[
            Text(watched(x.state_topics), watched(x.topic_words, corpus.word_keys[x.words(corpus)]))
            for x in model.texts
        ],
        emitted=emitted,
    )
