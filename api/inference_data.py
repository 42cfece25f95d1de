"""A fit's draws in ArviZ's containers."""

from typing import Any

import numpy as np
import xarray as xr

from sttm.posterior import Posterior
from sttm.scoring import log_likelihood_draws
from sttm.validation.convergence import load_arviz

_DIMENSIONS = {
    "occupancy": ("rank",),
    "s": ("document",),
    "z": ("token",),
    "pi": ("context", "previous_state", "state"),
    "theta": ("state", "topic"),
    "phi": ("topic", "word"),
    "log_phi": ("topic", "word"),
}


def posterior_dataset(posterior: Posterior) -> xr.Dataset:
    """Every draw of the label-free quantities, and of the kept sites in their raw labels."""
    sizes = np.sort(posterior.series("trace", "occupancy"))[..., ::-1]
    arrays = posterior.scalars | {"occupancy": sizes / posterior.corpus.num_documents}
    arrays |= {site: posterior.series("trace", site) for site in posterior.recorder.plan.keep}
    # Counting from the right leaves out the context of a plain model's pi.
    variables = {
        name: (("chain", "draw", *_DIMENSIONS.get(name, ())[2 - values.ndim :]), values)
        for name, values in arrays.items()
    }
    dataset = xr.Dataset(variables, attrs={"inference_library": "sttm"})
    return dataset.assign_coords({name: np.arange(size) for name, size in dataset.sizes.items()})


def to_arviz(posterior: Posterior, log_likelihood: bool) -> Any:
    corpus, draws = posterior.corpus, posterior_dataset(posterior)
    names = {"word": corpus.vocabulary, "context": corpus.context_names}
    draws = draws.assign_coords(
        {axis: np.array(names[axis], object) for axis in names if axis in draws.dims}
    )
    groups = {"posterior": draws}
    if log_likelihood:
        draws = draws.isel(draw=posterior.stored[0].draws - posterior.recorder.plan.num_dropped)
        by_sequence = xr.Dataset(
            {"w": (("chain", "draw", "sequence"), log_likelihood_draws(posterior, corpus))},
            {"chain": draws["chain"], "draw": draws["draw"], "sequence": corpus.sequence_ids},
        )
        groups = {"posterior": draws, "log_likelihood": by_sequence}
    arviz = load_arviz()
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)
