"""A corpus as rectangles: whole sequences dealt to shards, and each shard packed into lanes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.hmm.packing import balance, count_lanes, group

# Tokens are visited a block at a time, so that no array holds tokens x states or tokens x topics.
TOKENS_IN_A_BLOCK = 4096


class Shard(NamedTuple):
    """What one device holds. A slot is a flat position in (steps, lanes)."""

    is_real: Any  # (steps, lanes) false for padding
    is_first: Any  # (steps, lanes) true for padding too, which cuts it off from what came before
    contexts: Any  # (steps, lanes)
    words: Any  # (blocks, block size)
    slots: Any  # (blocks, block size) each token's document; past the last slot for padding


class ShardedCorpus(NamedTuple):
    """All shards, stacked on a leading axis, and the way back to the order of the corpus."""

    shards: Shard
    document_places: NDArray[np.int64]  # (D,) flat positions in (shards, steps, lanes)
    token_places: NDArray[np.int64]  # (N,) flat positions in (shards, blocks, block size)


def shard_corpus(corpus: Corpus, num_states: int, num_shards: int) -> ShardedCorpus:
    """Deal sequences to shards so that each gets about as many tokens and documents."""
    lengths = corpus.sequence_lengths
    tokens_in_sequence = np.diff(corpus.document_offsets[corpus.sequence_offsets])
    shard_of = balance(tokens_in_sequence + lengths, num_shards)

    most_documents = int(np.bincount(shard_of, lengths).max())
    num_lanes = count_lanes(most_documents, int(lengths.max()), num_states)
    lane_of = shard_of * num_lanes
    for shard in range(num_shards):
        lane_of[shard_of == shard] += balance(lengths[shard_of == shard], num_lanes)
    documents = group(lane_of[corpus.document_sequences], num_shards * num_lanes)
    documents = documents.reshape(num_shards, num_lanes, -1).transpose(0, 2, 1)
    document_places = _places(documents)

    tokens = group(np.repeat(shard_of, tokens_in_sequence), num_shards)
    num_blocks = max(1, -(-tokens.shape[1] // TOKENS_IN_A_BLOCK))
    block_size = max(1, -(-tokens.shape[1] // num_blocks))
    padding = num_blocks * block_size - tokens.shape[1]
    tokens = np.pad(tokens, [(0, 0), (0, padding)], constant_values=-1)
    tokens = tokens.reshape(num_shards, num_blocks, block_size)

    num_slots = documents[0].size
    slots = (document_places % num_slots).astype(np.int32)[corpus.token_documents]
    shards = Shard(
        is_real=documents >= 0,
        is_first=_take(corpus.is_first, documents, True),
        contexts=_take(corpus.contexts, documents, 0),
        words=_take(corpus.words, tokens, 0),
        slots=_take(slots, tokens, num_slots),
    )
    return ShardedCorpus(shards, document_places, _places(tokens))


def _take(values: NDArray[Any], items: NDArray[np.int32], padding: int) -> NDArray[Any]:
    return np.append(values, np.array(padding, values.dtype))[items]


def _places(items: NDArray[np.int32]) -> NDArray[np.int64]:
    filled = np.flatnonzero(items >= 0)
    places = np.empty_like(filled)
    places[items.ravel()[filled]] = filled
    return places
