"""One sweep of collapsed Gibbs sampling, in plain NumPy. Read it beside `conditionals.py`.

Each update takes a variable out of the counts, weighs its values, draws one, and counts it again.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.counts import Counts
from sttm.model.parameters import Priors

from . import conditionals as factor

Labels = NDArray[np.integer]


def sweep(
    corpus: Corpus, s: Labels, z: Labels, counts: Counts, priors: Priors, rng: Generator
) -> None:
    """Draw every s and then every z, changing them and their counts in place."""
    (nss, nsz, nzw), (alpha, beta, gamma) = counts, priors
    (states, topics), words = nsz.shape, corpus.num_words
    c = np.arange(states)

    for t in range(corpus.num_documents):
        own = z[corpus.document_offsets[t] : corpus.document_offsets[t + 1]]
        own_counts = np.bincount(own, minlength=topics)
        # a is the previous state, or the start, and b the next. x and y pick the two tables.
        a, x = states if corpus.is_first[t] else s[t - 1], corpus.contexts[t]
        has_next = t + 1 < corpus.num_documents and not corpus.is_first[t + 1]

        nsz[s[t]] -= own_counts
        nss[x, a, s[t]] -= 1
        if has_next:
            b, y = s[t + 1], corpus.contexts[t + 1]
            nss[y, s[t], b] -= 1

        # Logs, because (1) underflows on a long document.
        logs, seen, totals = np.zeros(states), np.zeros(topics, int), nsz.sum(axis=1)
        for i, j in enumerate(own):
            logs += np.log(factor.state_draws_topic(nsz[:, j], totals, seen[j], i, alpha, topics))
            seen[j] += 1
        weights = np.exp(logs - logs.max())
        weights *= factor.enters_state(nss[x, a], nss[x, a].sum(), gamma, states)
        if has_next:
            rows, a_is_c = nss[y, c], (a == c) & (x == y)
            weights *= factor.leaves_state(rows[:, b], rows.sum(1), a_is_c, c == b, gamma, states)
        s[t] = rng.choice(states, p=weights / weights.sum())

        nsz[s[t]] += own_counts
        nss[x, a, s[t]] += 1
        if has_next:
            nss[y, s[t], b] += 1

    for i, (w, t) in enumerate(zip(corpus.words, corpus.token_documents, strict=True)):
        nsz[s[t], z[i]] -= 1
        nzw[z[i], w] -= 1

        totals = nsz.sum(axis=0)  # NZW[j, ·]: both tables count every token of topic j.
        weights = factor.state_picks_topic(nsz[s[t]], alpha)
        weights *= factor.topic_picks_word(nzw[:, w], totals, beta, words)
        z[i] = rng.choice(topics, p=weights / weights.sum())

        nsz[s[t], z[i]] += 1
        nzw[z[i], w] += 1
