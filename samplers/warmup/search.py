"""The warm-up's search for the best mode. It does not leave the posterior invariant, and need not.

Each round builds a rival to the chain's states or topics, lets it adapt under the real model, and
keeps it if it fits better.
"""

from dataclasses import replace

import numpy as np

from sttm.model.corpus import Corpus, numbered_words
from sttm.model.declaration import STTM
from sttm.model.numerics.variates import spawn_generator

from ..blocked.block_draw import draw_block
from ..chain import Configuration
from ..collapsed.topic_pass import LARGE_GROUP, pass_over_topics, update_topics
from ..counted.chain import CountedChain
from ..counted.channel import Channel
from ..counted.groups import recount
from ..counted.prior_update import update_priors
from ..counted.topic_counts import TopicCounts
from .merging import Merges
from .reseating import reseat_topic
from .state_search import SETTLING_SWEEPS, StateSearch
from .subject_start import left_to_states, start_subjects
from .topic_free import States

# With fewer, the sweeps cross between modes by themselves.
LEAST_DOCUMENTS_PER_STATE = 5
# A round works on a sample of sequences, just large enough to give each state both of these.
DOCUMENTS_PER_STATE, TOKENS_PER_STATE = 300, 20_000
# Topics take far longer than anything else to form from nothing.
SCATTERED_PASSES = 180


def search_in_warmup(chain: CountedChain) -> None:
    """Run a round whenever the last has settled, until the middle of warm-up.

    The second half is plain sweeps, which forget what the search's choices favoured.
    """
    number, offset = divmod(chain.iteration, SETTLING_SWEEPS)
    is_due = offset == 0 and chain.iteration < chain.num_warmup / 2
    if is_due and is_worth_searching(chain.model, chain.corpus):
        run_round(chain, number)


def is_worth_searching(model: STTM, corpus: Corpus) -> bool:
    return corpus.num_documents >= LEAST_DOCUMENTS_PER_STATE * model.num_states


def run_round(chain: CountedChain, number: int) -> None:
    """Give the chain a first solution, or move it to a rival that fits better."""
    trial = on_sample(chain)
    if number == 0:
        _start_afresh(trial, generations=0)
        draw_block(chain, trial)
        return
    incumbent = _score(trial)
    if number == 1:
        _start_afresh(trial, generations=3)
    elif number == 3:
        restart_topics(trial)
    elif number % 2 == 1:
        reseat_topic(trial)
    elif number % 4 == 2:
        _cross_states(trial, left_to_states(trial), generations=1)
    else:
        _cross_states(trial, _with_topics_as_words(trial), generations=1)
    if _score(trial) > incumbent:
        draw_block(chain, trial)


def on_sample(chain: CountedChain) -> CountedChain:
    """A copy of the chain on some of its sequences."""
    corpus, states = chain.corpus, chain.model.num_states
    order = spawn_generator(chain.stream).permutation(corpus.num_sequences)
    tokens = np.diff(corpus.document_offsets[corpus.sequence_offsets])
    last = max(
        np.searchsorted(corpus.sequence_lengths[order].cumsum(), DOCUMENTS_PER_STATE * states),
        np.searchsorted(tokens[order].cumsum(), TOKENS_PER_STATE * states),
    )
    chosen = np.zeros(corpus.num_sequences, np.bool_)
    chosen[order[: last + 1]] = True
    s, z, priors = chain.configuration()
    trial = CountedChain(chain.model, corpus.select(chosen), (), chain.stream)
    trial.move_to(
        Configuration(s[chosen[corpus.document_sequences]], z[np.repeat(chosen, tokens)], priors)
    )
    return trial


def _score(trial: CountedChain) -> float:
    """The mean likelihood with s and z summed out. The log joint would favour tidy z instead."""
    likelihoods = []
    for _ in range(SETTLING_SWEEPS):
        likelihoods.append(draw_block(trial))
        update_topics(trial)
        update_priors(trial)
    return float(np.mean(likelihoods[SETTLING_SWEEPS // 2 :]))


def _start_afresh(trial: CountedChain, generations: int) -> None:
    start_subjects(trial)
    s = StateSearch(left_to_states(trial), trial.model.num_states, trial.stream).bred(generations)
    start_from_states(trial, s, SETTLING_SWEEPS)


def start_from_states(trial: CountedChain, s: States, passes: int) -> None:
    """Give each state a topic of its own for half of its tokens, which settles quickly."""
    corpus, topics = trial.corpus, trial.model.num_topics
    generator = spawn_generator(trial.stream)
    z = generator.integers(topics, size=corpus.num_tokens)
    z = np.where(generator.random(len(z)) < 0.5, s[corpus.token_documents] % topics, z)
    if trial.subjects:
        z = np.where(trial.subjects.y < 0, z, topics + trial.subjects.y)
    trial.move_to(Configuration(s, z, trial.priors()))
    for _ in range(passes):
        update_topics(trial)


def _cross_states(trial: CountedChain, corpus: Corpus, generations: int) -> None:
    search = StateSearch(corpus, trial.model.num_states, trial.stream)
    s = search.crossed(trial.s, search.bred(generations))
    trial.move_to(trial.configuration()._replace(s=s))


def _with_topics_as_words(trial: CountedChain) -> Corpus:
    """States that mix a few topics in similar shares are too close to tell apart word by word."""
    corpus, topics, channels = left_to_states(trial), trial.model.num_topics, trial.channels
    offsets = topics * np.arange(len(channels) + 1)
    likeliest = np.concatenate([channel.counts.word_topics.argmax(axis=1) for channel in channels])
    words = (offsets[corpus.word_channels] + likeliest)[corpus.words]
    vocabulary = numbered_words(offsets[-1])
    return replace(corpus, words=words, vocabulary=vocabulary, channel_offsets=offsets)


def restart_topics(trial: CountedChain) -> None:
    """Hold the states, scatter z over more topics than there are, and merge down."""
    for channel in trial.channels:
        _restart_topics(trial, channel)
    for _ in range(SETTLING_SWEEPS):
        update_topics(trial)


def _restart_topics(trial: CountedChain, channel: Channel) -> None:
    groups, topics = channel.groups, trial.model.num_topics
    priors = channel.priors(trial.concentrations)
    size, passes = topics + topics // 3 + 3, SCATTERED_PASSES
    groups.topics[:] = spawn_generator(trial.stream).integers(size, size=len(groups.topics))
    while size > topics:
        wider = TopicCounts.empty(trial.model.num_states, size, channel.num_words)
        recount(groups, wider)
        for _ in range(passes):
            pass_over_topics(groups, wider, priors, LARGE_GROUP, trial.stream)
        merges = Merges(size)
        merges.pool_rows(wider.word_topics[:, :size], priors.beta)
        merges.pool_cells(wider.state_topics[:, :size], priors.alpha)
        labels = merges.choose(topics)
        groups.topics[:] = labels[groups.topics]
        size, passes = int(labels.max()) + 1, SETTLING_SWEEPS
    recount(groups, channel.counts)
