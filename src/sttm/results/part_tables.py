"""Tables of what states observe, and of subjects."""

import numpy as np
import pandas as pd

from sttm.model.counts import normalised
from sttm.model.errors import InputError, require_count
from sttm.model.parts.observations import ObservationPart
from sttm.model.parts.subjects import FROM_SUBJECT
from sttm.validation.agreement.alignment import evenly_spaced

from .posterior import INTERVAL_DRAWS, Floats, Posterior, interval, interval_draws
from .ranking import distinctive


def state_observations(posterior: Posterior, n: int, prob: float) -> pd.DataFrame:
    require_count("n", n)
    if not (parts := posterior.model.observations):
        raise InputError("This fit has no observations. Read its corpus with observed= or form=.")
    table = pd.concat([_of_variable(posterior, part, n, prob) for part in parts])
    return table.sort_values("state", kind="stable", ignore_index=True)


def _of_variable(posterior: Posterior, part: ObservationPart, n: int, prob: float) -> pd.DataFrame:
    observation = posterior.corpus.observations[part.number]
    psi = posterior.means[part.table.parameter]
    sizes = np.mean([chain.num_values(part) for chain in posterior.pooled], axis=0)
    lifts = psi / np.average(psi, axis=0, weights=sizes + 1e-9)
    chosen = [
        np.argsort(-row, kind="stable") if len(row) <= n else distinctive(row, lift, n)
        for row, lift in zip(psi, lifts, strict=True)
    ]
    states, levels = np.repeat(np.arange(len(psi)), list(map(len, chosen))), np.concatenate(chosen)
    # A level against all the others is a Beta variable, so the whole table need not be drawn.
    pairs = []
    for chain in posterior.pooled:
        rows = evenly_spaced(len(chain.labels), INTERVAL_DRAWS // len(posterior.pooled))
        cells = np.empty((len(rows), len(states), 2))
        for cell, row in zip(cells, rows, strict=True):
            counts = chain.levels(part, row)
            cell[:, 0] = counts[states, levels]
            cell[:, 1] = np.maximum(counts.sum(axis=1)[states] - cell[:, 0], 1e-9)
        # A run that lacks a state borrows another's counts, as in every other table.
        sources = chain.where_had(np.indices((len(rows), len(psi)))[0], 1, rows)
        pairs.append(cells[sources[:, states], np.arange(len(states))])
    draws = interval_draws(np.concatenate(pairs))[..., 0]
    columns = {
        "state": states,
        "variable": observation.name,
        "rank": np.arange(len(states)) - np.searchsorted(states, states) + 1,
        "level": [observation.levels[level] for level in levels],
        "probability": psi[states, levels],
    }
    return pd.DataFrame(columns | interval(draws, prob) | {"lift": lifts[states, levels]})


def subject_shares(posterior: Posterior, prob: float) -> dict[str, Floats]:
    """Columns for the share of each state's bag of words that comes from subjects, if any does."""
    if not (subjects := posterior.model.subjects):
        return {}
    concentrations = np.concatenate([c.concentrations(subjects.sources) for c in posterior.pooled])
    bounds = interval(interval_draws(concentrations)[..., FROM_SUBJECT], prob)
    mean = normalised(concentrations)[..., FROM_SUBJECT].mean(axis=0)
    return {"subject_share": mean} | {f"subject_share_{end}": x for end, x in bounds.items()}
