"""A reader for each format. All of them hand numbered rows to `collect`."""

import bz2
import gzip
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice, repeat, starmap
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from sttm.model.errors import InputError

from .cells import whole_characters
from .columns import HEADER_SEARCH_ROWS, Columns, Table, collect
from .extras import FewValued
from .sizes import Allowance, require_room

MAX_CELL_CHARACTERS = 10**7

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATORS = ",;\t|"
_KINDS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "a workbook"),
    **dict.fromkeys((".parquet", ".pq"), "a Parquet file"),
}
_UNSUPPORTED = {".numbers", ".zip", ".pdf", ".docx"}

# The limit on a cell belongs to the module, so a copy of our own leaves the process's alone.
_spec: Any = find_spec("_csv")
csv: Any = module_from_spec(_spec)
_spec.loader.exec_module(csv)
csv.field_size_limit(MAX_CELL_CHARACTERS)


class EncodingError(InputError):
    pass


def kind_of(path: Path) -> str:
    return _KINDS.get(path.suffix.lower(), "a text file")


def read_file(path: Path, columns: Columns, encoding: str | None, sheet: str | None) -> Table:
    """Read the wanted columns of a file, whose name tells its format."""
    opener = _OPENERS.get(path.suffix.lower())
    suffix = (path.with_suffix("") if opener else path).suffix.lower()
    source = str(path)
    if suffix in _UNSUPPORTED:
        raise InputError(f"{source} is a {suffix} file. Save the table as .xlsx or .csv.")
    if opener and suffix in _KINDS:
        raise InputError(f"{source} is a compressed {suffix} file. Unpack it first.")
    try:
        "a".encode(encoding or "utf-8")
    except LookupError as error:
        raise InputError(f"There is no encoding {encoding!r}. Try cp1252 or utf-16.") from error
    try:
        allowance = Allowance(path)
        if kind_of(path) == "a workbook":
            from .workbooks import read_workbook

            return read_workbook(path, columns, sheet, allowance)
        if kind_of(path) == "a Parquet file":
            return _read_parquet(path, columns, allowance)
        data = _unpack(opener(path), allowance) if opener else path.open("rb")
        with io.TextIOWrapper(data, encoding or "utf-8", newline="") as file:
            if suffix in (".jsonl", ".ndjson", ".json"):
                return _read_json(file, source, columns)
            return _read_delimited(file, source, columns)
    except UnicodeError as error:
        raise EncodingError(
            f"{source} is not {encoding or 'UTF-8'} text ({error}). Save it as UTF-8, or name its "
            "encoding: --encoding cp1252 for Western Windows, utf-16 for Excel's Unicode Text."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}.") from error
    except (EOFError, zlib.error, lzma.LZMAError, BadZipFile, ParseError) as error:
        raise InputError(
            f"{source} is damaged, or is not what its name says ({error}). Export it again."
        ) from error


def _unpack(packed: IO[bytes], allowance: Allowance) -> IO[bytes]:
    """Unpacking is far quicker than parsing, so a file that is too large is found out first."""
    data = io.BytesIO()
    with packed:
        while data.write(packed.read(2**20)):
            allowance.require(data.tell())
    data.seek(0)
    return data


def _lines(file: IO[str]) -> Iterator[str]:
    """Each of several joined files brings its own byte-order mark."""
    return map(str.removeprefix, file, repeat("\ufeff"))


def read_frame(frame: pd.DataFrame, columns: Columns, source: str = "The DataFrame") -> Table:
    """Read the wanted columns of a DataFrame, counting rows from 0 as `iloc` does."""
    if named := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(named)
    header, top = list(frame.columns), frame.head(HEADER_SEARCH_ROWS).to_numpy(object).tolist()
    wanted = frame.iloc[:, sorted(set(columns.locate(source, header, top).values()))]
    cells = [_cells(column) for _, column in wanted.items()]
    table = collect(source, columns, list(wanted.columns), enumerate(zip(*cells, strict=True)))
    few = FewValued()
    # The first rows rule out most columns, which then need not be converted.
    for rows in np.split(np.asarray(table.rows), [1024]):
        few.add(len(rows), len(header), lambda n, rows=rows: _cells(frame.iloc[rows, n]))  # type: ignore[misc]
    return replace(table, header=header, few_valued=few.columns(header, table.names))


def _cells(column: pd.Series) -> list[Any]:
    return column.astype(object).where(column.notna(), None).tolist()


def _read_parquet(path: Path, columns: Columns, allowance: Allowance) -> Table:
    import pyarrow.dataset
    import pyarrow.parquet
    from pyarrow import ArrowInvalid, ArrowNotImplementedError, ArrowTypeError

    source, batches, size = str(path), [], 0
    try:
        data = pyarrow.dataset.dataset(path, partitioning="hive")
        # pandas keeps an evenly spaced index in the metadata alone.
        index = (data.schema.pandas_metadata or {}).get("index_columns", [])
        header = data.schema.names + [part["name"] for part in index if isinstance(part, dict)]
        # The least value of each column shows what it holds, and costs nothing to read.
        least = {}
        with suppress(LookupError, StopIteration, ValueError):
            least = next(data.get_fragments()).row_groups[0].statistics
        top = [[least.get(name, {}).get("min") for name in header]]
        wanted = {header[place] for place in columns.locate(source, header, top).values()}
        names = [name for name in data.schema.names if name in wanted]
        require_room(source, data.count_rows())
        for fragment in data.get_fragments():
            keys = pyarrow.dataset.get_partition_keys(fragment.partition_expression)
            groups = [group.metadata for group in fragment.row_groups]
            parts = [group.column(n) for group in groups for n in range(group.num_columns)]
            used = [part for part in parts if part.path_in_schema.partition(".list")[0] in names]
            allowance.require(sum(part.total_uncompressed_size for part in used))
            # That size counts a repeated text once. A dataset's own batches read far ahead.
            with pyarrow.parquet.ParquetFile(fragment.path) as file:
                for batch in file.iter_batches(256, columns=names, use_threads=False):
                    allowance.require(size := size + batch.nbytes)
                    for name in keys.keys() & wanted:
                        batch = batch.append_column(name, pyarrow.repeat(keys[name], len(batch)))
                    batches.append(batch)
        read = pyarrow.Table.from_batches(batches) if batches else data.schema.empty_table()
        frame = read.to_pandas(integer_object_nulls=True, use_threads=False)
    except (ArrowInvalid, ArrowNotImplementedError, ArrowTypeError) as error:
        raise InputError(
            f"{path} is not a whole Parquet file, or cannot be read ({error}). Export it again."
        ) from error
    return replace(read_frame(frame, columns, source), header=header)


def _read_delimited(file: IO[str], source: str, columns: Columns) -> Table:
    top = list(islice(lines := _lines(file), HEADER_SEARCH_ROWS))
    # The header is the first line that names the columns, and it shows the separator.
    start, separator = _find_header(top, source, columns)
    try:
        return _parse(chain(top[start:], lines), start, separator, True, source, columns)
    except _QuotingError:
        if separator != "\t":
            raise
    # Spreadsheets quote the cells of a TSV file. Most other programs do not.
    file.seek(0)
    return _parse(islice(_lines(file), start, None), start, separator, False, source, columns)


class _QuotingError(InputError):
    pass


def _find_header(lines: list[str], source: str, columns: Columns) -> tuple[int, str]:
    def split(line: str, separator: str) -> list[str]:
        return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))

    for start, line in enumerate(lines):
        for separator in _SEPARATORS:
            if columns.are_in(split(line, separator)):
                return start, separator
    if "\0" in "".join(lines[:1]):
        raise UnicodeError("it holds zero bytes")
    likeliest = max(_SEPARATORS, key=lambda separator: sum(separator in line for line in lines))
    raise columns.missing(source, [split(line, likeliest) for line in lines])


def _parse(
    lines: Iterator[str], start: int, separator: str, quoted: bool, source: str, columns: Columns
) -> Table:
    reader = csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )

    def records() -> Iterator[tuple[int, list[str]]]:
        number, tabs = start, quoted and separator == "\t"
        try:
            for row in reader:
                if tabs and any("\n" in cell and cell.count("\t") >= len(row) - 1 for cell in row):
                    raise csv.Error("a quoted cell swallows other rows")
                number += 1
                yield number, row
        except csv.Error as error:
            raise _QuotingError(
                f"{source}, row {number + 1}: {error}. Look for a quote that is not closed. "
                'Inside a quoted cell, a quote is written twice: "say ""hi""".'
            ) from error

    rows = records()
    return collect(source, columns, next(rows)[1], rows)


def _read_json(file: IO[str], source: str, columns: Columns) -> Table:
    def decode(text: str, number: int) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{source}, row {number + getattr(error, 'lineno', 1) - 1}: not JSON "
                f"({getattr(error, 'msg', error)}). Write each document as one object on one line."
            ) from error

    lines = ((number, line) for number, line in enumerate(_lines(file), 1) if line.strip())
    number, first = next(lines, (1, "[]"))
    objects: Iterator[tuple[int, Any]]
    if first.lstrip().startswith("["):
        objects = enumerate(decode(first + file.read(), number), 1)
    else:
        objects = ((n, decode(line.rstrip(), n)) for n, line in chain([(number, first)], lines))

    def checked(number: int, record: Any) -> tuple[int, dict[str, Any]]:
        if not isinstance(record, dict):
            raise InputError(f"{source}, row {number}: {record!r:.40} is not a JSON object.")
        return number, record

    records = starmap(checked, objects)
    top = list(islice(records, HEADER_SEARCH_ROWS))
    keys = list(dict.fromkeys(key for _, record in top for key in record))
    positions = columns.locate(source, keys, [[row.get(key) for key in keys] for _, row in top])
    header, text = [keys[place] for place in sorted({*positions.values()})], keys[positions["text"]]

    def rows() -> Iterator[tuple[int, list[Any]]]:
        for number, record in chain(top, records):
            if record and text not in record:
                raise InputError(
                    f"{source}, row {number}: there is no key {text!r}. "
                    "For a document with no text, give it the value null."
                )
            yield number, [whole_characters(record.get(key)) for key in header]

    return replace(collect(source, columns, header, rows()), header=keys)
