"""From text to word ids, and the cuts that shrink a vocabulary."""

import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.errors import plural
from sttm.reading.columns import Table, cell_text

Tokenizer = Callable[[str], Iterable[str]]

_TOKEN = regex.compile(
    r"""
    [\p{L}\p{N}] \w*                      # \w takes in combining marks and joiners
    (?: (?: ['·׳״] | (?<=\d)[.,:](?=\d) ) [\p{L}\p{N}] \w* )*      # don't, col·legi, 2.50
    | [?!]
    | (?![©®™]) (?=[\p{Extended_Pictographic}\p{Regional_Indicator}]) \X       # one emoji
    """,
    regex.VERBOSE,
)
_INVISIBLE = "\u00ad\u200e\u200f\u2060\ufeff\ufe0f"
_ALIKE = str.maketrans("’ʼ？؟፧\u037e！", "''????!", _INVISIBLE)
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{12}")


class Tokens(NamedTuple):
    """Documents as ids into a sorted vocabulary."""

    words: NDArray[np.int32]
    offsets: NDArray[np.int64]
    vocabulary: list[str]


def tokenize(text: str, lowercase: bool = True) -> list[str]:
    """Split text into words, numbers, emoji, `?` and `!`, in any script that uses spaces.

    Examples:
        >>> tokenize("Don’t pay $2.50, OK?")
        ["don't", 'pay', '2.50', 'ok', '?']
    """
    return _TOKEN.findall(normalize(text, lowercase))


def normalize(text: str, lowercase: bool) -> str:
    """Give one spelling to what a reader would take for one word."""
    text = text.translate(_ALIKE)
    return unicodedata.normalize("NFC", text.replace("İ", "i").lower() if lowercase else text)


def encode(
    table: Table, order: NDArray[Any], tokenizer: Tokenizer | None, lowercase: bool
) -> tuple[Tokens, list[str]]:
    """The tokens and the text of the table's documents, taken in this order."""
    ids: dict[str, int] = defaultdict(count().__next__)

    def pack(tokens: Iterable[str]) -> bytes:
        return array("i", map(ids.__getitem__, tokens)).tobytes()

    # No token spans a space, so each distinct run between spaces is split only once.
    pack_run = cache(lambda run: pack(tokenize(run, lowercase)))
    cells, packed, ends, texts = table.cells["text"], bytearray(), array("q", [0]), []
    for position in order:
        cell = cells[position]
        if isinstance(cell, list | tuple | np.ndarray | dict | bytes):
            packed += pack(tokens := _checked(cell, table, position, "the cell holds"))
            text = " ".join(tokens)
        elif tokenizer is None:
            packed += b"".join(map(pack_run, (text := cell_text(cell)).split()))
        else:
            returned = tokenizer(text := cell_text(cell))
            packed += pack(_checked(returned, table, position, "the tokenizer returned"))
        ends.append(len(packed))
        texts.append(text)

    vocabulary = sorted(ids)
    rank = np.argsort([ids[word] for word in vocabulary]).astype(np.int32)
    words = np.frombuffer(packed, np.int32)
    return Tokens(rank[words], np.array(ends) // words.itemsize, vocabulary), texts


def _checked(tokens: Any, table: Table, position: int, origin: str) -> list[str]:
    if isinstance(tokens, Iterable) and not isinstance(tokens, str | bytes | dict):
        tokens = list(tokens)
        if all(isinstance(token, str) for token in tokens):
            return [str(token) for token in tokens]
    raise table.error("text", position, f"{origin} {tokens!r:.60}, which is not a list of strings.")


def cut_vocabulary(
    corpus: Corpus,
    stop_words: Collection[str],
    min_count: int,
    max_share: float,
    max_words: int | None,
) -> tuple[Corpus, list[str]]:
    """Drop words but never documents, and say what went."""
    counts = corpus.word_counts
    kept, notes = np.ones(corpus.num_words, bool), []

    def drop(words: NDArray[np.bool_], reason: str) -> None:
        if (going := words & kept).any():
            notes.append(
                f"Dropped {reason}: {plural(int(going.sum()), 'word')}, "
                f"{plural(int(counts[going].sum()), 'token')}."
            )
            kept[going] = False

    drop(np.array([word in stop_words for word in corpus.vocabulary], bool), "as stop words")
    drop(counts < min_count, f"as seen fewer than {min_count} times")
    if max_share < 1:
        pairs = np.unique(corpus.token_documents * np.int64(corpus.num_words) + corpus.words)
        documents = np.bincount(pairs % max(corpus.num_words, 1), minlength=corpus.num_words)
        too_common = documents > max_share * corpus.num_documents
        drop(too_common, f"as found in over {100 * max_share:g}% of documents")
    if max_words is not None:
        ranks = np.argsort(np.argsort(-counts * kept, kind="stable"))
        drop(ranks >= max_words, f"as not among the {max_words:,} commonest")

    was_empty = (corpus.document_lengths == 0).sum()
    if not kept.all():
        corpus = corpus.with_vocabulary([corpus.vocabulary[word] for word in np.flatnonzero(kept)])
    if was_empty:
        notes.append(f"Kept, though empty: {plural(was_empty, 'document')} with no words.")
    if emptied := (corpus.document_lengths == 0).sum() - was_empty:
        notes.append(f"Kept, though empty: {plural(emptied, 'document')} emptied by these cuts.")
    return corpus, notes


def lacks_spaces(vocabulary: Collection[str]) -> bool:
    """Whether many of the words are whole phrases of a script that is written without spaces."""
    phrases = sum(1 for word in vocabulary if not word.isascii() and _UNSPACED.search(word))
    return phrases > 0.05 * len(vocabulary)
