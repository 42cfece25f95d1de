"""Whether the chains of a run have mixed, in plain words, with what to do next."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sttm.model.parts.part import unnumbered

from ..agreement.alignment import Reference, find_reference
from ..agreement.states import Agreement, Floats, compare_chains, numbered_like
from .monitors import Draws, Quantities, state_quantities
from .statistics import LEAST_ESS, assess, drift, is_constant, r_hat_limit, separation

CONVERGED = "converged"
DRIFTING = "drifting"
TOO_FEW_DRAWS = "too few draws"
DIFFERENT_MODES = "different modes"
TOO_SLOW = "too slow"
NOT_ASSESSABLE = "not assessable"

LEAST_DRAWS = 100
LARGEST_DRIFT = 3.0
LARGEST_GAP = 4.0
# A run is too slow if it would need more draws a chain than both this and its budget.
PATIENCE = 8000

# Topics can wander for thousands of sweeps while theta @ phi and the states stay as they are.
# So their priors, and the subjects', decide nothing. The log joint follows them too, but also
# shows a chain in a worse mode, so it has a looser limit and needs no ESS.
LOG_JOINT_R_HAT = 1.1
_LOG_JOINT_ESS = 25  # Four chains that meet that limit have about this.
_FAMILY_OF = {
    "log_joint": "log joint",
    "log_likelihood": "likelihood",
    "gamma": "gamma",
    "eta": "eta",
}
_TOPIC_FAMILY = "topic priors"
_ESS = ["ess_bulk", "ess_tail"]
_LEVELS = ("log_likelihood", "log_joint")

_ADVICE = {
    CONVERGED: "The tables and their intervals describe the posterior.",
    DRIFTING: "Fit again with a longer warm-up, or leave the number of samples out.",
    TOO_FEW_DRAWS: "Resume the fit for more samples.",
    DIFFERENT_MODES: "More samples are unlikely to help. Try fewer states, or more.",
    TOO_SLOW: "More samples are unlikely to help. Try fewer topics or states.",
}


class Mixing(NamedTuple):
    """The strict verdict, of which `Diagnosis` describes the parts."""

    status: str
    reason: str
    advice: str
    table: pd.DataFrame
    r_hat_limit: float
    agreement: Agreement


def judge(
    draws: Draws,
    leader: int = 0,
    reference: Reference | None = None,
    reported: Floats | None = None,
    budget: int = 0,
) -> Mixing:
    """Judge a run by the states of chain `leader`, which `reference` describes if it is given.

    Quantities are named after the states whose (D, S) memberships are `reported`. `budget` is the
    most draws a chain that the run may take.
    """
    num_states = draws.transitions.counts.shape[-1]
    reference = reference or find_reference(draws.states[leader], num_states).by_falling_share()
    agreement, labels = compare_chains(draws.states, leader, reference)
    merged, pooled = agreement.merged(list(draws.states), list(labels), agreement.distinct_states())
    names = numbered_like(pooled, pooled if reported is None else reported)
    families = state_quantities(draws, np.array(merged), pooled, list(map(str, names)))
    table, limit = _tabulate(draws, families)
    status, reason, advice = _decide(draws, table, agreement, max(budget, PATIENCE))
    return Mixing(status, reason, advice or _ADVICE[status], table, limit, agreement)


def listed(numbers: Any) -> str:
    return ", ".join(map(str, numbers))


def _tabulate(draws: Draws, families: dict[str, Quantities]) -> tuple[pd.DataFrame, float]:
    family_of = {name: _FAMILY_OF.get(unnumbered(name), _TOPIC_FAMILY) for name in draws.scalars}
    family_of |= {name: family for family, members in families.items() for name in members}
    of_states = {name: x for members in families.values() for name, x in members.items()}
    table = pd.concat([assess(draws.scalars), assess(of_states)])
    table.insert(0, "family", table.index.map(family_of))
    table.insert(1, "decisive", table["family"] != _TOPIC_FAMILY)
    limit = r_hat_limit((table["decisive"] & table["assessable"]).sum(), len(draws.states))
    passed = (table[_ESS].min(axis=1) >= LEAST_ESS) & (table["r_hat"] <= limit)
    passed["log_joint"] = table.at["log_joint", "r_hat"] <= LOG_JOINT_R_HAT
    table["passed"] = passed | (table["finite"] & ~table["assessable"])
    return table, limit


def _decide(
    draws: Draws, table: pd.DataFrame, agreement: Agreement, patience: int
) -> tuple[str, str, str | None]:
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
        groups = len(agreement.groups)
        reason = f"the {chains} chains settled on {groups} different sets of states"
        return DIFFERENT_MODES, reason, None
    nothing_to_sample = draws.texts[0].state_topics.counts.shape[-2:] == (1, 1)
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
        failed = judged[~judged["passed"]]
        worst = failed.sort_values("r_hat").iloc[-1]
        figures = f"{worst.name} has R-hat {worst['r_hat']:.3f} and ESS {worst[_ESS].min():.0f}"
        # An ESS grows about as fast as the draws, so this is the least that could do.
        wanted = np.where(failed.index == "log_joint", _LOG_JOINT_ESS, LEAST_ESS)
        needed = length * (wanted / failed["ess_bulk"]).max()
        if needed > max(patience, 2 * length) and length >= patience / 8:
            reason = f"the chains mix too slowly ({figures} after {length:,} draws a chain)"
            return TOO_SLOW, reason, None
        return TOO_FEW_DRAWS, f"too few effective draws ({figures})", None
    if len(agreement.groups) > 1:
        return TOO_FEW_DRAWS, "too few effective draws for the chains' states to match", None
    if (strict := judged.drop("log_joint", errors="ignore")).empty:
        return NOT_ASSESSABLE, "every quantity is constant", "Fit more than one word or state."
    figures = (
        f"R-hat at most {strict['r_hat'].max():.3f} "
        f"and ESS at least {strict[_ESS].min(axis=None):.0f}"
    )
    reason = f"{chains} chains agree, and {len(strict)} quantities have {figures}"
    return CONVERGED, reason, None
