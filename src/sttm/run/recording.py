"""What is measured of each draw. It must cost far less than a sweep, and mostly free the GIL."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.counts import PLAIN_TABLES, log_dirichlet, log_joint, mean_parameters
from sttm.model.declaration import STTM
from sttm.model.errors import InputError
from sttm.model.hmm.forward import log_likelihoods
from sttm.model.likelihood import under_parameters
from sttm.model.numerics.compiling import compiled
from sttm.model.numerics.dirichlet import log_hyperprior
from sttm.model.parts.part import Arrays, CountTable
from sttm.model.parts.text import STATE_TOPICS, TOPIC_WORDS, emission_weights
from sttm.samplers.chain import TabledChain

from .plan import Plan, ShortRunPlan
from .storage import Field, Record, Series, SparseCounts, stride_for

# Saved fits depend on these: changing one needs a new format.
WATCHED_DOCUMENTS = 4096
WATCHED_WORDS = 16
EXCERPT_TOKENS = 12_000
EXCERPT_SEQUENCE_LENGTH = 256


@dataclass(frozen=True)
class Watchlist:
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
    def of(cls, corpus: Corpus, num_states: int) -> "Watchlist":
        generator = np.random.default_rng(0)
        documents = generator.permutation(corpus.num_documents)
        documents = np.sort(documents[: max(WATCHED_DOCUMENTS, 40 * num_states)])
        words = np.argsort(-corpus.word_counts, kind="stable")
        openings = [
            np.arange(*corpus.sequence_offsets[sequence : sequence + 2])[:EXCERPT_SEQUENCE_LENGTH]
            for sequence in generator.permutation(corpus.num_sequences)[: EXCERPT_TOKENS // 4]
        ]
        excerpt = np.concatenate(openings)
        costs = corpus.document_lengths[excerpt] + 4  # A transition costs as much as a few tokens.
        excerpt = excerpt[np.cumsum(costs) - costs < EXCERPT_TOKENS]
        return cls(documents, words[:WATCHED_WORDS], np.sort(excerpt))


@dataclass(frozen=True)
class Recorder:
    """Measures draws, and files them in a `Record`."""

    model: STTM
    corpus: Corpus
    plan: Plan
    watchlist: Watchlist

    def __post_init__(self) -> None:
        for site in self.plan.keep:
            if site not in self._site_axes:
                raise InputError(f"keep can list {', '.join(self._site_axes)}, but not {site!r}.")

    @property
    def _site_axes(self) -> dict[str, tuple[str, ...]]:
        axes = self.model.site_axes(self.corpus)
        return axes | {"log_phi": axes["phi"]}

    @cached_property
    def fields(self) -> dict[str, dict[str, Field]]:
        """What each series holds of a draw."""
        model, sizes = self.model, self.model.sizes(self.corpus)
        few = {"document": len(self.watchlist.documents), "word": len(self.watchlist.words)}

        def field(axes: Iterable[str], dtype: Any, sizes: dict[str, int] = sizes) -> Field:
            return Field(tuple(axes), tuple(sizes[axis] for axis in axes), dtype)

        state_type = np.min_scalar_type(model.num_states - 1)
        trace = dict.fromkeys(("log_joint", "log_likelihood", *model.prior_names), field([], float))
        trace["occupancy"] = field(["state"], np.int32)
        for site in self.plan.keep:
            # Labels are signed, and wide enough that a user's arithmetic does not wrap round.
            trace[site] = field(self._site_axes[site], np.int32 if site in ("s", "z") else float)
        watched = {"states": field(["document"], state_type, sizes | few)}
        for table in PLAIN_TABLES:
            axes = [axis for axis in table.axes if axis != "context"]
            watched[table.name] = field(axes, np.int32, sizes | few)
        full = {"states": field(["document"], state_type)}
        for table in model.tables:
            full[table.name] = field(table.axes, np.int32)._replace(is_sparse="word" in table.axes)
        if isinstance(self.plan, ShortRunPlan):  # No verdict is passed on them.
            return {"trace": trace, "full": full}
        return {"trace": trace, "watched": watched, "full": full}

    @cached_property
    def bytes_each(self) -> dict[str, int]:
        """The most that one draw takes in each series."""

        def most(field: Field) -> int:
            if field.is_sparse:
                rows = math.prod(field.shape[:-1])
                return 8 * int(np.minimum(self.corpus.word_counts, rows).sum())
            return math.prod(field.shape) * np.dtype(field.dtype).itemsize

        return {name: sum(map(most, fields.values())) for name, fields in self.fields.items()}

    @cached_property
    def capacities(self) -> dict[str, int]:
        """The most draws that each series keeps. docs/format.md gives the budgets."""
        if isinstance(self.plan, ShortRunPlan):
            return dict.fromkeys(self.fields, self.plan.num_draws)
        each = {name: 2**20 / size for name, size in self.bytes_each.items()}  # draws a megabyte
        return {
            "trace": self.plan.max_draws or self.plan.num_draws,
            "watched": int(np.clip(32 * each["watched"], 128, 1024)),
            "full": int(np.clip(192 * each["full"], 16, np.clip(16 * each["full"], 128, 512))),
        }

    def new_record(self, earlier: Record | None = None) -> Record:
        """Room for the planned draws, holding those of `earlier` that are still to be kept."""
        draws, series = self.plan.num_draws, {}
        for name, fields in self.fields.items():
            least = 1 if earlier is None else earlier.series[name].stride
            stride = max(stride_for(draws, self.capacities[name]), least)
            series[name] = Series.empty(fields, draws, stride)
            if earlier is not None:
                series[name].copy_from(earlier.series[name], earlier.num_draws(self.plan))
        return Record(series) if earlier is None else replace(earlier, series=series)

    def record(self, chain: TabledChain, number: int, draw: int, record: Record) -> None:
        """File the current state of chain `number` as this draw."""
        counts, priors, states = chain.tables(), chain.concentrations, chain.states()
        trace, watched, full = (
            record.series["trace"],
            record.series.get("watched"),
            record.series["full"],
        )
        logs = [math.log(priors[name]) for name in self.model.learned_priors]
        hyperprior = sum(log_hyperprior(x) - x for x in logs)  # -x is the Jacobian of the log.
        measured = {
            "log_joint": log_joint(self.model.tables, counts, priors) + hyperprior,
            "log_likelihood": self._excerpt_log_likelihood(counts, priors),
            "occupancy": counts["transitions"].sum(axis=(0, 1)),
        }
        trace.put(draw, measured | priors)
        for site in self.plan.keep:
            if site in ("s", "z"):
                trace.put(draw, {site: states if site == "s" else chain.topics()})
            else:
                trace.put(draw, {site: self._draw_parameter(site, counts, priors, number, draw)})
        if (watched := record.series.get("watched")) and draw % watched.stride == 0:
            watched.put(draw, {"states": states[self.watchlist.documents]})
            watched.put(draw, {t.name: self._watched(t, counts[t.name]) for t in PLAIN_TABLES})
        if draw % full.stride == 0:
            for name, values in (counts | {"states": states}).items():
                is_sparse = self.fields["full"][name].is_sparse
                full.put(draw, {name: SparseCounts.of(values) if is_sparse else values})

    def _watched(self, table: CountTable, counts: NDArray[Any]) -> NDArray[Any]:
        """A table over all contexts together, and for the watched words alone."""
        counts = counts.sum(axis=0) if "context" in table.axes else counts
        return counts[..., self.watchlist.words] if "word" in table.axes else counts

    def _excerpt_log_likelihood(self, counts: Arrays, priors: dict[str, float]) -> float:
        """Under the posterior means of the parameters, given these counts."""
        (words, excerpt), model = self._excerpt, self.model
        means = mean_parameters(set(model.tables) - {STATE_TOPICS, TOPIC_WORDS}, counts, priors)
        alpha, beta = priors["alpha"], priors["beta"]
        weights = emission_weights(counts["state_topics"], alpha, beta, self.corpus.num_words)
        means["emissions"] = _emissions(weights.T.copy(), counts["topic_words"].T, beta, words).T
        return log_likelihoods(under_parameters(model, excerpt, means)).sum()

    @cached_property
    def _excerpt(self) -> tuple[NDArray[np.int64], Corpus]:
        """The words in the excerpt, and the excerpt as a corpus over those alone."""
        corpus, documents = self.corpus, self.watchlist.excerpt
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

    def _draw_parameter(
        self, site: str, counts: Arrays, priors: dict[str, float], number: int, draw: int
    ) -> NDArray[Any]:
        place = [table.parameter for table in self.model.tables].index(site.removeprefix("log_"))
        table = self.model.tables[place]
        # A stream of its own, so that keeping a site changes no other draw.
        key = number, draw, place
        generator = np.random.default_rng(np.random.SeedSequence(self.plan.seed, spawn_key=key))
        logs = log_dirichlet(counts[table.name] + priors[table.prior], generator)
        logs = logs.reshape(self.fields["trace"][site].shape)
        return np.exp(logs) if site == table.parameter else logs


class Run(NamedTuple):
    """The records of one plan's chains."""

    recorder: Recorder
    records: list[Record]

    @property
    def num_draws(self) -> int:
        return len(self.records) * self.recorder.plan.num_draws

    @property
    def finished(self) -> bool:
        return all(record.num_sweeps == self.recorder.plan.num_sweeps for record in self.records)


@compiled
def _emissions(
    weights: NDArray[Any], word_topics: NDArray[np.int32], beta: float, words: NDArray[np.int64]
) -> NDArray[np.float64]:
    """(word_topics[words] + beta) @ weights. BLAS would start threads among the chains' own."""
    emissions = np.zeros((len(words), weights.shape[1])) + beta * weights.sum(axis=0)
    for row, word in enumerate(words):
        for topic in range(len(weights)):
            count = word_topics[word, topic]
            if count > 0:
                for state in range(weights.shape[1]):
                    emissions[row, state] += count * weights[topic, state]
    return emissions
