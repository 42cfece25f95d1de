"""One verdict on a run, in plain words, with what to do next."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..agreement.alignment import Reference, align_states, find_reference, memberships
from ..agreement.states import ALIKE, TOPICS_ALIKE, Agreement, Floats, topic_agreement
from .monitors import Draws, state_quantities
from .statistics import LEAST_ESS, assess, drift, is_constant, r_hat_limit, separation

CONVERGED = "converged"
DRIFTING = "drifting"
TOO_FEW_DRAWS = "too few draws"
DIFFERENT_MODES = "different modes"
NOT_ASSESSABLE = "not assessable"

LEAST_DRAWS = 100
LARGEST_DRIFT = 3.0
LARGEST_GAP = 4.0

# Topics can wander for thousands of sweeps while theta @ phi and the states stay as they are.
# alpha and beta follow them, so they decide nothing. The log joint follows them too, but also
# shows a chain in a worse mode, so it has a looser limit and needs no ESS.
LOG_JOINT_R_HAT = 1.1
_FAMILY_OF = {"log_joint": "log joint", "log_likelihood": "likelihood", "gamma": "gamma"}
_TOPIC_FAMILY = "topic priors"
_ESS = ["ess_bulk", "ess_tail"]
_LEVELS = ("log_likelihood", "log_joint")

_ADVICE = {
    CONVERGED: "Summaries and intervals of states, transitions and words can be used.",
    DRIFTING: "Fit again with a longer warm-up, or leave the number of samples out.",
    TOO_FEW_DRAWS: "Resume the fit for more samples.",
    DIFFERENT_MODES: (
        "More samples are unlikely to help. Trust a state as far as the chains agree on it, "
        "or try fewer states or a longer warm-up."
    ),
}
_NO_TRANSITIONS = (
    "Summaries and intervals of states and words can be used. No sequence has a second document, "
    "so transitions and dwell times show only the prior."
)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """Whether a run can be trusted. Print it for the verdict, the advice and the notes.

    Attributes:
        status: "converged", "drifting", "too few draws", "different modes" or "not assessable".
        verdict: The status and its reason, in a sentence.
        advice: What to do next.
        notes: Which states the chains agree on, and what was left unassessed.
        table: A row of ArviZ statistics for each quantity. Only `decisive` rows can fail a run.
        r_hat_limit: The largest R-hat that passes, given how many quantities there are.
        state_agreement: (S,) how well the least agreeing chain has each state of the best chain.
        agreed_states: The states that every chain found.
        chain_agreement: (chains, chains) adjusted Rand indices of documents' usual states.
        groups: Chains that found the same states, with the best chain first.
        summary_chains: The chains that match the best one label for label.
        topic_agreement: (K,) the same as `state_agreement` for topics, if it was measured.
        agreed_topics: The topics that every chain found.
        topics_identified: Whether every topic in use was found by every chain.
    """

    status: str
    verdict: str
    advice: str
    notes: tuple[str, ...]
    table: pd.DataFrame
    r_hat_limit: float
    state_agreement: NDArray[np.float64]
    agreed_states: tuple[int, ...]
    chain_agreement: NDArray[np.float64]
    groups: tuple[tuple[int, ...], ...]
    summary_chains: tuple[int, ...]
    topic_agreement: NDArray[np.float64] | None = None
    agreed_topics: tuple[int, ...] = ()
    topics_identified: bool = False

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


def diagnose(draws: Draws, leader: int = 0, reference: Reference | None = None) -> Diagnosis:
    """Judge a run. States are those of chain `leader`, numbered as in `reference` if given."""
    num_states = draws.transitions.shape[-1]
    reference = reference or find_reference(draws.states[leader], num_states).by_falling_share()
    labels = np.array(
        [align_states(s, find_reference(s, num_states, reference)) for s in draws.states]
    )
    length = labels.shape[1]
    halves = slice((length + 1) // 2), slice(length // 2, None)
    by_half = [
        [memberships(s[half], label[half]) for half in halves]
        for s, label in zip(draws.states, labels, strict=True)
    ]
    agreement = Agreement(np.array(by_half), leader)
    table, limit = _tabulate(draws, labels, agreement)
    status, reason, advice = _decide(draws, table, agreement)
    found = agreement.found[leader].min(axis=0)
    agreed = agreement.substantial[leader] & ~agreement.disputed[leader].any(axis=0)
    agreed_states = tuple(np.flatnonzero(agreed).tolist()) if len(labels) > 1 else ()
    return Diagnosis(
        status=status,
        verdict=f"Converged: {reason}." if status == CONVERGED else f"Not converged: {reason}.",
        advice=advice or _ADVICE[status],
        notes=_notes(agreement, agreed_states, table),
        table=table.drop(columns="finite"),
        r_hat_limit=limit,
        state_agreement=found if len(labels) > 1 else np.nan * found,
        agreed_states=agreed_states,
        chain_agreement=agreement.adjusted_rand,
        groups=agreement.groups,
        summary_chains=agreement.poolable,
    )


def with_topics(diagnosis: Diagnosis, leader: Floats, others: list[Floats]) -> Diagnosis:
    """Add whether the topics are identified, given each chain's mean (K, V) counts."""
    agreement = topic_agreement(leader, others)
    used = leader.sum(axis=1) >= 0.1 * leader.sum() / len(leader)
    agreed = tuple(np.flatnonzero(used & (agreement >= TOPICS_ALIKE)).tolist())
    identified = len(agreed) == int(used.sum())
    if not others:
        note = "One chain cannot show whether the data identify the topics."
    elif identified:
        note = f"Topics that every chain found: {len(agreed)} of the {used.sum()} in use."
    else:
        note = (
            f"Topics are not identified: the chains agree on {len(agreed)} of the {used.sum()} "
            "in use. The data see only each state's mixture of topics, so read the topics as one "
            "of several ways to explain the states' words."
        )
    return replace(
        diagnosis,
        notes=(*diagnosis.notes, note),
        topic_agreement=agreement,
        agreed_topics=agreed,
        topics_identified=identified,
    )


def listed(numbers: Any) -> str:
    return ", ".join(map(str, numbers))


def _tabulate(
    draws: Draws, labels: NDArray[np.int64], agreement: Agreement
) -> tuple[pd.DataFrame, float]:
    families = state_quantities(draws, labels, agreement)
    family_of = {name: _FAMILY_OF.get(name, _TOPIC_FAMILY) for name in draws.scalars}
    family_of |= {name: family for family, members in families.items() for name in members}
    of_states = {name: x for members in families.values() for name, x in members.items()}
    table = pd.concat([assess(draws.scalars), assess(of_states)])
    table.insert(0, "family", table.index.map(family_of))
    table.insert(1, "decisive", table["family"] != _TOPIC_FAMILY)
    limit = r_hat_limit((table["decisive"] & table["assessable"]).sum(), len(labels))
    passed = (table[_ESS].min(axis=1) >= LEAST_ESS) & (table["r_hat"] <= limit)
    passed["log_joint"] = table.at["log_joint", "r_hat"] <= LOG_JOINT_R_HAT
    table["passed"] = passed | (table["finite"] & ~table["assessable"])
    return table, limit


def _decide(draws: Draws, table: pd.DataFrame, agreement: Agreement) -> tuple[str, str, str | None]:
    """The status, its reason, and advice if the usual advice does not apply."""
    chains, length = draws.scalars["log_joint"].shape
    if not table["finite"].all():
        reason = f"{table.index[~table['finite']][0]} has draws that are NaN or infinite"
        return NOT_ASSESSABLE, reason, "Use none of these draws. Please report this as a fault."
    if chains < 2:
        return NOT_ASSESSABLE, "one chain cannot show convergence", "Run at least 4 chains."
    if length < LEAST_DRAWS:
        reason = f"too few draws to judge ({length} a chain, where {LEAST_DRAWS} are the least)"
        return TOO_FEW_DRAWS, reason, None
    if agreement.settled_apart:
        groups = " | ".join(listed(sorted(group)) for group in agreement.groups)
        return DIFFERENT_MODES, f"the chains settled in different modes (chains {groups})", None
    nothing_to_sample = draws.state_topics.shape[-2:] == (1, 1)
    if (stuck := is_constant(draws.scalars["log_joint"])).any() and not nothing_to_sample:
        reason = f"the draws of chain {stuck.argmax()} are constant, so they cannot be assessed"
        return NOT_ASSESSABLE, reason, "Use the blocked sampler, and priors that are less extreme."
    for name in _LEVELS:
        change = np.abs(drift(draws.scalars[name]))
        if change.max() > LARGEST_DRIFT and not table.at[name, "passed"]:
            return DRIFTING, f"{name} is still drifting in chain {change.argmax()}", None
    for name in _LEVELS:
        if separation(draws.scalars[name]) > LARGEST_GAP and not table.at[name, "passed"]:
            lowest = draws.scalars[name].mean(axis=1).argmin()
            reason = f"the chains settled in different modes ({name} is lower in chain {lowest})"
            return DIFFERENT_MODES, reason, None
    judged = table[table["decisive"] & table["assessable"]]
    if not judged["passed"].all():
        worst = judged[~judged["passed"]].sort_values("r_hat").iloc[-1]
        figures = f"R-hat {worst['r_hat']:.3f} and ESS {worst[_ESS].min():.0f}"
        return TOO_FEW_DRAWS, f"too few effective draws ({worst.name} has {figures})", None
    if len(agreement.groups) > 1:
        return TOO_FEW_DRAWS, "too few effective draws for the chains' states to match", None
    if (strict := judged.drop("log_joint", errors="ignore")).empty:
        return NOT_ASSESSABLE, "every quantity is constant", "Fit more than one word or state."
    figures = (
        f"R-hat at most {strict['r_hat'].max():.3f} "
        f"and ESS at least {strict[_ESS].min(axis=None):.0f}"
    )
    reason = f"{chains} chains agree, and {len(strict)} quantities have {figures}"
    has_transitions = draws.transitions[0, 0, :-1].any()
    return CONVERGED, reason, None if has_transitions else _NO_TRANSITIONS


def _notes(agreement: Agreement, agreed: tuple[int, ...], table: pd.DataFrame) -> tuple[str, ...]:
    substantial, notes = agreement.substantial[agreement.leader], []
    if len(agreement.halves) > 1:
        notes.append(
            f"States that every chain found: {len(agreed)} of the {substantial.sum()} in use"
            + (f" ({listed(agreed)})." if 0 < len(agreed) < substantial.sum() else ".")
        )
        if not agreed:
            found = agreement.found[agreement.leader].min(axis=0) * substantial
            closest = (f"{state} ({found[state]:.2f})" for state in np.argsort(-found)[:3])
            notes.append(f"Closest to the {ALIKE} that counts as agreement: {listed(closest)}.")
    if not substantial.all():
        spare = listed(np.flatnonzero(~substantial))
        notes.append(f"Spare states, which are small and keep no documents of their own: {spare}.")
    distinct = agreement.distinct_states[agreement.leader]
    for state in np.unique(distinct[substantial]):
        if len(copies := np.flatnonzero((distinct == state) & substantial)) > 1:
            notes.append(f"The data do not tell states {listed(copies)} apart: judged as one.")
    if constant := (table["finite"] & ~table["assessable"]).sum():
        notes.append(f"Constant, and so not assessable: {constant} of {len(table)} quantities.")
    return tuple(notes)
