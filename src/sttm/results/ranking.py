"""Which words and documents best show what a state or a topic is about."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sttm.model.corpus import Corpus
from sttm.model.errors import require_count
from sttm.validation.agreement.alignment import evenly_spaced

from .chains import Floats

_CANDIDATES = 2000
_WEIGHT_ONCE_SHOWN = 0.4


def distinctive(probabilities: Floats, lifts: Floats, n: int) -> NDArray[np.int64]:
    """Up to n words with a lift of at least 1, by p * log(lift)^3 and then by p.

    Probability alone would list function words everywhere, and lift alone words seen once.
    """
    scores = probabilities * np.round(np.log(lifts), 6) ** 3
    n = min(require_count("n", n), len(scores))
    contenders = np.flatnonzero(scores >= max(np.partition(scores, -n)[-n], 0))
    return contenders[np.lexsort((-probabilities[contenders], -scores[contenders]))[:n]]


def typical(
    corpus: Corpus, documents: NDArray[Any], probabilities: Floats, lifts: Floats, n: int
) -> list[int]:
    """Up to n of these documents that are dense in a state's words, and unlike one another."""
    documents = documents[evenly_spaced(len(documents), max(_CANDIDATES, n))]
    words, offsets = corpus.words_of(documents)
    lengths, shape = np.diff(offsets), (len(documents), corpus.num_words)
    bags = sparse.csr_array((np.ones(len(words), bool), words, offsets), shape)
    bags.sum_duplicates()
    # A short document has few words to show, and a long one has them diluted.
    scale = np.maximum(lengths, np.median(lengths))
    weights = np.sqrt(probabilities * np.maximum(np.log(lifts), 1e-6))
    chosen: list[int] = []
    unlike = np.ones(len(documents), bool)
    while len(chosen) < n and unlike.any():
        best = np.argmax(np.where(unlike, bags @ weights / scale, -1))
        chosen.append(int(documents[best]))
        shown = bags[[best]].toarray()[0]
        weights[shown] *= _WEIGHT_ONCE_SHOWN
        common = bags @ shown.astype(float)
        unlike &= (common < shown.sum()) | (common < np.diff(bags.indptr))
    return chosen


def text_of(corpus: Corpus, document: int) -> str:
    """A document as written. A step has the text of each of its rows."""
    rows = corpus.source_rows
    if rows.texts is not None:
        own = range(*np.searchsorted(rows.documents, [document, document + 1]))
        if rows.channels is None:
            return " | ".join(str(rows.texts[row]) for row in own)
        return " | ".join(f"{corpus.channel_names[rows.channels[n]]}: {rows.texts[n]}" for n in own)
    words, _ = corpus.words_of(np.array([document]))
    return " ".join(corpus.vocabulary[word] for word in words)
