"""A fit's draws in ArviZ's containers."""

from typing import Any

import numpy as np

from sttm.model.likelihood import NUM_PARTICLES

from .posterior import Posterior
from .scoring import log_likelihood_draws


def posterior_variables(posterior: Posterior) -> dict[str, Any]:
    """Every draw of the label-free quantities, and of the kept sites in their raw labels."""
    recorder, leading = posterior.recorder, ("chain", "draw")
    sizes = np.sort(posterior.series("trace", "occupancy"))[..., ::-1]
    variables: dict[str, Any] = {
        name: (leading, values) for name, values in posterior.scalars.items()
    }
    variables["occupancy"] = (*leading, "rank"), sizes / posterior.corpus.num_documents
    for site in recorder.plan.keep:
        axes = recorder.fields["trace"][site].axes
        variables[site] = (*leading, *axes), posterior.series("trace", site)
    lengths = {a: n for axes, x in variables.values() for a, n in zip(axes, x.shape, strict=True)}
    return {axis: ((axis,), np.arange(size)) for axis, size in lengths.items()} | variables


def to_arviz(posterior: Posterior, log_likelihood: bool) -> Any:
    import xarray as xr

    corpus = posterior.corpus
    draws = xr.Dataset(posterior_variables(posterior), attrs={"inference_library": "sttm"})
    names: dict[str, Any] = {"context": corpus.context_names, "sequence": corpus.sequence_ids}
    for text in posterior.model.texts:
        names[text.topic_words.axes[-1]] = corpus.vocabulary[text.words(corpus)]
    for part, observation in zip(posterior.model.observations, corpus.observations, strict=True):
        names[part.table.axes[-1]] = observation.levels
    draws = draws.assign_coords(
        {axis: np.array(names[axis], object) for axis in names if axis in draws.dims}
    )
    groups = {"posterior": draws}
    if log_likelihood:
        draws = draws.isel(draw=posterior.stored[0].draws - posterior.recorder.plan.num_dropped)
        logs = log_likelihood_draws(posterior, corpus, NUM_PARTICLES)
        by_sequence = xr.Dataset(
            {"w": (("chain", "draw", "sequence"), logs)},
            {"chain": draws["chain"], "draw": draws["draw"], "sequence": corpus.sequence_ids},
        )
        groups = {"posterior": draws, "log_likelihood": by_sequence}
    return xr.DataTree.from_dict(groups)
