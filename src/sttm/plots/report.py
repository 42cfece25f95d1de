"""One self-contained HTML page about a fit, and the shorter form that a notebook shows."""

from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from sttm.model.errors import require_count

from .. import defaults
from ..results.fit import Fit
from ..system.writing import PathLike, write_text
from .charts import LEAST_DRAWS_PLOTTED, plot_rank, plot_trace
from .moves import move_table
from .overview import overview
from .parts import telling_levels, unit
from .picture import Picture, render
from .stages import MOST_SHOWN, is_checked, stages
from .states import largest_topics, plot_states, plot_timeline, plot_topics, plot_transitions

MOST_CONTEXTS_SHOWN = 6


def write_report(
    fit: Fit,
    path: PathLike,
    *,
    title: str = "States and topics",
    num_examples: int = defaults.NUM_EXAMPLES,
    overwrite: bool = False,
) -> None:
    """Write a page that opens with the findings, and needs no other file, script or network.

    The page quotes `num_examples` documents for each state. Pass 0 if the text is confidential.
    """
    is_quoted = require_count("num_examples", num_examples, 0) > 0 and fit.has_states
    examples = list(fit.typical_documents(num_examples).itertuples()) if is_quoted else []
    opening = overview(fit, {each.state: each.text for each in examples if each.rank == 1})
    values = {"title": title, "fit": fit, "overview": opening, "version": version("sttm")}
    if fit.has_states:
        page = render("findings.html", **values, **_findings(fit, examples))
    else:
        page = render("report.html", **values)
    write_text(page, path, overwrite)


def fit_html(fit: Fit) -> str:
    """The overview, the state diagram and the verdict. It quotes no document."""
    diagram = plot_states(fit) if fit.has_states else None
    return render("fit.html", fit=fit, overview=overview(fit), diagram=diagram)


def _findings(fit: Fit, examples: list[Any]) -> dict[str, Any]:
    corpus = fit.corpus
    commonest = np.argsort(-np.bincount(corpus.contexts), kind="stable")[:MOST_CONTEXTS_SHOWN]
    contexts = [corpus.context_names[context] for context in commonest if corpus.context_names]
    return {
        "diagnosis": fit.diagnose(),
        "is_checked": is_checked(fit),
        "cards": _state_cards(fit, examples),
        "topics": list(largest_topics(fit, 12).itertuples()),
        "subjects": fit.model.subjects
        and list(fit.subject_summary(12).head(MOST_SHOWN).itertuples()),
        "unit": unit(fit),
        "quantities": list(fit.diagnose().summary().itertuples()),
        "diagram": plot_states(fit),
        "transitions": plot_transitions(fit),
        "transitions_by_context": {context: plot_transitions(fit, context) for context in contexts},
        "timeline": plot_timeline(fit),
        "mixtures": plot_topics(fit),
        "charts": _charts(fit),
    }


def _charts(fit: Fit) -> list[Picture]:
    if fit.num_samples < LEAST_DRAWS_PLOTTED:
        return []
    return [plot_trace(fit), plot_rank(fit)] if fit.num_chains > 1 else [plot_trace(fit)]


def _state_cards(fit: Fit, examples: list[Any]) -> list[dict[str, Any]]:
    names, summary = fit.corpus.context_names, fit.state_summary(num_words=14)
    contexts = pd.crosstab(fit.steps()["state"].to_numpy(), fit.corpus.contexts).reindex(
        summary.index
    )
    moves, observed = move_table(fit), telling_levels(fit)
    words = (
        fit.state_words(8).groupby(["state", "channel"])["word"].agg(" ".join)
        if fit.corpus.channel_names
        else {}
    )

    def commonest_contexts(state: int) -> list[tuple[str, float]]:
        shares = (contexts.loc[state] / contexts.loc[state].sum()).nlargest(3)
        return [(names[c], share) for c, share in shares.items() if names and share >= 0.05]

    return [
        {
            "stage": stage,
            "summary": summary.loc[stage.state],
            "examples": [example for example in examples if example.state == stage.state],
            "moves": list(
                moves.loc[[stage.state]].nlargest(4, "mean").query("mean >= 0.005").itertuples()
            ),
            "observed": observed.get(stage.state, []),
            "channels": [(name, x) for (state, name), x in words.items() if state == stage.state],
            "contexts": commonest_contexts(stage.state),
        }
        for stage in stages(fit)
    ]
