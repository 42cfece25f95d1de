"""A reader for each format. All of them hand numbered rows to `collect`."""

import bz2
import csv
import gzip
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd

from sttm.model.errors import InputError
from sttm.reading.columns import HEADER_SEARCH_ROWS, Columns, Table, cell_text, collect

MAX_FILE_BYTES = 4 * 10**9
MAX_CELL_CHARACTERS = 10**7

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATORS = ",;\t|"
_WORKBOOKS, _PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
_UNSUPPORTED = {".xls", ".xlsb", ".ods", ".numbers", ".zip", ".pdf", ".docx"}


def read_file(path: Path, columns: Columns, encoding: str | None, sheet: str | None) -> Table:
    """Read the wanted columns of a file, whose name tells its format."""
    opener = _OPENERS.get(path.suffix.lower())
    suffix = (path.with_suffix("") if opener else path).suffix.lower()
    source = str(path)
    if suffix in _UNSUPPORTED:
        raise InputError(f"{source} is a {suffix} file. Save the table as .xlsx or .csv.")
    if opener and suffix in _WORKBOOKS + _PARQUET:
        raise InputError(f"{source} is a compressed {suffix} file. Unpack it first.")
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(
                f"{source} is {size / 1e9:.1f} GB, past the limit of {MAX_FILE_BYTES / 1e9:g} GB. "
                "Keep only the columns and sequences that you need."
            )
        if suffix in _WORKBOOKS:
            return _read_workbook(path, columns, sheet)
        if suffix in _PARQUET:
            return _read_parquet(path, columns)
        with (opener or open)(path, "rt", encoding=encoding or "utf-8-sig", newline="") as file:
            if suffix in (".jsonl", ".ndjson", ".json"):
                return _read_json(file, source, columns)
            return _read_delimited(file, source, columns)
    except UnicodeError as error:
        raise InputError(
            f"{source} is not {encoding or 'UTF-8'} text ({error}). Save it as UTF-8, or name its "
            "encoding: --encoding cp1252 for Western Windows, utf-16 for Excel's Unicode Text."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}.") from error
    except (EOFError, zlib.error, lzma.LZMAError, BadZipFile, ParseError) as error:
        raise InputError(
            f"{source} is damaged, or is not what its name says ({error}). Export it again."
        ) from error


def read_frame(frame: pd.DataFrame, columns: Columns, source: str = "The DataFrame") -> Table:
    """Read the wanted columns of a DataFrame, counting rows from 0 as `iloc` does."""
    if named := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(named)
    header = list(frame.columns)
    if not columns.are_in(header):
        raise columns.missing(source, [header, *frame.head(HEADER_SEARCH_ROWS).to_numpy()])
    wanted = frame.iloc[:, sorted(set(columns.locate(source, header).values()))]
    cells = [column.astype(object).where(column.notna(), None) for _, column in wanted.items()]
    return collect(source, columns, list(wanted.columns), enumerate(zip(*cells, strict=True)))


def _read_parquet(path: Path, columns: Columns) -> Table:
    import pyarrow.parquet

    try:
        frame = pyarrow.parquet.read_table(path).to_pandas(integer_object_nulls=True)
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a whole Parquet file. Export it again.") from error
    return read_frame(frame, columns, str(path))


def _read_delimited(file: IO[str], source: str, columns: Columns) -> Table:
    top = list(islice(file, HEADER_SEARCH_ROWS))
    usual_limit = csv.field_size_limit(MAX_CELL_CHARACTERS)
    try:
        # The header is the first line that names the columns, and it shows the separator.
        start, separator = _find_header(top, source, columns)
        try:
            return _parse(chain(top[start:], file), start, separator, True, source, columns)
        except _QuotingError:
            if separator != "\t":
                raise
        # Spreadsheets quote the cells of a TSV file. Most other programs do not.
        file.seek(0)
        return _parse(islice(file, start, None), start, separator, False, source, columns)
    finally:
        csv.field_size_limit(usual_limit)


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

    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    number, first = next(lines, (1, "[]"))
    objects: Iterator[tuple[int, Any]]
    if first.lstrip().startswith("["):
        objects = enumerate(decode(first + file.read(), number), 1)
    else:
        objects = ((n, decode(line.rstrip(), n)) for n, line in chain([(number, first)], lines))

    def checked() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, record in objects:
            if not isinstance(record, dict):
                raise InputError(f"{source}, row {number}: {record!r:.40} is not a JSON object.")
            yield number, record

    records = checked()
    top = list(islice(records, HEADER_SEARCH_ROWS))
    keys = list(dict.fromkeys(key for _, record in top for key in record))
    if not columns.are_in(keys):
        raise columns.missing(source, [keys, *([row.get(key) for key in keys] for _, row in top)])
    positions = columns.locate(source, keys)
    header, text = [keys[place] for place in sorted({*positions.values()})], keys[positions["text"]]

    def rows() -> Iterator[tuple[int, list[Any]]]:
        for number, record in chain(top, records):
            if record and text not in record:
                raise InputError(
                    f"{source}, row {number}: there is no key {text!r}. "
                    "For a document with no text, give it the value null."
                )
            yield number, [_whole_characters(record.get(key)) for key in header]

    return collect(source, columns, header, rows())


def _whole_characters(value: Any) -> Any:
    """JSON can hold half an emoji, which no output could encode."""
    if isinstance(value, list):
        return [_whole_characters(token) for token in value]
    if isinstance(value, str) and not value.isascii():
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return value


def _read_workbook(path: Path, columns: Columns, sheet: str | None) -> Table:
    with closing(_open_workbook(path, formulas=False)) as workbook:
        names = [worksheet.title for worksheet in workbook.worksheets]
        if sheet is not None and sheet not in names:
            raise InputError(f"{path} has no sheet {sheet!r}. Its sheets are {names}.")
        tops = {
            name: list(islice(_sheet_rows(workbook[name]), HEADER_SEARCH_ROWS))
            for name in (names if sheet is None else [sheet])
        }
        fitting = [name for name, top in tops.items() if any(map(columns.are_in, top))]
        if not fitting:
            raise columns.missing(str(path), max(tops.values(), key=len))
        if len(fitting) > 1:
            raise InputError(f"{path} has a corpus on each of {fitting}. Choose one with --sheet.")
        top = tops[fitting[0]]
        start = next(place for place, row in enumerate(top) if columns.are_in(row))
        header, width = top[start], len(top[start])
        rows = islice(enumerate(_sheet_rows(workbook[fitting[0]]), 1), start + 1, None)
        padded = ((number, (row + [None] * width)[:width]) for number, row in rows)
        table = collect(str(path), columns, header, padded)

    # A program that writes the text "=1+1" to a workbook often makes it a formula with no value.
    texts = table.cells["text"]
    if blank := {table.rows[place]: place for place, text in enumerate(texts) if text is None}:
        column = columns.locate(str(path), header)["text"]
        with closing(_open_workbook(path, formulas=True)) as workbook:
            for number, row in enumerate(islice(_sheet_rows(workbook[fitting[0]]), max(blank)), 1):
                if number in blank and column < len(row):
                    texts[blank[number]] = row[column]
    return table


def _open_workbook(path: Path, formulas: bool) -> Any:
    import openpyxl

    try:
        return openpyxl.load_workbook(path, read_only=True, data_only=not formulas)
    except KeyError as error:
        raise BadZipFile("it holds no workbook") from error


def _sheet_rows(worksheet: Any) -> Iterator[list[Any]]:
    worksheet.reset_dimensions()  # Some writers state a size that would cut rows off.
    for row in worksheet.iter_rows():
        yield [_as_shown(cell) for cell in row]


def _as_shown(cell: Any) -> Any:
    """The number 7 under the format 000 is the id 007."""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return cell_text(cell.value).zfill(len(cell.number_format))
    return cell.value
