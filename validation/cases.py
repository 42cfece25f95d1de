"""Cases for this project's model: how to make them, shrink them and write them down.

This is the only part of the checker that knows about corpora.
"""

import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.declaration import STTM
from sttm.model.errors import InputError

Ids = list[list[list[int]]]

# The smallest corpora on which a formula can go wrong. They need two words at most.
_SMALLEST: list[Ids] = [[[[0]]], [[[]], [[]]], [[[], [], []]], [[[0], [0]]]]
# First, last, lone and empty documents, runs of states, repeated words, and several sequences.
_CORNERS: list[Ids] = [
    [[[], [], [], [], []], [[]]],
    [[[0, 0]], [[0, 1]]],
    [[[0, 0, 1], [2, 0]]],
    [[[0, 1], [], [1]], [[2]]],
]
_NUM_RANDOM = 2

_brief = reprlib.Repr()
_brief.maxlist = _brief.maxtuple = _brief.maxdict = 16
_brief.maxother = _brief.maxstring = 80


def tiny_corpora(model: STTM, *, contexts: bool = False, seed: int = 0) -> list[Corpus]:
    """Corpora small enough to enumerate that reach every corner of the two conditionals.

    The larger ones have a vocabulary whose size is neither S nor K, so that using one for the other
    shows. With `contexts`, each document takes one of two transition tables.
    """
    generator = np.random.default_rng(seed)
    words = next(size for size in count(3) if size not in (model.num_states, model.num_topics))
    random = []
    for _ in range(_NUM_RANDOM):
        documents = [
            generator.integers(words, size=length).tolist()
            for length in generator.multinomial(3, np.full(4, 1 / 4))
        ]
        cut = generator.integers(1, 4)
        random.append([documents[:cut], documents[cut:]])
    corpora = [Corpus.from_ids(ids, 2) for ids in _SMALLEST]
    corpora += [Corpus.from_ids(ids, words) for ids in _CORNERS + random]
    if not contexts:
        return corpora
    # Neighbouring documents must both share a table and not share one.
    pattern = [0, 1, 1, 0, 0, 1]
    return [corpus.with_contexts(np.resize(pattern, corpus.num_documents)) for corpus in corpora]


def default_cases(model: Any, seed: int) -> list[tuple[Any, ...]]:
    """The cases to use when none are given."""
    if not isinstance(model, STTM):
        raise InputError(
            "Give cases: a list with a tuple of the model's arguments for each small data set. "
            "For a model with no arguments, that is [()]."
        )
    return [(corpus,) for corpus in tiny_corpora(model, seed=seed)]


def smaller_cases(args: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    """The case with part of its corpus removed, the largest cuts first."""
    for position, argument in enumerate(args):
        # Other arguments may be tied to the corpus, as an array with a row for each document is.
        others = args[:position] + args[position + 1 :]
        if isinstance(argument, Corpus) and all(map(np.isscalar, others)):
            for corpus in _smaller_corpora(argument):
                yield (*args[:position], corpus, *args[position + 1 :])


def _smaller_corpora(corpus: Corpus) -> Iterator[Corpus]:
    documents, tokens = np.ones(corpus.num_documents, bool), np.ones(corpus.num_tokens, bool)
    place = np.arange(corpus.num_tokens) - corpus.document_offsets[corpus.token_documents]
    for num_documents, num_tokens in ((3, 0), (2, 1), (4, 2)):
        if len(documents) + len(tokens) > 2 * num_documents * (1 + num_tokens):
            yield _keep(corpus, np.arange(len(documents)) < num_documents, place < num_tokens)
    spare = np.setdiff1d(np.arange(corpus.num_words), corpus.words)
    needed = np.union1d(corpus.words, spare[: max(0, 2 - corpus.num_words + len(spare))])
    if len(needed) < corpus.num_words:
        yield corpus.with_vocabulary([corpus.vocabulary[word] for word in needed])
    if corpus.num_tokens > 1:
        yield _keep(corpus, documents, ~tokens)
    for kept_documents, kept_tokens in zip_longest(_cuts(len(documents)), _cuts(len(tokens))):
        if kept_documents is not None and kept_documents.any():
            yield _keep(corpus, kept_documents, tokens)
        if kept_tokens is not None:
            yield _keep(corpus, documents, kept_tokens)


def _cuts(size: int) -> Iterator[NDArray[np.bool_]]:
    """Masks that drop each half, then each quarter, and so on down to single items."""
    length = size
    while length:
        length = (length + 1) // 2
        for start in range(0, size, length)[::-1]:
            yield np.arange(size) // length != start // length
        if length == 1:
            return


def _keep(corpus: Corpus, documents: Any, tokens: Any) -> Corpus:
    tokens = tokens & documents[corpus.token_documents]
    lengths = np.bincount(corpus.token_documents[tokens], minlength=len(documents))[documents]
    _, sequence_lengths = np.unique_counts(corpus.document_sequences[documents])
    smaller = Corpus.from_arrays(
        corpus.words[tokens],
        np.cumsum([0, *lengths]),
        np.cumsum([0, *sequence_lengths]),
        corpus.vocabulary,
    )
    return replace(smaller, contexts=corpus.contexts[documents], context_names=corpus.context_names)


def case_data(args: tuple[Any, ...]) -> list[Any]:
    """The arguments as nested lists and numbers, where they can be."""
    return [_data(argument) for argument in args]


def describe_case(args: tuple[Any, ...], names: Sequence[str] = ()) -> str:
    """The arguments on one line, under any names that are known, and cut short if they are long."""
    parts = []
    for position, argument in enumerate(args):
        if isinstance(argument, Corpus):
            contexts = f", contexts {_brief.repr(argument.contexts.tolist())}"
            parts.append(
                f"word ids {_brief.repr(argument.to_ids())}, vocabulary of {argument.num_words}"
                + contexts * bool(argument.context_names)
            )
        else:
            label = f"{names[position]} = " if position < len(names) else ""
            parts.append(label + _brief.repr(_data(argument)))
    return ", ".join(parts) or "no arguments"


def _data(argument: Any) -> Any:
    if isinstance(argument, Corpus):
        contexts = {"contexts": argument.contexts.tolist()} if argument.context_names else {}
        return {"ids": argument.to_ids(), "num_words": argument.num_words} | contexts
    if type(argument) in (list, tuple):
        return [_data(item) for item in argument]
    return argument.tolist() if hasattr(argument, "tolist") else argument
