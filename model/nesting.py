"""Lists of sequences of documents of tokens, made flat."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .errors import InputError


def as_list(values: Any, place: str) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(
            f"{place} is {values!r:.60}, where a list belongs. "
            "A corpus is a list of sequences, each a list of documents, each a list of tokens."
        )
    return list(values)


def flatten(sequences: Any) -> tuple[list[Any], list[int], list[int]]:
    tokens: list[Any] = []
    document_offsets, sequence_offsets = [0], [0]
    for m, sequence in enumerate(as_list(sequences, "The corpus")):
        for t, document in enumerate(as_list(sequence, f"Sequence {m}")):
            tokens += as_list(document, f"Sequence {m}, document {t}")
            document_offsets.append(len(tokens))
        sequence_offsets.append(len(document_offsets) - 1)
    return tokens, document_offsets, sequence_offsets


def place_of(token: int, document_offsets: list[int], sequence_offsets: list[int]) -> str:
    document = np.searchsorted(document_offsets, token, side="right") - 1
    sequence = np.searchsorted(sequence_offsets, document, side="right") - 1
    return (
        f"Sequence {sequence}, document {document - sequence_offsets[sequence]}, "
        f"token {token - document_offsets[document]}"
    )
