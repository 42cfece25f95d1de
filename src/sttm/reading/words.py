"""From text to word ids, and the cuts that shrink a vocabulary."""

import html
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cache
from itertools import count
from typing import Any

import numpy as np
import regex
from icu4py.breakers import WordBreaker
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.errors import plural
from sttm.model.members import Rows

from .cells import cell_text
from .columns import Table

Tokenizer = Callable[[str], Iterable[str]]
NOT_TEXT = (list, tuple, np.ndarray, dict, bytes)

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
_NO_SPACES = r"\p{Han}\p{Hiragana}\p{Katakana}ーｰﾞﾟ\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED = regex.compile(f"[{_NO_SPACES}]+")
_ENTITY = regex.compile(r"&(?:amp;)*(#?\w{1,30};)")
_MARKUP = regex.compile(
    r"""\x1b\[[\d;]*m      # a terminal's colours
    | </? (?:a|b|i|u|p|br|hr|em|ul|ol|li|tr|td|h\d|div|img|pre|code|font|span|strong|table)
      (?:\s[\w-]+=[^<>]{0,2000})? \s?/?>""",
    regex.VERBOSE | regex.IGNORECASE,
)
_PATH = rf"""[^\s<>"“”，。、；：（）{_NO_SPACES}]*(?<![.,;:!?')\]])"""
_ADDRESS = regex.compile(
    rf"""(?<![a-z0-9]) (?:
        (?P<email> (?:mailto:)? [a-z0-9][a-z0-9._%+'-]{{0,63}} @ [a-z0-9-]+ (?:\.[a-z0-9-]+)+ )
        | (?: (?:https?|ftp):// | www\.(?=\w) ) {_PATH}
        | (?:[a-z0-9-]{{1,63}}\.){{1,4}}
          (?: (?:com?|org|gov|ac)\.[a-z]{{2}} | com|org|net|edu|gov|io|ly )
          (?![a-z0-9]) (?:/{_PATH})?
    )""",
    regex.VERBOSE | regex.IGNORECASE,
)
LINK, EMAIL = "<link>", "<email>"
# UTF-8 that was read as Latin-1 or cp1252: a first byte, and one that follows it.
_GARBLED = regex.compile("[\xc2-\xf4][\x80-\xbf\u0152-\u02dc\u2013-\u2122]")


def tokenize(text: str, lowercase: bool = True) -> list[str]:
    """Split text into words, numbers, emoji, `?`, `!`, `<link>` and `<email>`, in any script.

    Examples:
        >>> tokenize("Don’t pay $2.50, OK?")
        ["don't", 'pay', '2.50', 'ok', '?']
    """
    return _split(_readable(text), lowercase)


def _readable(text: str) -> str:
    """Text as its writer saw it, without what a wrong decoding, HTML or a terminal added."""
    if not text.isascii() and _GARBLED.search(text):
        from ftfy import fix_encoding

        text = fix_encoding(text)
    if "<" in text or "\x1b" in text:
        text = _MARKUP.sub(" ", text)
    return _ENTITY.sub(lambda name: html.unescape(f"&{name[1]}"), text) if "&" in text else text


def _split(text: str, lowercase: bool) -> list[str]:
    text, tokens, start = normalize(text, lowercase), [], 0
    for address in _ADDRESS.finditer(text) if "." in text[:-1] or "://" in text else ():
        tokens += [*_words(text[start : address.start()]), EMAIL if address["email"] else LINK]
        start = address.end()
    return tokens + _words(text[start:])


def _words(text: str) -> list[str]:
    if not text.isascii():
        text = _UNSPACED.sub(lambda run: f" {' '.join(WordBreaker(run[0], ''))} ", text)
    return _TOKEN.findall(text)


def normalize(text: str, lowercase: bool) -> str:
    """Give one spelling to what a reader would take for one word."""
    if text.isascii():
        return text.lower() if lowercase else text
    text = text.translate(_ALIKE)
    return unicodedata.normalize("NFC", text.replace("İ", "i").lower() if lowercase else text)


def encode(
    table: Table,
    order: NDArray[Any],
    sequences: NDArray[Any],
    tokenizer: Tokenizer | None,
    lowercase: bool,
    rules: int,
) -> Corpus:
    """The words and the text of the table's documents, taken in this order.

    A saved fit may have `rules` 1, which know no links, markup or words without spaces.
    """
    ids: dict[str, int] = defaultdict(count().__next__)

    def pack(tokens: Iterable[str]) -> bytes:
        return array("i", map(ids.__getitem__, tokens)).tobytes()

    # No token spans a space, so each distinct run between spaces is split only once.
    @cache
    def pack_run(run: str) -> bytes:
        return pack(
            _split(run, lowercase) if rules > 1 else _TOKEN.findall(normalize(run, lowercase))
        )

    cells, packed, ends, texts = table.cells["text"], bytearray(), array("q", [0]), []
    garbled = []
    for position in order.tolist():
        cell = cells[position]
        if type(cell) is not str and isinstance(cell, NOT_TEXT):
            packed += pack(tokens := _checked(cell, table, position, "the cell holds"))
            text = " ".join(tokens)
        elif tokenizer is None:
            readable = text = cell.strip() if type(cell) is str else cell_text(cell)
            if rules > 1 and (not text.isascii() or "&" in text or "<" in text or "\x1b" in text):
                readable = _readable(str(cell))
                if _GARBLED.search(text) and not _GARBLED.search(readable):
                    garbled.append(position)
            packed += b"".join(map(pack_run, readable.split()))
        else:
            returned = tokenizer(text := cell_text(cell))
            packed += pack(_checked(returned, table, position, "the tokenizer returned"))
        ends.append(len(packed))
        texts.append(text)
    if garbled:
        table.notes.append(
            f"Mended the words of garbled text in {plural(len(garbled), 'document')}, first in "
            f"{table.where(min(garbled))}: UTF-8 had been read in another encoding, "
            "making é into Ã©."
        )

    vocabulary = sorted(ids)
    rank = np.argsort([ids[word] for word in vocabulary]).astype(np.int32)
    words = np.frombuffer(packed, np.int32)
    starts = np.append(0, np.cumsum(np.bincount(sequences)))
    corpus = Corpus.from_arrays(rank[words], np.array(ends) // words.itemsize, starts, vocabulary)
    return replace(corpus, texts=np.array(texts, object), rows=Rows(np.arange(len(order)), order))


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
) -> tuple[NDArray[np.bool_], list[str]]:
    """The (V,) words that the cuts leave, and what went. No document is dropped."""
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
        corpus = corpus.keep_words(kept)
    if was_empty:
        notes.append(f"Kept, though empty: {plural(was_empty, 'document')} with no words.")
    if emptied := (corpus.document_lengths == 0).sum() - was_empty:
        notes.append(f"Kept, though empty: {plural(emptied, 'document')} emptied by these cuts.")
    return kept, notes


def unmatchable(
    stop_words: Iterable[str], vocabulary: Collection[str], lowercase: bool
) -> list[str]:
    """A note on the stop words that the built-in tokenizer would never give as one token."""
    known = {*vocabulary, LINK, EMAIL}
    odd = [
        word
        for word in stop_words
        if known.isdisjoint((word, normal := normalize(word, lowercase)))
        and tokenize(word, lowercase) != [normal]
    ]
    listed = ", ".join(f"{word!r:.40}" for word in odd[:10]) + ", ..." * (len(odd) > 10)
    return [f"{plural(len(odd), 'stop word')} can match no token: {listed}."] if odd else []
