"""What a fit found and how far to trust it, for a reader who knows no statistics."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sttm.model.errors import plural
from sttm.validation.convergence.diagnosis import NO_STATES
from sttm.validation.convergence.layers import PARTLY, REPEATABLE, UNSETTLED
from sttm.validation.convergence.verdict import (
    CONVERGED,
    DRIFTING,
    NOT_ASSESSABLE,
    TOO_FEW_DRAWS,
    listed,
)

from ..results.fit import Fit
from .moves import move_table
from .parts import unit
from .picture import percent, shorten, with_range
from .stages import is_checked, name_of

_FIGURES = {
    CONVERGED: "The computation passed its checks. Quote each figure with its range.",
    REPEATABLE: "Approximate. Runs differ too much in detail to pass the strictest check, so quote "
    "each figure with the range that the report gives.",
    TOO_FEW_DRAWS: "Provisional, since the run was too short. Resume it for more samples.",
    DRIFTING: "Provisional, since they were still changing. Fit again with a longer warm-up.",
    NOT_ASSESSABLE: "Provisional, since the computation could not be checked.",
}
_STUCK = "Provisional: runs disagree, and longer ones will hardly help. Try more states, or fewer."


class Overview(NamedTuple):
    """Sentences, with those on trust under their subjects. `is_usable` sets the page's tone."""

    headline: str
    found: list[str]
    trust: dict[str, str]
    is_usable: bool = False


def overview(fit: Fit, quotes: dict[int, str] | None = None) -> Overview:
    """A state is described by its name, its entry in `quotes`, or else by its distinctive words."""
    fit = fit.numbered
    diagnosis, corpus = fit.diagnose(), fit.corpus
    documents = plural(corpus.num_documents, unit(fit))
    text = f"{documents} in {plural(corpus.num_sequences, 'sequence')}"
    meaning = "A state is a kind of document with wording of its own, such as a greeting."
    if corpus.has_steps:
        meaning = (
            f"A step is what a sequence holds in one interval of {corpus.settings.get('step')}. "
            "A state is a kind of step with wording of its own, such as a phase of an illness."
        )
    if not fit.has_states:
        outlook = "A longer run will not help."
        if diagnosis.status != NO_STATES:
            outlook = "The run could not confirm that."
        elif corpus.observations and fit.num_states > 1:
            outlook = f"Only their position in the sequence differs. {diagnosis.advice}"
        commonest = np.argsort(-corpus.word_counts, kind="stable")[:12]
        words = shorten(", ".join(corpus.vocabulary[word] for word in commonest), 100)
        found = [
            f"{meaning} The analysis looked for {fit.model.num_states} among {text}, and could "
            f"tell none from another. There is nothing to report. {outlook}",
            f"Check that the right column was read as the text. Its commonest words: {words}. "
            "If it was, bring more documents, or longer ones. If you changed the sampler or cut "
            "its warm-up, fit again with the defaults.",
        ]
        return Overview("No states were found in this text.", found, {})

    asked, fitted = fit.model.num_states, fit.without_names().num_states
    fewer = f", although {asked} were asked for" * (fitted < asked)
    fewer += f". Shared names join them into {fit.num_states}" * (fit.num_states < fitted)
    found = [
        f"{meaning} The {text} were sorted into {plural(fitted, 'kind')}{fewer}.",
        *_highlights(fit, quotes or {}),
    ]
    if diagnosis.follows_sequences:
        found.append(
            "The documents of a sequence mostly share one state, so the states may show what "
            "sequences are about, and not what each document does. To tell those apart, fit again "
            "with subjects: num_subjects=40, or --subjects 40."
        )
    return Overview(_headline(fit), found, _trust(fit), diagnosis.status in (CONVERGED, REPEATABLE))


def _headline(fit: Fit) -> str:
    diagnosis, found = fit.diagnose(), f"Found {plural(fit.num_states, 'state')}"
    agreed = len(diagnosis.agreed_states)
    if not is_checked(fit):
        return f"{found}, in a single run that nothing confirms."
    if not agreed:
        return f"{found}, but none can be relied on."
    if agreed == fit.num_states:
        repeating = f"{found}, and {'each' if agreed > 1 else 'it'} comes back in independent runs."
    else:
        repeating = (
            f"{found}, of which {agreed} {'come' if agreed > 1 else 'comes'} back in independent "
            f"runs. That covers {percent(diagnosis.agreed_share)} of the {unit(fit)}s."
        )
    is_usable = diagnosis.status in (CONVERGED, REPEATABLE)
    return repeating if is_usable else f"{repeating} The figures are provisional."


def _highlights(fit: Fit, quotes: dict[int, str]) -> list[str]:
    """The largest states, and the commonest opening, move and ending, where those are agreed."""
    if fit.num_states < 2:
        return []
    summary = fit.state_summary()
    chosen = summary[summary["agreed"]] if summary["agreed"].any() else summary

    def named(state: int) -> str:
        number = fit.state_numbers[state]
        if name := name_of(fit, state):
            return f"“{name}” (state {number})"
        if state in quotes:
            return f"state {number} (“{shorten(quotes[state], 70)}”)"
        words = sorted(summary.at[state, "words"].split(), key=lambda word: not word[0].isalnum())
        return f"state {number} ({shorten(', '.join(words[:4]), 44)})"

    largest = chosen["share"].nlargest(3).items()
    which = "largest" if len(chosen) == len(summary) else "largest of those that repeat"
    sizes = [f"{named(state)} has {percent(share)}" for state, share in largest]
    sizes[0] += f" of the {unit(fit)}s"
    sentences = [f"The {which}: {'; '.join(sizes)}."]
    if fit.corpus.num_documents == fit.corpus.num_sequences:
        return sentences
    endings = summary["end"] * summary["documents"] / fit.corpus.num_sequences
    edges = [
        f"{verb} with {named(shares.idxmax())}"
        for verb, shares in (("open", summary["start"]), ("close", endings))
        if shares.idxmax() in chosen.index and _stands_out(shares, summary["share"])
    ]
    if edges:
        sentences.append(f"Sequences most often {', and '.join(edges)}.")
    moves = move_table(fit).reset_index(names="source").query("source != to")
    moves = moves[moves["source"].isin(chosen.index) & moves["to"].isin(chosen.index)]
    # By chance alone, a state would come next as often as its share. A pattern must beat that.
    shares = summary["share"]
    excess = (moves["lower"] - moves["to"].map(shares)) * moves["source"].map(shares)
    if (excess > 0).any():
        move = next(moves.loc[[excess.idxmax()]].itertuples())
        sentences.append(
            f"The clearest pattern: {named(move.source)} is followed by {named(move.to)} "
            f"{with_range(move.mean, move.lower, move.upper)} of the time."
        )
    return sentences


def _stands_out(chances: pd.Series, shares: pd.Series) -> bool:
    """Whether the likeliest state is well ahead of its share of all documents."""
    return bool(chances.max() >= 1.5 * shares[chances.idxmax()])


def _trust(fit: Fit) -> dict[str, str]:
    diagnosis = fit.diagnose()
    if not is_checked(fit):
        advice = "Fit again with the default settings, which compare several runs."
        return {"Everything": f"Unconfirmed: another run may find other states. {advice}"}
    doubtful = [state for state in range(fit.num_states) if state not in diagnosis.agreed_states]
    states = "A state is “agreed” if independent runs of the analysis keep finding it. "
    if not diagnosis.agreed_states:
        states += "None is, so read these as a sketch, and report none."
    elif not doubtful:
        states += "All are, so another run should find them again."
    else:
        fewer = min(doubtful, list(diagnosis.agreed_states), key=len)
        kind = "Not agreed" if fewer is doubtful else "Agreed"
        some = [
            f"{fit.state_numbers[n]} (“{name_of(fit, n)}”)".removesuffix(" (“”)") for n in fewer
        ]
        states += f"Report only those. {kind}: state{'s' * (len(fewer) > 1)} {listed(some)}."
    trust = {"States": states, "Figures": _FIGURES.get(diagnosis.status, _STUCK)}
    if diagnosis.agreed_states:
        layers = diagnosis.layers["report"]
        trust |= {"What follows what": layers["transitions"], "Words": layers["words"]}
        if "observations" in layers:
            trust["Observations"] = layers["observations"]
    groups = {"Topics": ("states share", diagnosis.agreed_topics)}
    if fit.model.subjects:
        groups["Subjects"] = "run through whole sequences", diagnosis.agreed_subjects
    for noun, (what, agreed) in groups.items():
        trust[noun] = f"These are groups of words that {what}. " + {
            UNSETTLED: "They are not pinned down, so report none.",
            PARTLY: f"Report only the {len(agreed)} marked as identified.",
        }.get(diagnosis.layers.at[noun.lower(), "trust"], "All those in use were found every time.")
    return trust
