"""Posterior predictive checks: does data simulated from the fit look like the corpus?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.counts import count_transitions
from sttm.model.errors import require_count
from sttm.model.simulation import generate_from

from .posterior import Posterior, interval

_WORDS = 10
_TRANSITIONS = 10


def predictive_check(
    posterior: Posterior, labels: Sequence[Any], num_replicates: int, prob: float
) -> pd.DataFrame:
    """Compare each draw's words and states with those of a corpus simulated from it."""
    require_count("num_replicates", num_replicates)
    corpus, generator = posterior.corpus, np.random.default_rng(posterior.recorder.plan.seed)
    frequent = np.argsort(-corpus.word_counts, kind="stable")[:_WORDS]
    common = posterior.frequent_transitions(_TRANSITIONS)
    observed, replicated = [], []
    for replicate in range(num_replicates):
        chain = posterior.fitted.pooled[replicate % len(posterior.pooled)]
        row = replicate * len(chain.labels) // num_replicates
        drawn = chain.draw_parameters(row, generator)
        copy, fitted, _ = generate_from(posterior.model, drawn, corpus, generator)
        actual, simulated = posterior.unions[chain.states(row)], posterior.unions[fitted]
        observed.append(_of_states(corpus, actual, labels, common) | _of_words(corpus, frequent))
        replicated.append(_of_states(copy, simulated, labels, common) | _of_words(copy, frequent))
    seen, made = (np.array([list(row.values()) for row in rows]) for rows in (observed, replicated))
    return pd.DataFrame(list(observed[0]), columns=["kind", "statistic"]).assign(
        observed=seen.mean(axis=0),
        mean=made.mean(axis=0),
        **interval(made, prob),
        p_value=((made > seen) + (made == seen) / 2).mean(axis=0),
    )


def _of_states(
    corpus: Corpus, s: NDArray[Any], labels: Sequence[Any], common: NDArray[Any]
) -> dict[tuple[str, str], Any]:
    states = len(labels)
    counts = count_transitions(corpus, s, states).sum(axis=0)[:-1]
    third = np.flatnonzero(~corpus.is_first & ~np.roll(corpus.is_first, 1))
    returns = (s[third] == s[third - 2]) & (s[third] != s[third - 1])
    visited = len(np.unique(corpus.document_sequences.astype(np.int64) * states + s))
    return {
        ("transition", f"{labels[cell // states]} -> {labels[cell % states]}"): counts.flat[cell]
        for cell in common
    } | {
        # A first-order chain is not fitted to these two, so they are the ones that can fail.
        ("transition", "returns to a state after one step away"): returns.sum(),
        ("transition", "states visited by a sequence"): visited / corpus.num_sequences,
    }


def _of_words(corpus: Corpus, frequent: NDArray[Any]) -> dict[tuple[str, str], Any]:
    counts = corpus.word_counts
    sequences = corpus.document_sequences[corpus.token_documents].astype(np.int64)
    pairs = np.sort(sequences * corpus.num_words + corpus.words)
    distinct = np.count_nonzero(np.diff(pairs, prepend=-1))
    return {("word", corpus.word_keys[word]): counts[word] for word in frequent} | {
        ("vocabulary", "words used"): np.count_nonzero(counts),
        ("vocabulary", "words used once"): np.count_nonzero(counts == 1),
        ("vocabulary", "different words in a sequence"): distinct / corpus.num_sequences,
    }
