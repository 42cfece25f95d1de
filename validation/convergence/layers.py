"""What may be reported of states, transitions, words and topics, each judged on its own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..agreement.states import TOPICS_ALIKE, Floats
from ..agreement.support import LEAST_SUPPORT
from .verdict import CONVERGED, listed

REPEATABLE, PARTLY, UNSETTLED = "repeatable", "partly", "unsettled"
# How far two halves of the runs may differ: in a transition's probability, and in a state's words.
LARGEST_STEP_GAP, LEAST_WORDS_SHARED = 0.1, 0.7

Layer = tuple[str, str]  # the trust that it deserves, and what may be reported
Mask = NDArray[np.bool_]


class Topics(NamedTuple):
    """Of topics or subjects: `Diagnosis.topic_agreement`, and which hold enough tokens to count."""

    agreement: Floats
    used: Mask


class Findings(NamedTuple):
    """How far the tables' states, and what they say of each, repeat. Arrays are (S,).

    Attributes:
        num_asked: The model's number of states, of which the tables may have fewer.
        shares: Of the documents.
        support: `Diagnosis.state_support`. NaN, like the next three, if there is only one run.
        state_agreement: See `Diagnosis`.
        step_gaps: The most that a transition out of each differs between two halves of the runs.
        words_shared: The share of each state's distinctive words that both halves list.
        level_gaps: As `step_gaps`, for what each observes. None if there is nothing to compare.
        topics: Those of all channels.
        subjects: None if the model has none.
        sequence_loyalty: See `Diagnosis`.
        of_position: The states that `position` makes alone, as it would in random words.
        of_observations: Those that observations make alone, and whose words do not differ.
        summary_chains: See `Diagnosis`.
        is_blank: Whether no state differs from another.
        of_short_runs: Whether the tables pool those, and not chains.
        has_transitions: Whether any sequence has a second document.
        labels: What sentences call the states, if not by their numbers.
    """

    num_asked: int
    shares: Floats
    support: Floats
    state_agreement: Floats
    step_gaps: Floats
    words_shared: Floats
    level_gaps: Floats | None
    topics: Topics
    subjects: Topics | None
    sequence_loyalty: float
    of_position: Mask
    of_observations: Mask
    summary_chains: tuple[int, ...]
    is_blank: bool
    of_short_runs: bool
    has_transitions: bool
    labels: Sequence[str] = ()

    @property
    def agreed(self) -> Mask:
        return (self.support >= LEAST_SUPPORT) & ~self.of_position & (not self.is_blank)

    @property
    def is_wordless(self) -> bool:
        """Whether observations make all agreed states, and the words tell none from another."""
        return bool(self.of_observations.any() and self.of_observations[self.agreed].all())

    @property
    def covered(self) -> float:
        return float(self.shares[self.agreed].sum())

    def named(self, states: Mask) -> str:
        labels = (self.labels[n] if self.labels else n for n in np.flatnonzero(states).tolist())
        return f"state{'s' * int(states.sum() > 1)} {listed(labels)}"

    def identified(self, topics: Topics) -> Mask:
        is_noise = self.is_blank or self.is_wordless and topics is self.topics
        return topics.used & (topics.agreement >= TOPICS_ALIKE) & (not is_noise)


def layers_of(findings: Findings, converged: bool) -> dict[str, Layer]:
    names = "states", "transitions", "words", "topics", *["subjects"] * bool(findings.subjects)
    if findings.is_blank:
        nothing = UNSETTLED, "Report none: no state differs from another."
        return dict.fromkeys(names, nothing)
    if np.isnan(findings.support).all():
        unknown = UNSETTLED, "One chain cannot show whether any finding repeats."
        return dict.fromkeys(names, unknown)
    whole = CONVERGED if converged else REPEATABLE
    steady_steps = converged | (findings.step_gaps <= LARGEST_STEP_GAP)
    steady_words = converged | (findings.words_shared >= LEAST_WORDS_SHARED)
    steps = _of_states(findings, steady_steps, whole, "the moves between", ", with their intervals")
    if findings.agreed.sum() == 1 < len(findings.agreed):
        steps = UNSETTLED, "Report none. Only one state is agreed."
    if not findings.has_transitions:
        steps = UNSETTLED, "No sequence has a second document, so they show only the prior."
    layers = {
        "states": _states(findings, whole),
        "transitions": steps,
        "words": _of_states(findings, steady_words, whole, "the distinctive words of", ""),
        "topics": _topics(findings, findings.topics, "Topics", "the states' words"),
    }
    if findings.is_wordless:
        chance = "Report none. The states differ in what is observed, and in words only by chance."
        layers["words"] = layers["topics"] = UNSETTLED, chance
    if findings.level_gaps is not None:
        steady = converged | (findings.level_gaps <= LARGEST_STEP_GAP)
        layers["observations"] = _of_states(findings, steady, whole, "what is observed in", "")
    if findings.subjects:
        layers["subjects"] = _topics(findings, findings.subjects, "Subjects", "what is discussed")
    return layers


def _states(findings: Findings, whole: str) -> Layer:
    agreed = findings.agreed
    if agreed.all():
        return whole, f"Report all {len(agreed)}. Another seed should find each of them again."
    placed, lost = findings.of_position, ~agreed & ~findings.of_position
    but = f" Only position sets {findings.named(placed)} apart." * bool(placed.any())
    if not agreed.any():
        return UNSETTLED, f"Report none.{but or ' Another seed is likely to find other states.'}"
    but += f" Another seed may not find {findings.named(lost)} again." * bool(lost.any())
    return PARTLY, (
        f"Report what is agreed: {agreed.sum()} of {len(agreed)}, with {findings.covered:.0%} "
        f"of the documents.{but}"
    )


def _of_states(findings: Findings, steady: Mask, whole: str, what: str, how: str) -> Layer:
    """A layer that holds for a state only if the state itself is agreed."""
    agreed = findings.agreed
    if not (agreed & steady).any():
        return UNSETTLED, "Report none. They differ between independent runs."
    if agreed.all() and steady.all():
        return whole, f"Report {what} all states{how}."
    unsteady = agreed & ~steady
    but = f" Those of {findings.named(unsteady)} differ between runs." * bool(unsteady.any())
    return PARTLY, f"Report {what} agreed states{how}.{but}"


def _topics(findings: Findings, topics: Topics, noun: str, explained: str) -> Layer:
    agreed, used = findings.identified(topics).sum(), topics.used.sum()
    if agreed == used:
        found = f"Report all {used} in use. Every chain found them."
        return REPEATABLE, found if used else "There are none to report: no token comes from one."
    return PARTLY if agreed else UNSETTLED, (
        f"{noun} are not identified: the chains agree on {agreed} of the {used} in use. Read the "
        f"others as one of several ways to explain {explained}."
    )
