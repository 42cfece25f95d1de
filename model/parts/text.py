"""The words of a document: z[i] ~ theta[s[t]], and w[i] ~ phi[z[i]].

With z summed out, a state emits words from theta @ phi. The forward algorithm takes that table and
the words themselves, and so never builds this part's table of log likelihoods.
"""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from ..corpus import Corpus
from .part import Cells, CountTable

# NSZ and NZW of the derivation.
STATE_TOPICS = CountTable("state_topics", ("state", "topic"), "theta", "alpha")
TOPIC_WORDS = CountTable("topic_words", ("topic", "word"), "phi", "beta")


@dataclass(frozen=True)
class TextPart:
    num_topics: int
    tables = (STATE_TOPICS, TOPIC_WORDS)

    def sizes(self, corpus: Corpus) -> dict[str, int]:
        return {"topic": self.num_topics, "word": corpus.num_words}

    def cells(self, corpus: Corpus, s: NDArray[Any], z: NDArray[Any]) -> list[Cells]:
        return [(s[corpus.token_documents], z), (z, corpus.words)]


def emission_weights(state_topics: NDArray[Any], alpha: Any, beta: Any, words: int) -> NDArray[Any]:
    """(..., S, K) the posterior mean of theta @ phi is these weights @ (NZW + beta)."""
    theta = state_topics + alpha
    theta /= theta.sum(axis=-1, keepdims=True)
    return theta / (state_topics.sum(axis=-2, keepdims=True) + words * beta)
