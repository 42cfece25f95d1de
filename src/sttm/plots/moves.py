"""What follows each state, as the opening and the cards quote it."""

import numpy as np
import pandas as pd

from .. import defaults
from ..results.fit import Fit
from ..results.posterior import interval, interval_draws


def move_table(fit: Fit) -> pd.DataFrame:
    """The pictures' moves and endings, with intervals, and the context that each mostly has."""
    posterior, names, concentrations = fit.posterior, fit.corpus.context_names, []
    for chain in posterior.pooled:
        counts = chain.counts["transitions"].sum(axis=1)
        ends = counts.sum(axis=1) - counts[:, :-1].sum(axis=2)
        steps = counts[:, :-1] + chain.stored.priors["gamma"][:, None, None]
        concentrations.append(np.dstack([steps, ends + 1e-3]))
    matrix = fit.transition_matrix(endings=True)
    bounds = interval(interval_draws(np.concatenate(concentrations)), defaults.INTERVAL)
    uses = np.pad(posterior.transitions[:, :-1], ((0, 0), (0, 0), (0, 1)))
    is_usual = bool(names) & (uses.max(axis=0) > 0.8 * uses.sum(axis=0))
    columns = {
        "to": np.tile(matrix.columns, len(matrix)),
        "mean": matrix.to_numpy().ravel(),
        "context": np.where(is_usual, uses.argmax(axis=0), -1).ravel(),
    }
    return pd.DataFrame(columns | bounds, matrix.index.repeat(matrix.shape[1]))
