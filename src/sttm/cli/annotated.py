"""The user's rows as the commands write them, and their copy in a fit's folder."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import sttm

from ..reading.cells import whole_characters
from ..reading.extras import SourceRows
from ..reading.frames import cells_of, plain, with_index
from ..results.annotating import with_states
from ..system.writing import atomic, write_csv
from .folder import ANNOTATED, FIT, ROWS
from .printing import say

OUTDATED = "annotated-outdated.csv"


def with_predictions(rows: SourceRows, predicted: pd.DataFrame) -> pd.DataFrame:
    """The rows with every column of `Fit.predict`, but for those that only repeat their own."""
    rows = _as_text(rows)
    echoes = {"sequence", "time", "channel"}.intersection(rows.frame.columns)
    more = predicted.columns.drop(["state", "probability", *echoes], errors="ignore")
    return with_states(rows, predicted, more)


def _as_text(rows: SourceRows) -> SourceRows:
    """Every value in full, where `write_csv` would round numbers. Lists and objects become JSON."""
    frame = with_index(rows.frame)
    columns = {place: _spelt(column) for place, (_, column) in enumerate(frame.items())}
    return SourceRows(pd.DataFrame(columns).set_axis(list(map(str, frame)), axis=1), rows.lines)


def _spelt(column: pd.Series) -> pd.Categorical:
    cells = cells_of(column)
    # The messages of a record share its values, which may be long.
    texts = {key: _text(cell) for key, cell in {id(cell): cell for cell in cells}.items()}
    codes, distinct = pd.factorize(np.array([texts[id(cell)] for cell in cells], object))
    return pd.Categorical.from_codes(codes, pd.Index(distinct, dtype="str"))


def _text(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell or None
    if isinstance(cell := plain(cell), list | dict):
        return whole_characters(json.dumps(cell, ensure_ascii=False, default=str))
    return str(cell)


@contextmanager
def keeping(rows: Any, corpus: sttm.Corpus, folder: Path) -> Iterator[None]:
    """Save the rows before a fit begins, since the source may be gone when it is resumed."""
    frame, lines = _as_text(rows)
    stored = frame.set_axis(list(map(str, range(frame.shape[1]))), axis=1)
    stored["is_document"] = np.bincount(lines, minlength=len(frame)) > 0
    stored.attrs = {"columns": list(frame.columns), "corpus": _checksum(corpus)}
    with atomic(folder / ROWS, overwrite=False) as draft:
        stored.to_parquet(draft, index=False)
    del rows, frame, stored
    try:
        yield
    finally:
        if not (folder / FIT).exists():
            (folder / ROWS).unlink()


def refresh(fit: sttm.Fit, folder: Path) -> None:
    """Write the folder's rows with the fit's present states, or else set an older file aside."""
    try:
        stored = pd.read_parquet(folder / ROWS)
    except OSError, ValueError:
        stored = pd.DataFrame()
    file = folder / ANNOTATED
    if stored.attrs.get("corpus") == _checksum(fit.corpus):
        lines = np.flatnonzero(stored.pop("is_document"))
        rows = SourceRows(stored.set_axis(stored.attrs["columns"], axis=1), lines)
        write_csv(with_states(rows, fit.states()), file, overwrite=True)
    elif file.is_file() and (stored.attrs or "source" in fit.corpus.settings):  # It may be ours.
        file.replace(folder / OUTDATED)
        say(f"{folder} lacks this fit's {ROWS}, so {ANNOTATED} is set aside as {OUTDATED}.")


def _checksum(corpus: sttm.Corpus) -> int:
    arrays = corpus.words, corpus.document_offsets, corpus.source_rows.positions
    return zlib.crc32(np.concatenate(arrays, dtype=np.int64))
