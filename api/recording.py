"""What is measured of each draw. It must cost far less than a sweep, and mostly free the GIL."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.compiling import compiled
from sttm.model.corpus import Corpus
from sttm.model.counts import Counts, log_dirichlet
from sttm.model.likelihood import sequence_log_likelihoods
from sttm.model.parameters import Priors
from sttm.plan import Plan
from sttm.samplers.chain import Chain
from sttm.samplers.prior_update import log_evidence, log_hyperprior
from sttm.storage import (
    SERIES,
    Layout,
    Record,
    Series,
    SparseCounts,
    full_capacity,
    layout_bytes,
    sketch_capacity,
    stride_for,
)

if TYPE_CHECKING:
    from sttm.model.declaration import STTM

# Saved fits depend on these: changing one needs a new format.
PROBE_DOCUMENTS = 4096
PROBE_WORDS = 16
EXCERPT_TOKENS = 12_000
EXCERPT_SEQUENCE_LENGTH = 256

_TABLE_OF = {"pi": 0, "theta": 1, "phi": 2, "log_phi": 2}


@dataclass(frozen=True)
class Probe:
    """The bounded parts of a corpus that are watched at every draw.

    Attributes:
        documents: The documents whose states are kept.
        words: The frequent words whose counts are kept.
        excerpt: The documents whose likelihood is taken, which are the openings of some sequences.
    """

    documents: NDArray[np.int64]
    words: NDArray[np.int64]
    excerpt: NDArray[np.int64]

    @classmethod
    def of(cls, corpus: Corpus, num_states: int) -> "Probe":
        generator = np.random.default_rng(0)
        documents = generator.permutation(corpus.num_documents)
        documents = np.sort(documents[: max(PROBE_DOCUMENTS, 40 * num_states)])
        words = np.argsort(-corpus.word_counts, kind="stable")
        openings = [
            np.arange(*corpus.sequence_offsets[sequence : sequence + 2])[:EXCERPT_SEQUENCE_LENGTH]
            for sequence in generator.permutation(corpus.num_sequences)[: EXCERPT_TOKENS // 4]
        ]
        excerpt = np.concatenate(openings)
        costs = corpus.document_lengths[excerpt] + 4  # A transition costs as much as a few tokens.
        excerpt = excerpt[np.cumsum(costs) - costs < EXCERPT_TOKENS]
        return cls(documents, words[:PROBE_WORDS], np.sort(excerpt))


@dataclass(frozen=True)
class Recorder:
    """Measures draws, and files them in a `Record`."""

    model: "STTM"
    corpus: Corpus
    plan: Plan
    probe: Probe

    @cached_property
    def layouts(self) -> dict[str, Layout]:
        model, corpus = self.model, self.corpus
        states, topics = model.num_states, model.num_topics
        state_type = np.min_scalar_type(states - 1)
        sites: Layout = {
            # Signed, and wide enough that a user's arithmetic on labels does not wrap round.
            "s": ((corpus.num_documents,), np.int32),
            "z": ((corpus.num_tokens,), np.int32),
            "pi": (model.pi_shape(corpus), float),
            "theta": ((states, topics), float),
            "phi": ((topics, corpus.num_words), float),
            "log_phi": ((topics, corpus.num_words), float),
        }
        return {
            "trace": {
                "log_joint": ((), float),
                "log_likelihood": ((), float),
                "priors": ((3,), float),
                "occupancy": ((states,), np.int32),
                **{site: sites[site] for site in self.plan.keep},
            },
            "sketch": {
                "states": (self.probe.documents.shape, state_type),
                "transitions": ((states + 1, states), np.int32),
                "state_topics": ((states, topics), np.int32),
                "topic_words": ((topics, len(self.probe.words)), np.int32),
            },
            "full": {
                "states": ((corpus.num_documents,), state_type),
                "transitions": ((corpus.num_contexts, states + 1, states), np.int32),
                "state_topics": ((states, topics), np.int32),
            },
        }

    @cached_property
    def bytes_each(self) -> dict[str, int]:
        """The most that one draw takes in each series."""
        sizes = {name: layout_bytes(layout) for name, layout in self.layouts.items()}
        cells = np.minimum(self.corpus.word_counts, self.model.num_topics).sum()
        sizes["full"] += 8 * int(cells)
        return sizes

    @cached_property
    def capacities(self) -> dict[str, int]:
        return {
            "trace": self.plan.max_draws or self.plan.num_draws,
            "sketch": sketch_capacity(self.bytes_each["sketch"]),
            "full": full_capacity(self.bytes_each["full"]),
        }

    def new_record(self, earlier: Record | None = None) -> Record:
        """Room for the planned draws, holding those of `earlier` that are still to be kept."""
        draws, series = self.plan.num_draws, {}
        for name in SERIES:
            least = 1 if earlier is None else getattr(earlier, name).stride
            stride = max(stride_for(draws, self.capacities[name]), least)
            series[name] = Series.empty(self.layouts[name], draws, stride)
        record = Record(series["trace"], series["sketch"], series["full"])
        return record if earlier is None else record.continuing(earlier, self.plan.num_warmup)

    def record(self, chain: Chain, number: int, draw: int, record: Record) -> None:
        """File the current state of chain `number` as this draw."""
        counts, priors, states = chain.counts(), chain.priors(), chain.states()
        transitions, state_topics = map(np.ascontiguousarray, counts[:2])
        word_topics = np.ascontiguousarray(counts.topic_words.T)
        words, excerpt = self._excerpt
        log_joint, pi, emissions = _measure(transitions, state_topics, word_topics, words, *priors)
        pooled = transitions.sum(axis=0)
        record.trace.put(
            draw,
            {
                "log_joint": log_joint + self._log_hyperprior(priors),
                "log_likelihood": sequence_log_likelihoods(excerpt, pi, emissions.T).sum(),
                "priors": priors,
                "occupancy": pooled.sum(axis=0),
            },
        )
        for site in self.plan.keep:
            if site in _TABLE_OF:
                value = self._draw_parameter(site, counts, priors, number, draw)
            else:
                value = states if site == "s" else chain.topics()
            record.trace.put(draw, {site: value})
        if draw % record.sketch.stride == 0:
            sketch = {"states": states[self.probe.documents], "transitions": pooled}
            listed = word_topics[self.probe.words].T
            record.sketch.put(draw, sketch | {"state_topics": state_topics, "topic_words": listed})
        if draw % record.full.stride == 0:
            full = {"states": states, "transitions": transitions, "state_topics": state_topics}
            record.full.put(draw, full)
            cells = np.flatnonzero(word_topics > 0).astype(np.min_scalar_type(word_topics.size))
            record.word_topics.append(SparseCounts(cells, word_topics.ravel()[cells]))

    @cached_property
    def _excerpt(self) -> tuple[NDArray[np.int64], Corpus]:
        """The words in the excerpt, and the excerpt as a corpus over those alone."""
        corpus, documents = self.corpus, self.probe.excerpt
        tokens, offsets = corpus.words_of(documents)
        words = np.union1d(tokens, [0]).astype(np.int64)
        excerpt = Corpus(
            words=np.searchsorted(words, tokens).astype(np.int32),
            document_offsets=offsets,
            sequence_offsets=np.flatnonzero(np.append(corpus.is_first[documents], True)),
            vocabulary=tuple(corpus.vocabulary[word] for word in words),
            sequence_ids=documents[corpus.is_first[documents]],
            times=documents,
            contexts=corpus.contexts[documents],
            context_names=corpus.context_names,
        )
        return words, excerpt

    def _log_hyperprior(self, priors: Priors) -> float:
        logs = (math.log(getattr(priors, name)) for name in self.model.learned_priors)
        return sum(log_hyperprior(x) - x for x in logs)  # -x is the Jacobian of the log.

    def _draw_parameter(
        self, site: str, counts: Counts, priors: Priors, number: int, draw: int
    ) -> NDArray[Any]:
        # A stream of its own, so that keeping a site changes no other draw.
        key = number, draw, _TABLE_OF[site]
        generator = np.random.default_rng(np.random.SeedSequence(self.plan.seed, spawn_key=key))
        table, prior = counts.with_priors(priors)[_TABLE_OF[site]]
        logs = log_dirichlet(table + prior, generator).reshape(self.layouts["trace"][site][0])
        return logs if site == "log_phi" else np.exp(logs)


@compiled
def _measure(
    transitions: NDArray[np.int32],
    state_topics: NDArray[np.int32],
    word_topics: NDArray[np.int32],
    words: NDArray[np.int64],
    alpha: float,
    beta: float,
    gamma: float,
) -> tuple[float, NDArray[np.float64], NDArray[np.float64]]:
    """log p(s, z, w | priors), and the posterior means of pi and of (theta @ phi).T[words]."""
    (states, topics), vocabulary = state_topics.shape, len(word_topics)
    leaving, state_totals, topic_totals = (
        transitions.sum(2),
        state_topics.sum(1),
        state_topics.sum(0),
    )
    log_joint = (
        log_evidence(gamma, transitions.ravel(), leaving.ravel(), states)
        + log_evidence(alpha, state_topics.ravel(), state_totals, topics)
        + log_evidence(beta, word_topics.ravel(), topic_totals, vocabulary)
    )
    pi = (transitions + gamma) / (np.expand_dims(leaving, 2) + states * gamma)

    # What one token of a word in a topic adds to the word's probability in each state.
    weights, smoothing = np.empty((topics, states)), np.zeros(states)
    for topic in range(topics):
        for state in range(states):
            theta = (state_topics[state, topic] + alpha) / (state_totals[state] + topics * alpha)
            weights[topic, state] = theta / (topic_totals[topic] + vocabulary * beta)
            smoothing[state] += beta * weights[topic, state]
    emissions = np.empty((len(words), states))
    for row, word in enumerate(words):
        for state in range(states):
            emissions[row, state] = smoothing[state]
        for topic in range(topics):
            count = word_topics[word, topic]
            if count > 0:
                for state in range(states):
                    emissions[row, state] += count * weights[topic, state]
    return log_joint, pi, emissions
