"""The model takes each sequence's length as given, so endings are counted in the corpus."""

import numpy as np
import pandas as pd

from .noted import Noted
from .posterior import Floats, Posterior


def end_shares(posterior: Posterior) -> Floats:
    """(S,) the share of each state's documents that are the last of their sequence."""
    moves = posterior.transitions.sum(axis=0)
    documents = moves.sum(axis=0)
    return (abs(documents - moves[:-1].sum(axis=1)) / np.maximum(documents, 1e-9)).round(12)


def with_endings(matrix: Floats, ends: Floats) -> Floats:
    """(S, S + 1) from moves given that there is one, all that may follow a document."""
    return np.column_stack([matrix * (1 - ends[:, None]), ends])


class IfNoEnd(Noted):
    """Probabilities given that the sequence goes on, which say when shown how often it does not."""

    @classmethod
    def of(cls, table: pd.DataFrame, ends: Floats) -> IfNoEnd:
        likeliest = pd.Series(ends, table.index)[ends >= 0.005].nlargest(10)
        listed = ", ".join(f"{end:.0%} after {name!r}" for name, end in likeliest.items())
        noted = cls(table)
        noted.attrs["note"] = (
            f"Given that the sequence goes on. Likeliest endings: {listed or 'none'}. "
            "endings=True gives them all, as a column."
        )
        return noted
