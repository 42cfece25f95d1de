"""What a fit says about new data, whose words are matched to its own by spelling."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logsumexp

from sttm.model.corpus import Corpus
from sttm.model.errors import InputError, require_count
from sttm.model.hmm.forward import log_likelihoods
from sttm.model.hmm.viterbi import best_paths
from sttm.model.parts.part import Arrays

from .endings import IfNoEnd, end_shares, with_endings
from .posterior import Floats, Posterior
from .tables import likeliest_states, listed_contexts, sequence_index, transition_table

_TRANSITION_FEATURES = 400
# Rounding grows with the power, and the rows would no longer sum to 1.
_MAX_STEPS = 10**6

MOSTLY_UNKNOWN = (
    "Most tokens are unknown to the fit. Those left are mostly common words, which are easy to "
    "predict, so their perplexity would flatter it."
)


def perplexities(log_likelihood: Any, tokens: Any, unknown: Any) -> Any:
    """exp(-log likelihood a token), or NaN where most tokens are unknown or there are none."""
    return np.exp(-log_likelihood / np.where(tokens >= np.maximum(unknown, 1), tokens, np.nan))


@dataclass(frozen=True, eq=False, repr=False)
class Score:
    """The likelihood of a corpus, with s and z summed out.

    Attributes:
        sequences: Each sequence's log likelihood, known tokens, unknown tokens and perplexity.
        unknown_words: How often each word outside the fit's vocabulary occurs.
    """

    sequences: pd.DataFrame
    unknown_words: pd.Series

    @property
    def log_likelihood(self) -> float:
        return float(self.sequences["log_likelihood"].sum())

    @property
    def num_tokens(self) -> int:
        """The tokens that were scored, which leaves out unknown ones."""
        return int(self.sequences["tokens"].sum())

    @property
    def num_unknown(self) -> int:
        return int(self.sequences["unknown"].sum())

    @property
    def perplexity(self) -> float:
        """exp(-log likelihood a token). NaN, with a warning, if most tokens are unknown."""
        if self.num_unknown > self.num_tokens:
            warnings.warn(repr(self), stacklevel=2)
        return float(perplexities(self.log_likelihood, self.num_tokens, self.num_unknown))

    def __repr__(self) -> str:
        reason = f" {MOSTLY_UNKNOWN}" if self.num_unknown > self.num_tokens else ""
        perplexity = "undefined" if reason or not self.num_tokens else f"{self.perplexity:,.2f}"
        return (
            f"Perplexity {perplexity}: log likelihood {self.log_likelihood:,.1f} over "
            f"{self.num_tokens:,} tokens. Unknown tokens, left out: {self.num_unknown:,}.{reason}"
        )


class NewData:
    """Where `corpus` may be left out, it is the training corpus."""

    corpus: Corpus
    posterior: Posterior

    def score(self, corpus: Corpus | None = None, *, method: str = "mean") -> Score:
        """Score each sequence on its own, leaving out unknown tokens and counting them.

        With "mean", a sequence's likelihood under each chain's posterior-mean pi and theta @ phi
        is averaged over the chains and any short runs. With "draws" it is averaged over the chains'
        draws of the parameters, which converges to the exact predictive likelihood, but only on
        very small problems.
        """
        given = self.corpus if corpus is None else corpus
        known = self._match(given)
        if method == "mean":

            def under(means: Arrays) -> Floats:
                return log_likelihoods(self.posterior.hmm(known, means))

            of_chains = [under(chain.means) for chain in self.posterior.chains]
            # The few chains fit far better one by one, so they count as much as all short runs.
            sets = of_chains, list(self.posterior.under_each_run(under))
            logs = np.array([_log_mean(np.array(each)) for each in sets if each])
        elif method == "draws":
            logs = np.concatenate(log_likelihood_draws(self.posterior, known))
        else:
            raise InputError(f"method must be 'mean' or 'draws', not {method!r}.")
        tokens = _tokens_by_sequence(known)
        columns = {
            "log_likelihood": np.where(tokens, _log_mean(logs), 0.0),
            "tokens": tokens,
            "unknown": _tokens_by_sequence(given) - tokens,
        }
        columns["perplexity"] = perplexities(*columns.values())
        counts = pd.Series(given.word_counts, given.vocabulary, name="count").rename_axis("word")
        unknown = counts[(counts > 0) & ~counts.index.isin(known.vocabulary)]
        sequences = pd.DataFrame(columns, sequence_index(given))
        return Score(sequences, unknown.sort_values(ascending=False, kind="stable"))

    def predict(self, corpus: Corpus, filtered: bool = False) -> pd.DataFrame:
        """Each document's state, given its whole sequence or, if `filtered`, no later document."""
        known = self._match(corpus)
        probabilities = self.posterior.probabilities(known, filtered)
        table = likeliest_states(corpus, probabilities)
        if not filtered:
            table["path"] = best_paths(self.posterior.hmm(known))
        table["unknown"] = corpus.document_lengths - known.document_lengths
        return table.join(pd.DataFrame(probabilities).add_prefix("p_"))

    def forecast(
        self,
        corpus: Corpus | None = None,
        steps: int = 1,
        context: object = None,
        *,
        endings: bool = False,
    ) -> pd.DataFrame:
        """The probabilities of the state `steps` documents after each sequence's last.

        They suppose that the sequence goes on. With `endings` they do not, and the last column,
        `end`, is the chance that it ends sooner, if states end sequences as they did in training.

        `context` is that of the documents to come. If it is left out, each context counts as
        often as it followed that state in training.
        """
        known, matrix = self._match(corpus), transition_table(self.posterior, context)[:-1]
        require_count("steps", steps, most=_MAX_STEPS)
        filtered = self.posterior.probabilities(known, filtered=True)
        last, states = filtered[known.sequence_offsets[1:] - 1], len(matrix)
        # The end is one more state, which is never left.
        ending = np.eye(states + 1)
        ending[:-1] = with_endings(matrix, end_shares(self.posterior))
        ahead = last @ np.linalg.matrix_power(ending, steps)[:-1]
        rows, columns = sequence_index(known), pd.RangeIndex(states, name="state")
        if endings:
            return pd.DataFrame(ahead, rows, columns.insert(states, "end"))
        table = pd.DataFrame(last @ np.linalg.matrix_power(matrix, steps), rows, columns)
        return IfNoEnd.of(table, ahead[:, -1])

    def sequence_features(self, corpus: Corpus | None = None) -> pd.DataFrame:
        """A row of numbers for each sequence, computed alike for training and new data.

        `share_`, `first_` and `last_` are probabilities of states. `transition_a_b` is the share
        of the sequence's steps that go from a to b on its most probable path, for the 400
        transitions that were most frequent in training.
        """
        known = self._match(corpus)
        probabilities = self.posterior.probabilities(known)
        offsets = known.sequence_offsets
        blocks = {
            "share_": np.add.reduceat(probabilities, offsets[:-1]) / np.diff(offsets)[:, None],
            "first_": probabilities[offsets[:-1]],
            "last_": probabilities[offsets[1:] - 1],
        }
        frames = [
            pd.DataFrame({"length": known.sequence_lengths}),
            *(pd.DataFrame(block).add_prefix(prefix) for prefix, block in blocks.items()),
            self._step_shares(known),
        ]
        return pd.concat(frames, axis=1).set_index(sequence_index(known))

    def _step_shares(self, known: Corpus) -> pd.DataFrame:
        path = best_paths(self.posterior.hmm(known))
        states = self.posterior.num_states
        cells = np.sort(self.posterior.frequent_transitions(_TRANSITION_FEATURES))
        later = np.flatnonzero(~known.is_first)
        sequences, steps = known.document_sequences[later], path[later - 1] * states + path[later]
        shares = 1 / (known.sequence_lengths[sequences] - 1)
        table = sparse.csc_array((shares, (sequences, steps)), (known.num_sequences, states**2))
        names = [f"transition_{cell // states}_{cell % states}" for cell in cells]
        return pd.DataFrame(table[:, cells].toarray(), columns=names, copy=False)

    def _match(self, corpus: Corpus | None) -> Corpus:
        """The corpus in the fit's own word ids and contexts."""
        if corpus is None or corpus is self.corpus:
            return self.corpus
        if not isinstance(corpus, Corpus):
            raise InputError(
                f"Expected a Corpus, not {type(corpus).__name__}. "
                "Build one with sttm.read_corpus(..., like=fit.corpus)."
            )
        names, contexts = self.corpus.context_names, np.zeros_like(corpus.contexts)
        if names and not corpus.context_names:
            raise InputError("The fit has contexts, so the new data needs its context column too.")
        if names:
            own = pd.Index(names).get_indexer(list(corpus.context_names))
            contexts = own.astype(np.int32)[corpus.contexts]
            if len(unseen := np.flatnonzero(contexts < 0)):
                raise _unseen_context(corpus, unseen, self.corpus)
        matched = corpus.with_vocabulary(self.corpus.vocabulary)
        return replace(matched, contexts=contexts, context_names=names)


def log_likelihood_draws(posterior: Posterior, corpus: Corpus) -> Floats:
    """(chains, full draws, M) each sequence's log likelihood under draws of the parameters."""
    generator = np.random.default_rng(posterior.recorder.plan.seed)
    logs = np.empty((len(posterior.stored), len(posterior.stored[0].draws), corpus.num_sequences))
    for chain, row in np.ndindex(logs.shape[:2]):
        drawn = posterior.chains[chain].draw_parameters(row, generator)
        logs[chain, row] = log_likelihoods(posterior.hmm(corpus, drawn))
    return logs


def _log_mean(logs: Floats) -> Floats:
    return logsumexp(logs, axis=0) - np.log(len(logs))


def _unseen_context(corpus: Corpus, documents: NDArray[np.int64], fitted: Corpus) -> InputError:
    first = documents[0]
    sequence = str(corpus.sequence_ids[corpus.document_sequences[first]])
    time = pd.Index(corpus.times)[first]  # pandas prints a date as people write it.
    return InputError(
        f"Sequence {sequence!r}, time {time}: the fit has no context "
        f"{corpus.context_names[corpus.contexts[first]]!r:.60}. Its contexts: "
        f"{listed_contexts(fitted)}. Documents with any other: {len(documents):,}. "
        "Give them one of these, or fit again on data that has their values."
    )


def _tokens_by_sequence(corpus: Corpus) -> NDArray[np.int64]:
    return np.diff(corpus.document_offsets[corpus.sequence_offsets])
