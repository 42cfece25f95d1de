"""The rows of a workbook's sheet, as its user sees them.

openpyxl streams, so a stray cell costs nothing, and it knows number formats and formulas.
calamine does none of that, but opens the workbooks that openpyxl cannot.
"""

import subprocess
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import openpyxl
import pandas as pd
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape
from python_calamine import CalamineError, CellError, load_workbook

from sttm.model.errors import InputError

from .advice import Unsettled
from .cells import whole_characters
from .columns import HEADER_SEARCH_ROWS, NO_DOCUMENT, Columns, Table, collect
from .extras import SourceRows
from .sizes import Allowance, out_of_memory

# The numbered rows of a sheet that are not blank, cut to a width.
Sheet = Callable[[int | None], Iterator[tuple[int, list[Any]]]]

# calamine takes 32 bytes for each cell up to the farthest, and itself refuses over 10^8 cells.
_MOST_LOADED = 32 * 10**8
_REHEARSAL = """
import sys, python_calamine
book = python_calamine.load_workbook(open(sys.argv[1], "rb"))
sheets = map(book.get_sheet_by_name, book.sheet_names)
print(sum(32 * sheet.height * sheet.width for sheet in sheets))
"""


def read_workbook(path: Path, columns: Columns, sheet: str | None, allowance: Allowance) -> Table:
    if is_zipfile(path):
        with ZipFile(path) as archive:
            allowance.require(sum(part.file_size for part in archive.infolist()))
    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            sheets = _streamed_sheets(file, formulas=False) or _loaded_sheets(file, allowance)
            table = _read(file, allowance, sheets, columns, sheet)
        except CalamineError as error:
            raise InputError(
                f"{path} is damaged, or is not what its name says, or has a stray cell far from "
                f"its table ({error}). Save the table in a new workbook."
            ) from error
    table.refuse_error_cells("text")
    # A text is stored once, however many cells hold it.
    allowance.require(sum(len(text) for text in table.cells["text"] if isinstance(text, str)))
    return table


def _read(
    file: IO[bytes], room: Allowance, sheets: dict[str, Sheet], columns: Columns, sheet: str | None
) -> Table:
    source = str(room.path)
    if sheet is not None and sheet not in sheets:
        raise InputError(f"{source} has no sheet {sheet!r}. Its sheets are {list(sheets)}.")
    tops = {
        name: [row for _, row in islice(rows(None), HEADER_SEARCH_ROWS)]
        for name, rows in sheets.items()
        if sheet in (None, name)
    }
    fitting = [name for name, top in tops.items() if any(map(columns.are_in, top))]
    if not fitting:
        raise columns.missing(source, max(tops.values(), key=len, default=[]))
    if len(fitting) > 1:
        problem = f"{source} has a corpus on each of {fitting}. Choose one"
        raise Unsettled(problem, ["sheet"], ({"sheet": name} for name in fitting[:3]))
    name = fitting[0]
    header = next(filter(columns.are_in, tops[name]))
    width = max(place for place, cell in enumerate(header, 1) if cell is not None)
    beyond: dict[int, dict[int, Any]] = defaultdict(dict)
    rows = sheets[name](None if columns.keeps_rows else width)
    next(row for _, row in rows if columns.are_in(row))
    rows = _padded(rows, width, columns.keeps_rows, beyond)
    table = collect(source, columns, header[:width], rows)
    table.sheet = name
    if table.whole and beyond:
        frame, lines = table.whole
        room.require(8 * len(frame) * len(beyond))
        numbers = frame.index + table.rows[0] - lines[0]
        cells = pd.DataFrame(beyond, numbers, sorted(beyond), object).set_axis(frame.index)
        cells = cells.rename(columns=get_column_letter).add_prefix("column ")
        table.whole = SourceRows(pd.concat([frame, cells], axis=1), lines)

    # A program that writes the text "=1+1" to a workbook often makes it a formula with no value.
    texts, column = table.cells["text"], columns.locate(source, header)["text"]
    blank = {table.rows[place]: place for place, text in enumerate(texts) if text is None}
    if blank and (written := _streamed_sheets(file, formulas=True)):
        for number, row in written[name](width):
            if number in blank and column < len(row):
                texts[blank[number]] = row[column]
        if table.whole:
            cells = table.whole.frame.iloc[:, column].to_numpy(object, copy=True)
            cells[table.whole.lines] = texts
            table.whole.frame.isetitem(column, cells)
    return table


def _padded(
    rows: Iterator[tuple[int, list[Any]]], width: int, with_gaps: bool, beyond: dict[int, Any]
) -> Iterator[Any]:
    """Cells to the right of the header go to `beyond`, by their column and row."""
    last = None
    for number, row in rows:
        for place, cell in enumerate(row[width:], width + 1):
            if cell is not None:
                beyond[place][number] = cell
        if row[:width].count(None) < min(len(row), width):
            if with_gaps and last:
                yield from repeat((NO_DOCUMENT, [None] * width), number - last - 1)
            yield (last := number), row[:width] + [None] * (width - len(row))


def _streamed_sheets(file: IO[bytes], formulas: bool) -> dict[str, Sheet]:
    def rows(sheet: Any, width: int | None) -> Iterator[tuple[int, list[Any]]]:
        sheet.reset_dimensions()  # Some writers state a size that would cut rows off.
        for number, row in enumerate(sheet.iter_rows(), 1):
            if row and any(cell.value is not None for cell in row[:width]):
                yield number, [_as_shown(cell) for cell in row[:width]]

    with suppress(BadZipFile, LookupError, OSError, TypeError, ValueError):
        book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas)
        return {sheet.title: partial(rows, sheet) for sheet in book.worksheets}
    return {}


def _as_shown(cell: Any) -> Any:
    """The number 7 under the format 000 is the id 007, and _x000D_ is a carriage return."""
    value = cell.value
    if type(value) is int and set(cell.number_format) == {"0"} and len(cell.number_format) > 1:
        return str(value).zfill(len(cell.number_format))
    return whole_characters(unescape(value)) if type(value) is str and "_x" in value else value


def _loaded_sheets(file: IO[bytes], allowance: Allowance) -> dict[str, Sheet]:
    def plain(cell: Any) -> Any:
        if isinstance(cell, float) and cell.is_integer():
            return int(cell)
        return cell.value if isinstance(cell, CellError) else cell

    def rows(name: str, width: int | None) -> Iterator[tuple[int, list[Any]]]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        for number, row in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
            if any(cell is not None for cell in row[:width]):
                yield number, [plain(cell) for cell in row[:width]]

    if allowance.free < 2 * _MOST_LOADED:
        # calamine aborts the process if memory runs out, so another process tries it first.
        trial = subprocess.run([sys.executable, "-Pc", _REHEARSAL, file.name], capture_output=True)
        if trial.returncode < 0 or 2 * int(trial.stdout or 0) > allowance.free:
            raise out_of_memory(f"{file.name}, which may have a stray cell far from its table,")
    file.seek(0)
    book = load_workbook(file)
    return {name: partial(rows, name) for name in book.sheet_names}
