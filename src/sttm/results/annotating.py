"""A fit's states on the rows of the user's own table."""

from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
from scipy import sparse

from sttm.model.errors import InputError

from ..reading.cells import name_key

if TYPE_CHECKING:
    from .fit import Fit


class OnRows:
    def states_by(self, column: str) -> pd.DataFrame:
        """A row for each state, and for each value of a column its documents' shares in them.

        Blank cells are left out. `attrs["documents"]` counts each value's documents.
        """
        fit = cast("Fit", self)
        kept = fit.corpus.columns
        names = [name for name in kept if name_key(name) == name_key(column)]
        if not names:
            raise InputError(f"The fit keeps no column {column!r:.40}. It keeps {list(kept)}.")
        levels, values = kept[name := column if column in names else names[0]]
        probabilities, rows = fit.state_probabilities(), np.flatnonzero(values >= 0)
        shape = len(levels), len(values)
        members = sparse.csr_array((np.ones(len(rows)), (values[rows], rows)), shape)
        sizes = np.bincount(values[rows], minlength=len(levels))
        header = pd.Index(levels, name=name)[sizes > 0]
        shares = (members @ probabilities.to_numpy())[sizes > 0].T / sizes[sizes > 0]
        result = pd.DataFrame(shares, probabilities.columns, header)
        result.attrs["documents"] = dict(zip(header, sizes[sizes > 0].tolist(), strict=True))
        return result
