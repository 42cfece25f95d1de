"""The single draws behind a Dirichlet or Beta site's factor, and the term that each adds to it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .families.counts import CountTable
from .families.dirichlet import Dirichlet
from .families.family import Batch


class Draws(NamedTuple):
    """All draws that may use one parameter, at n configurations."""

    prior: NDArray[np.float64]  # (n or 1, *table)
    sites: NDArray[Any]  # (draws,)
    positions: NDArray[np.int64]  # (draws,) each one's place among those of its site
    cells: NDArray[np.int64]  # (n, draws) flat positions in the table
    times: NDArray[Any]  # (n, draws) 0 where the draw uses another parameter, or none

    def log_evidence(self, included: NDArray[np.bool_]) -> NDArray[np.float64]:
        """(n,) the parameter's factor, were there only these (n, draws) draws."""
        used, columns = np.unique(self.cells, return_inverse=True)
        counts = np.zeros((len(self.cells), len(used)), self.times.dtype)
        rows = np.arange(len(counts))[:, None]
        np.add.at(counts, (rows, columns.reshape(self.cells.shape)), self.times * included)
        return CountTable(self.prior, used, counts).log_evidence()


def gather_draws(batches: list[Batch]) -> dict[str, Draws]:
    def stacked(batch: Batch) -> NDArray[Any]:
        rows = np.zeros((batch.length, 1), int)
        return np.concatenate([np.broadcast_arrays(*x, rows)[:2] for x in batch.draws.values()], -1)

    cells, times = np.concatenate(list(map(stacked, batches)), axis=1)
    counts = [np.broadcast(*pair).shape[-1] for pair in batches[0].draws.values()]
    sites = np.repeat(list(batches[0].draws), counts)
    positions, found = np.concatenate(list(map(np.arange, counts))), {}
    for name, span in batches[0].families[Dirichlet].spans.items():
        own = (span.start <= cells) & (cells < span.stop)
        priors = [batch.tables[name].prior for batch in batches]
        prior = np.concatenate(priors) if len(priors[0]) == batches[0].length else priors[0]
        local = np.where(own, cells - span.start, 0).astype(np.int64)
        found[name] = Draws(prior, sites, positions, local, times * own)
    return found
