"""A file that gives a value for each key: a group for each sequence, or a name for each state."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from sttm.model.errors import InputError

from .advice import listed
from .cells import cell_text, name_key
from .columns import Columns, MissingColumn, Table
from .formats import read_file


def read_lookup(
    path: Path,
    keys: Sequence[str],
    value: str | None,
    advice: str,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.Series:
    """The column `value`, or else the only other one, as text, by the first of `keys` there is.

    `advice` ends the refusal of a file that lacks one of the two.
    """

    def read(key: str, other: str, most_rows: int | None = None) -> Table:
        columns = Columns(key, other, time=False, most_rows=most_rows)
        return read_file(path, columns, encoding, sheet)

    def refusal(problem: str) -> InputError:
        return InputError(f"{path} {problem}. Its columns: {listed(header) or 'none'}. {advice}")

    try:
        header = list(map(cell_text, read(keys[0], value or keys[0], most_rows=1).header))
    except MissingColumn as error:
        header = error.header
    present = {name_key(name) for name in header}
    if not (key := next((key for key in keys if name_key(key) in present), None)):
        raise refusal(f"has no column {keys[0]!r:.40}")
    others = [name for name in header if name and name_key(name) != name_key(key)]
    if value is None and len(others) != 1:
        raise refusal(f"has {len(others)} columns beside {key!r:.40}")
    if value is not None and name_key(value) not in map(name_key, others):
        raise refusal(f"has no column {value!r:.40} beside {key!r:.40}")
    table = read(key, value or others[0])
    table.refuse_error_cells("sequence")
    ids, values = (list(map(cell_text, table.cells[role])) for role in ("sequence", "text"))
    for position, (identity, given) in enumerate(zip(ids, values, strict=True)):
        if given and not identity:
            raise table.error("sequence", position, "the cell is empty. Fill it in.")
    table.refuse_error_cells("text")
    series = pd.Series(values, pd.Index(ids, name=key), name=table.names["text"])
    return series[series.index != ""]
