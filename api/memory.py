"""How much memory a run needs, worked out before any of it is taken."""

from pathlib import Path

import psutil

from sttm.model.errors import InputError
from sttm.recording import Recorder

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def estimate(recorder: Recorder, workers: int) -> dict[str, int]:
    """Bytes at the peak of a run, by purpose, beyond the corpus and the libraries."""
    model, corpus, plan = recorder.model, recorder.corpus, recorder.plan
    states, topics, words = model.num_states, model.num_topics, corpus.num_words
    draws = plan.max_draws or plan.num_draws
    stored = {
        name: plan.num_chains * min(draws, recorder.capacities[name]) * size
        for name, size in recorder.bytes_each.items()
    }
    tables = 32 * (topics + states) * words + 48 * corpus.num_contexts * states**2
    chain = 32 * corpus.num_tokens + 8 * states * int(corpus.sequence_lengths.max()) + tables
    compared = 32 * len(recorder.probe.documents) * states + 8 * plan.num_chains * states**2
    return {
        # Handing draws to ArviZ, or to a longer run, copies them once.
        "kept draws": 2 * stored["trace"],
        "thinned draws": 4 * stored["sketch"] + stored["full"],
        "chains": workers * chain
        + plan.num_chains * 4 * (corpus.num_tokens + corpus.num_documents),
        "summaries": 16 * corpus.num_documents * states
        + plan.num_chains * (tables // 2 + compared),
    }


def available() -> int:
    free = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.is_file() else ""
    return min(free, int(limit)) if limit.isdigit() else free


def require_memory(recorder: Recorder, workers: int) -> None:
    """Refuse a run that cannot fit."""
    needs, free = estimate(recorder, workers), available()
    if sum(needs.values()) <= free:
        return
    largest, plan = max(needs, key=lambda purpose: needs[purpose]), recorder.plan
    remedy = "Use fewer states, topics or chains, or a smaller vocabulary."
    if largest == "kept draws":
        remedy = f"Ask for fewer than {plan.max_draws or plan.num_draws:,} samples"
        remedy += f", or leave some of {', '.join(plan.keep)} out of keep." if plan.keep else "."
    raise InputError(
        f"This fit needs about {sum(needs.values()) / 1e9:,.1f} GB of memory "
        f"({needs[largest] / 1e9:,.1f} GB for {largest}), and {free / 1e9:,.1f} GB is free. "
        + remedy
    )
