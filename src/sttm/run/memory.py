"""How much memory a run needs, worked out before any of it is taken."""

from sttm.model.errors import InputError
from sttm.model.numerics.simd import padded
from sttm.samplers.warmup.state_search import MOST_SPARE_STATES

from ..results.posterior import TOPIC_DRAWS, num_interval_draws
from ..system.free_memory import available
from .recording import WATCHED_WORDS, Recorder


def estimate(recorder: Recorder, workers: int, runs: Recorder | None = None) -> dict[str, int]:
    """Bytes at the peak of a run, by purpose, beyond the corpus and the libraries."""
    corpus, plan = recorder.corpus, recorder.plan
    draws = plan.max_draws or plan.num_draws
    rows = {name: plan.num_chains * min(draws, most) for name, most in recorder.capacities.items()}
    stored = {name: rows[name] * size for name, size in recorder.bytes_each.items()}
    snapshots = plan.num_chains * 4 * (corpus.num_tokens + corpus.num_documents)
    num_runs = runs.plan.num_chains * runs.plan.num_draws if runs else 0
    live = min(workers, max(plan.num_chains, runs.plan.num_chains if runs else 0))
    return {
        # A save copies them once for ArviZ, and builds the file, which holds both, in memory.
        "kept draws": 4 * stored["trace"],
        "thinned draws": 4 * stored["watched"] + stored["full"],
        "the compressed file": (stored["watched"] + stored["full"]) // 2,
        # Stored, and compressed or being joined for their consensus.
        "short runs": 2 * num_runs * recorder.bytes_each["full"],
        "chains": live * _live_chain(recorder) + snapshots,
        "summaries": _summaries(recorder, rows | {"full": rows["full"] + num_runs}),
    }


def _tables(recorder: Recorder) -> int:
    """One set of counts and parameters, and the room to draw them."""
    states, topics = padded(recorder.model.num_states), padded(recorder.model.num_topics)
    corpus, subjects = recorder.corpus, padded(recorder.model.num_subjects)
    levels = sum(len(observation.levels) for observation in corpus.observations)
    cells = (topics + states + subjects) * corpus.num_words + states * levels
    return 32 * (cells + subjects * corpus.num_sequences) + 48 * corpus.num_contexts * states**2


def _live_chain(recorder: Recorder) -> int:
    model, corpus = recorder.model, recorder.corpus
    states, longest = model.num_states, int(corpus.sequence_lengths.max())
    if recorder.plan.sampler == "uncollapsed":
        working = 32 * (model.num_topics * corpus.num_words + states * corpus.num_documents)
    else:
        # The warm-up's search filters a whole sequence, with spare states.
        working = 8 * padded(states + MOST_SPARE_STATES) * longest
        working += 40 * (corpus.num_words + states) * padded(model.num_topics)  # A glide's tables.
    return (48 if model.subjects else 32) * corpus.num_emitted + _tables(recorder) + working


def _summaries(recorder: Recorder, rows: dict[str, int]) -> int:
    corpus, chains = recorder.corpus, recorder.plan.num_chains
    states, topics = recorder.model.num_states, corpus.num_channels * recorder.model.num_topics
    cells = corpus.num_contexts * (states + 1) * states + states * topics
    compared = 32 * len(recorder.watchlist.documents) * states + 8 * chains * states**2
    # The verdict, and then the intervals, hold a few float copies of the stored count tables.
    verdict = (
        16 * rows["watched"] * states * (states + topics + WATCHED_WORDS * len(corpus.observations))
    )
    intervals = (24 * rows["full"] + 32 * num_interval_draws(cells)) * cells
    return (
        16 * corpus.num_documents * states
        + 24 * TOPIC_DRAWS * corpus.num_sequences * recorder.model.num_subjects
        + chains * (_tables(recorder) // 2 + compared)
        + max(verdict, intervals)
    )


def require_memory(recorder: Recorder, workers: int, runs: Recorder | None) -> None:
    """Refuse a run that cannot fit."""
    needs, free = estimate(recorder, workers, runs), available()
    if sum(needs.values()) <= free:
        return
    largest, plan = max(needs, key=lambda purpose: needs[purpose]), recorder.plan
    remedy = "Use fewer states, topics or chains, or a smaller vocabulary."
    remedy += " Or use fewer subjects." * bool(recorder.model.subjects)
    remedy += " Or use a longer step." * recorder.corpus.has_steps
    if largest == "kept draws":
        remedy = f"Ask for fewer than {plan.max_draws or plan.num_draws:,} samples"
        remedy += f", or leave some of {', '.join(plan.keep)} out of keep." if plan.keep else "."
    if largest == "short runs":
        remedy = "Ask for fewer, with num_runs (--runs)."
    raise InputError(
        f"This fit needs about {sum(needs.values()) / 1e9:,.1f} GB of memory "
        f"({needs[largest] / 1e9:,.1f} GB for {largest}), and {free / 1e9:,.1f} GB is free. "
        + remedy
    )
