"""What states, topics and subjects say: their words, channel by channel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sttm.model.corpus import Corpus

from ..reading.form import observed_words
from .chains import AlignedChain, AlignedTopics, Floats
from .ranking import distinctive


@dataclass(frozen=True)
class Wording:
    """(owners, V) probabilities of words within their channels, and (owners, H) token counts."""

    corpus: Corpus
    probabilities: Floats
    tokens: Floats

    @classmethod
    def of_states(cls, chains: Sequence[AlignedChain]) -> Wording:
        """Each state's own words, which take in first and last tokens, but no subject's."""
        model, corpus = chains[0].stored.model, chains[0].stored.corpus

        def mean(name: str) -> Floats:
            return np.mean([chain.means[name] for chain in chains], axis=0)

        tokens = np.mean([chain.own_tokens for chain in chains], axis=0)
        edges = [(model.observations[n], ids) for n, ids in observed_words(corpus).items()]
        if not edges:
            return cls(corpus, mean("emissions"), tokens)
        counts = mean("emissions") * (tokens + 1e-9)[:, corpus.word_channels]
        for part, words in edges:
            sizes = np.mean([chain.num_values(part) for chain in chains], axis=0)
            counts[:, words[words >= 0]] += (
                sizes[:, None] * mean(part.table.parameter)[:, words >= 0]
            )
        tokens = _by_channel(counts, corpus)
        return cls(corpus, counts / tokens[:, corpus.word_channels], tokens)

    @classmethod
    def of_topics(cls, corpus: Corpus, topics: AlignedTopics, channel: int | None) -> Wording:
        """The topics of one channel or, with None, the subjects."""
        if channel is not None and corpus.channel_names:
            alone = corpus.keep_words(corpus.word_channels == channel)
            names, offsets = (corpus.channel_names[channel],), np.array([0, alone.num_words])
            corpus = replace(alone, channel_names=names, channel_offsets=offsets)
        weights = topics.topic_words + topics.beta
        probabilities = weights / _by_channel(weights, corpus)[:, corpus.word_channels]
        return cls(corpus, probabilities, _by_channel(topics.topic_words, corpus))

    @cached_property
    def lifts(self) -> Floats:
        """Each probability over that word's among all owners."""
        weights = (self.tokens + 1e-9)[:, self.corpus.word_channels]
        return self.probabilities / np.average(self.probabilities, axis=0, weights=weights)

    @cached_property
    def overall(self) -> Floats:
        """The probabilities over all channels together."""
        shares = (self.tokens + 1e-9) / (self.tokens + 1e-9).sum(axis=1, keepdims=True)
        return self.probabilities * shares[:, self.corpus.word_channels]

    def best(self, n: int) -> list[NDArray[np.int64]]:
        """Each owner's distinctive words, from any channel."""
        return [distinctive(*pair, n) for pair in zip(self.overall, self.lifts, strict=True)]

    def joined(self, n: int) -> list[str]:
        spelt = (dict.fromkeys(self.corpus.vocabulary[w] for w in words) for words in self.best(n))
        return list(map(" ".join, spelt))

    def table(self, owner: str, n: int) -> pd.DataFrame:
        """Each owner's distinctive words in each channel that it uses."""
        corpus, rows = self.corpus, []
        for number, channel in np.ndindex(self.tokens.shape):
            if corpus.num_channels > 1 and self.tokens[number, channel] < 0.5:
                continue
            start, stop = corpus.channel_offsets[channel : channel + 2]
            chances, lifts = self.probabilities[number, start:stop], self.lifts[number, start:stop]
            name = corpus.channel_names[channel] if corpus.channel_names else None
            rows += [
                (number, name, rank, corpus.vocabulary[start + word], chances[word], lifts[word])
                for rank, word in enumerate(distinctive(chances, lifts, n), 1)
            ]
        columns = [owner, "channel", "rank", "word", "probability", "lift"]
        table = pd.DataFrame(rows, columns=columns)
        return table if corpus.channel_names else table.drop(columns="channel")


def _by_channel(table: Floats, corpus: Corpus) -> Floats:
    return np.add.reduceat(table, corpus.channel_offsets[:-1], axis=1)
