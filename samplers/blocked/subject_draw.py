"""The source and the subject of every token, given s, rho and theta @ phi, with z summed out.

`emissions` is [word, state], the probability that a state keeps a token and gives that word, and
`shares` is [0, state], the probability that it leaves the token to a subject.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.hmm.arrays import Floats, HiddenMarkovModel
from sttm.model.numerics.compiling import compiled, inlined
from sttm.model.numerics.simd import WIDTH, load, numbered, repeated, store, table, total
from sttm.model.numerics.variates import Stream, accumulate, find, pick, running_sums, uniform
from sttm.model.parts.subjects import FROM_STATE, FROM_SUBJECT

from ..conditionals import state_picks_topic, topic_picks_word
from ..counted.groups import Tokens
from ..counted.subjects import NO_SUBJECT, Subjects


@compiled
def draw_subjects(
    tokens: Tokens,
    s: NDArray[np.int32],
    hmm: HiddenMarkovModel,
    mixtures: Floats,
    word_subjects: Floats,
    subjects: Subjects,
    stream: Stream,
) -> None:
    """Draw them given omega and chi too, from which `hmm` has its backgrounds. Counts go stale."""
    size, offsets = subjects.num_subjects, tokens.document_offsets
    weights, running = table(1, size, np.float64), running_sums(size)
    lent = np.empty(len(subjects.y) + 1, np.uint32)
    for sequence in range(len(mixtures)):
        start, stop = tokens.sequence_offsets[sequence], tokens.sequence_offsets[sequence + 1]
        count = np.uint64(0)
        for token in range(np.uint64(offsets[start]), np.uint64(offsets[stop])):
            state = np.uint64(s[tokens.documents[token]])
            own = hmm.emissions[tokens.words[token], state]
            mass = own + hmm.shares[0, state] * hmm.backgrounds[token]
            subjects.y[token], lent[count] = NO_SUBJECT, token
            count += np.uint64(uniform(stream) * mass > own)
        for token in lent[:count]:
            for first in range(0, size, WIDTH):
                of_word = load(word_subjects, tokens.words[token], first)
                store(weights, 0, first, load(mixtures, sequence, first) * of_word)
            subjects.y[token] = pick(accumulate(weights, 0, running), running, size, stream)


@compiled
def pass_over_subjects(
    tokens: Tokens,
    s: NDArray[np.int32],
    emissions: Floats,
    shares: Floats,
    subjects: Subjects,
    kappa: float,
    deltas: Floats,
    stream: Stream,
) -> None:
    """Draw each in turn with omega and chi integrated out, which moves rare words far sooner."""
    size, offsets, y = subjects.num_subjects, tokens.document_offsets, subjects.y
    weights, running = table(1, size, np.float64), running_sums(size)
    for sequence in range(len(subjects.sequence_subjects)):
        start, stop = tokens.sequence_offsets[sequence], tokens.sequence_offsets[sequence + 1]
        lent = subjects.sequence_subjects[sequence].sum()
        for token in range(np.uint64(offsets[start]), np.uint64(offsets[stop])):
            word, state, old = tokens.words[token], np.uint64(s[tokens.documents[token]]), y[token]
            channel, lanes = subjects.word_channels[word], repeated(0.0)
            for first in range(0, size, WIDTH):
                is_own = numbered(first) == old
                weight = state_picks_topic(
                    load(subjects.sequence_subjects, sequence, first) - is_own, kappa
                ) * topic_picks_word(
                    load(subjects.word_subjects, word, first) - is_own,
                    load(subjects.totals, channel, first) - is_own,
                    deltas[channel],
                    subjects.channel_sizes[channel],
                )
                store(weights, 0, first, weight)
                lanes += weight
            own = emissions[word, state] * (lent - (old >= 0) + size * kappa) / shares[0, state]
            target = uniform(stream) * (own + total(lanes)) - own
            new = NO_SUBJECT if target <= 0 else find(target, lanes, weights, running, size)
            if new != old:
                _count(subjects, sequence, state, word, old, -1)
                _count(subjects, sequence, state, word, new, 1)
                y[token], lent = new, lent + (new >= 0) - (old >= 0)


@inlined
def _count(
    subjects: Subjects, sequence: int, state: Any, word: int, label: int, change: int
) -> None:
    subjects.state_sources[state, FROM_STATE if label < 0 else FROM_SUBJECT] += change
    subject, change = np.uint64(max(label, 0)), change * (label >= 0)
    subjects.sequence_subjects[sequence, subject] += change
    subjects.word_subjects[word, subject] += change
    subjects.totals[subjects.word_channels[word], subject] += change
