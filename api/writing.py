"""Files that appear whole or not at all, and tables that a spreadsheet will not run."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from sttm.model.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]

_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)\s*[=+\-@]")


@contextmanager
def atomic(path: PathLike, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block ends well."""
    target = Path(path)
    with _draft(target, overwrite) as draft:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        _require_free(target, overwrite)
        draft.replace(target)


def require_writable(path: PathLike, overwrite: bool) -> None:
    """Refuse now what `atomic` would refuse after the work is done."""
    with _draft(Path(path), overwrite):
        pass


@contextmanager
def _draft(target: Path, overwrite: bool) -> Iterator[Path]:
    try:
        _require_free(target, overwrite)
        draft = target.with_name(f".{target.name[:40]}.{uuid4().hex[:8]}.part")
        draft.touch()
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error


def _require_free(target: Path, overwrite: bool) -> None:
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a plain file. Give the name of a file to write.")
    if target.exists() and not overwrite:
        raise InputError(f"{target} already exists. Choose another name, or ask to overwrite it.")


def write_text(text: str, path: PathLike, overwrite: bool) -> None:
    with atomic(path, overwrite) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_csv(table: "pd.DataFrame", path: PathLike, *, overwrite: bool = False) -> None:
    """Save a table of results. Text such as `=1+1` gains a leading `'`, so that it stays text."""
    write_text(csv_text(table), path, overwrite)


def csv_text(table: "pd.DataFrame") -> str:
    """The table as CSV, with its index if that has a name."""
    flat = table.reset_index(drop=not any(table.index.names))
    for name, column in flat.items():
        if column.dtype.kind == "O" and any(_as_text(cell) != cell for cell in column.unique()):
            flat[name] = column.map(_as_text)
        elif column.dtype.kind == "f" and name not in ("sequence", "time"):
            flat[name] = column.round(9)
    return flat.to_csv(index=False, lineterminator="\r\n")


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
