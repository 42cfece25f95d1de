"""The migration from format 1, which kept NumPy archives inside variables of bytes."""

import io
import json
from typing import Any

import numpy as np

from sttm.model.parts.part import Arrays


def migrate(group: Any) -> tuple[Arrays, dict[str, Any]]:
    """The arrays and details that format 2 would hold."""
    watchlist, details = _archive(group, "run")
    corpus, listed = _archive(group, "corpus")
    details |= {"reading": listed.pop("settings"), "chains": []}
    corpus |= {
        name: np.array(values, object) for name, values in listed.items() if values is not None
    }
    arrays = {f"corpus/{name}": values for name, values in corpus.items()}
    arrays |= {f"watchlist/{name}": values for name, values in watchlist.items()}
    for number in range(details["plan"]["num_chains"]):
        stored, chain = _archive(group, f"chain_{number}")
        chain["strides"]["watched"] = chain["strides"].pop("sketch")
        details["chains"].append(chain)
        priors = stored.pop("trace/priors").T
        stored |= dict(zip(("trace/alpha", "trace/beta", "trace/gamma"), priors, strict=True))
        has_draws = chain["num_sweeps"] > details["plan"]["num_warmup"]
        for old, values in stored.items():
            if has_draws or old.startswith("snapshot/"):
                new = old.replace("sketch/", "watched/").replace(
                    "word_topics/", "full/topic_words_"
                )
                arrays[f"chain_{number}/{new}"] = values
    return arrays, details


def _archive(group: Any, name: str) -> tuple[Arrays, dict[str, Any]]:
    with np.load(io.BytesIO(group[name][:]), allow_pickle=False) as archive:
        arrays = dict(archive)
    return arrays, json.loads(arrays.pop("json").tobytes())
