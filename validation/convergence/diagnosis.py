"""What a fit may be used for: the strict verdict, and how far each layer of findings repeats."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .layers import REPEATABLE, Findings, layers_of
from .verdict import CONVERGED, DIFFERENT_MODES, NOT_ASSESSABLE, TOO_SLOW, Mixing

NO_STATES = "no states"
# The share of the documents that agreed states must hold, for a run to be called repeatable.
LEAST_COVERED = 2 / 3
# States of scientific abstracts, which are their subjects, have 0.6 to 0.8. Dialogue has under 0.1.
MOST_LOYALTY = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """Whether a run can be trusted. Print it for the verdict, the advice and the layers.

    Attributes:
        status: "converged", "repeatable", "no states", "drifting", "too few draws", "too slow",
            "different modes" or "not assessable".
        verdict: The status and its reason, in a sentence.
        advice: What to do next.
        layers: For states, transitions, words, topics, and any observations and subjects: the
            `trust` that each deserves ("converged", "repeatable", "partly" or "unsettled"), and
            what may be reported.
        notes: The layers as sentences, and what was merged or left unassessed.
        table: A row of ArviZ statistics for each quantity. Only `decisive` rows can fail a run.
        r_hat_limit: The largest R-hat that passes, given how many quantities there are.
        state_support: (S,) the share of pairs of independent results in which both have the state.
        agreed_states: The states that another seed can be expected to find again, by name if
            they are named.
        agreed_share: The share of the documents that they hold.
        state_agreement: (S,) the cosine of each state with its match in the least agreeing chain.
        chain_agreement: (chains, chains) adjusted Rand indices of documents' usual states.
        groups: Chains that found the same states, with the best chain first.
        summary_chains: The chains that the tables pool, or all if they pool short runs instead.
        topic_agreement: (K,) the least share of its tokens that a topic has in another chain.
        agreed_topics: The topics that every chain found.
        topics_identified: Whether every topic in use was found by every chain.
        subject_agreement: (J,) as `topic_agreement`, for subjects.
        agreed_subjects: The subjects that every chain found.
        sequence_loyalty: How often two documents of a sequence share a state, from 0 for chance to
            1 for always: in the tables or in the median chain, whichever is more.
        follows_sequences: Whether that is over a half, with no subjects or column to explain it.
    """

    status: str
    verdict: str
    advice: str
    layers: pd.DataFrame
    notes: tuple[str, ...]
    table: pd.DataFrame
    r_hat_limit: float
    state_support: NDArray[np.float64]
    agreed_states: tuple[Any, ...]
    agreed_share: float
    state_agreement: NDArray[np.float64]
    chain_agreement: NDArray[np.float64]
    groups: tuple[tuple[int, ...], ...]
    summary_chains: tuple[int, ...]
    topic_agreement: NDArray[np.float64]
    agreed_topics: tuple[int, ...]
    topics_identified: bool
    subject_agreement: NDArray[np.float64]
    agreed_subjects: tuple[int, ...]
    sequence_loyalty: float
    follows_sequences: bool

    @property
    def converged(self) -> bool:
        return self.status == CONVERGED

    def summary(self) -> pd.DataFrame:
        """The worst statistics in each family of quantities."""
        return self.table.groupby("family", sort=False).agg(
            quantities=("assessable", "sum"),
            r_hat=("r_hat", "max"),
            ess_bulk=("ess_bulk", "min"),
            ess_tail=("ess_tail", "min"),
            decisive=("decisive", "all"),
            passed=("passed", "all"),
        )

    def __repr__(self) -> str:
        return "\n".join((self.verdict, self.advice, *self.notes))


def diagnose(mixing: Mixing, findings: Findings) -> Diagnosis:
    """Join whether the chains mixed with whether the findings repeat."""
    by_position = (
        findings.shares[findings.of_position].sum() >= LEAST_COVERED and not findings.covered
    )
    findings = findings._replace(is_blank=findings.is_blank or bool(by_position))
    asked, found, agreed = findings.num_asked, len(findings.shares), findings.agreed
    covered = findings.covered
    status, advice = mixing.status, mixing.advice
    verdict = f"{'Converged' if status == CONVERGED else 'Not converged'}: {mixing.reason}."
    is_stuck = status in (DIFFERENT_MODES, TOO_SLOW)
    is_pooled = findings.of_short_runs and status not in (CONVERGED, NOT_ASSESSABLE)
    if found == 1 < asked and status != NOT_ASSESSABLE:
        status = NO_STATES
        verdict = f"No states: nothing in the text tells the {asked} states apart."
        advice = (
            "There is nothing to report, and more samples will not help. Check that the right "
            "column was read as the text, or bring more or longer documents. If you changed the "
            "sampler or cut its warm-up, fit again with the defaults."
        )
    elif by_position and status != NOT_ASSESSABLE:
        status = NO_STATES
        verdict = f"No states: nothing but their position tells the {asked} states apart."
        advice = "Random words would give the same. Leave position out of form (--form)."
    elif (is_stuck or is_pooled) and covered >= LEAST_COVERED and agreed.sum() > 1:
        status = REPEATABLE
        verdict = (
            f"Repeatable, but not converged: {agreed.sum()} of the {found} states, with "
            f"{covered:.0%} of the documents, come back in independent runs, although "
            f"{mixing.reason}."
        )
        advice = "Report the agreed states as what many runs share, not as the exact posterior."
        advice += " More samples are unlikely to help." * is_stuck

    topics, subjects = findings.topics, findings.subjects
    is_loyal = findings.sequence_loyalty > MOST_LOYALTY
    if is_loyal and findings.is_wordless:
        verdict += " The states repeat an observed column that describes whole sequences: omit it."
    if follows := is_loyal and not subjects and not findings.is_wordless:
        verdict += (
            " The states mostly follow whole sequences, so they may be subjects and not roles: "
            "try num_subjects (--subjects)."
        )

    notes = []
    if 1 < found < asked and status != NO_STATES:
        notes.append(f"The data tell only {found} of the model's {asked} states apart.")
    if constant := (mixing.table["finite"] & ~mixing.table["assessable"]).sum():
        notes.append(f"Constant, and so not assessable: {constant} of the quantities.")
    return Diagnosis(
        status=status,
        verdict=verdict,
        advice=advice,
        **_of_states(findings, status, notes),
        table=mixing.table.drop(columns="finite"),
        r_hat_limit=mixing.r_hat_limit,
        chain_agreement=mixing.agreement.adjusted_rand,
        groups=mixing.agreement.groups,
        summary_chains=findings.summary_chains,
        topic_agreement=topics.agreement,
        agreed_topics=_numbers(findings.identified(topics)),
        topics_identified=bool((findings.identified(topics) == topics.used).all()),
        subject_agreement=subjects.agreement if subjects else np.zeros(0),
        agreed_subjects=_numbers(findings.identified(subjects)) if subjects else (),
        sequence_loyalty=findings.sequence_loyalty,
        follows_sequences=follows,
    )


def restated(diagnosis: Diagnosis, findings: Findings) -> Diagnosis:
    """The same verdict, with its layers told of states that have since been named or joined."""
    told = tuple(diagnosis.layers["report"])
    notes = [note for note in diagnosis.notes if not note.endswith(told)]
    findings = findings._replace(is_blank=findings.is_blank or diagnosis.status == NO_STATES)
    return replace(diagnosis, **_of_states(findings, diagnosis.status, notes))


def _of_states(findings: Findings, status: str, more_notes: list[str]) -> dict[str, Any]:
    layers = layers_of(findings, status == CONVERGED)
    notes = [f"{name.capitalize()} ({trust}): {use}" for name, (trust, use) in layers.items()]
    if len(set(layers.values())) == 1:
        notes = [layers["states"][1]] * (status != NO_STATES)
    index = pd.Index(layers, name="layer")
    return {
        "layers": pd.DataFrame(layers.values(), index, ["trust", "report"]),
        "notes": (*notes, *more_notes),
        "state_support": findings.support,
        "agreed_states": _numbers(findings.agreed),
        "agreed_share": findings.covered,
        "state_agreement": findings.state_agreement,
    }


def _numbers(mask: NDArray[np.bool_]) -> tuple[int, ...]:
    return tuple(np.flatnonzero(mask).tolist())
