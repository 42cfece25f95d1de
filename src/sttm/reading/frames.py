"""Tables whose columns have types: DataFrames and Parquet files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sttm.model.errors import InputError

from .cells import whole_characters
from .columns import HEADER_SEARCH_ROWS, Columns, Table, collect
from .extras import FewValued, SourceRows
from .nesting import flattened, messages_field
from .records import read_records
from .sizes import Allowance, require_room

_HEAVY = re.compile(r"\w*binary|\w*list<\w+: (?:\w*float|double)>.*")


def plain(cell: Any) -> Any:
    """Arrays and tuples as the lists that JSON would give, and its null for no value."""
    if cell is pd.NA or cell is pd.NaT or isinstance(cell, float) and np.isnan(cell):
        return None
    if isinstance(cell, np.ndarray | tuple | pd.Series):
        cell = list(cell) if isinstance(cell, tuple) else cell.tolist()
    if isinstance(cell, dict):
        return {key: x if type(x) is str else plain(x) for key, x in cell.items()}
    return [x if type(x) is str else plain(x) for x in cell] if isinstance(cell, list) else cell


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A named index counts as a column."""
    named = [name for name in frame.index.names if name and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def read_frame(given: pd.DataFrame, columns: Columns, source: str = "The DataFrame") -> Table:
    """Read a DataFrame, counting rows from 0 as `iloc` does."""
    frame = with_index(given)
    if _is_nested(frame, source, columns):
        table = read_records(enumerate(records_of(frame)), source, columns, first=0)
        if table.whole:
            rows = table.whole.frame
            index = given.index[rows.iloc[:, 0].to_numpy()]
            in_index = frame.columns.difference(given.columns, sort=False)
            rows = rows.drop(columns=in_index, errors="ignore").set_axis(index)
            table.whole = table.whole._replace(frame=rows)
        return table
    header, top = list(frame.columns), frame.head(HEADER_SEARCH_ROWS).to_numpy(object).tolist()
    wanted = frame.iloc[:, sorted(set(columns.locate(source, header, top).values()))]
    cells = [_cells_at(wanted, slice(columns.most_rows), n) for n in range(wanted.shape[1])]
    numbered = enumerate(zip(*cells, strict=True))
    table = collect(source, columns._replace(keeps_rows=False), list(wanted.columns), numbered)
    few, lines = FewValued(), np.asarray(table.rows)
    # The first rows rule out most columns, which then need not be converted.
    for part in np.split(lines, [1024]):
        few.add(len(part), len(header), partial(_cells_at, frame, part))
    table.few_valued = few.columns(header, table.names)
    return replace(table, header=header, whole=SourceRows(given, lines))


def cells_of(column: pd.Series) -> list[Any]:
    return column.astype(object).where(column.notna(), None).tolist()


def _cells_at(frame: pd.DataFrame, rows: Any, place: int) -> list[Any]:
    cells = cells_of(column := frame.iloc[rows, place])
    # Arrow's strings are always whole.
    is_whole = column.dtype.kind != "O" or isinstance(column.array, pd.arrays.ArrowStringArray)
    return cells if is_whole else list(map(whole_characters, cells))


def records_of(frame: pd.DataFrame) -> Iterator[dict[Any, Any]]:
    for start in range(0, len(frame), 4096):
        cells = [cells_of(column) for _, column in frame.iloc[start : start + 4096].items()]
        for row in zip(*cells, strict=True):
            yield plain(dict(zip(frame.columns, row, strict=True)))


def _is_nested(frame: pd.DataFrame, source: str, columns: Columns) -> bool:
    top = [flattened(x, columns.keys) for x in records_of(frame.head(HEADER_SEARCH_ROWS))]
    return messages_field(top, source, columns) is not None


def read_parquet(path: Path, columns: Columns, allowance: Allowance) -> Table:
    import pyarrow as pa
    import pyarrow.dataset
    import pyarrow.parquet

    def batches(names: list[str]) -> Iterator[Any]:
        size = 0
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
                    for name in keys.keys() & names:
                        batch = batch.append_column(name, pa.repeat(keys[name], len(batch)))
                    yield batch

    def frame_of(found: list[Any]) -> pd.DataFrame:
        read = pa.Table.from_batches(found) if found else data.schema.empty_table()
        for place, kind in enumerate(read.schema):
            if kind.type == pa.time64("ns"):  # Python's times end at the microsecond.
                read = read.set_column(place, kind.name, read[place].cast(pa.string()))
        return read.to_pandas(integer_object_nulls=True, use_threads=False)

    source = str(path)
    try:
        data = pyarrow.dataset.dataset(path, partitioning="hive")
        require_room(source, data.count_rows())
        names = data.schema.names
        # pandas keeps an evenly spaced index in the metadata alone.
        index = (data.schema.pandas_metadata or {}).get("index_columns", [])
        header = names + [part["name"] for part in index if isinstance(part, dict)]
        if not columns.keeps_rows:
            # Pictures and embeddings are large, and can have no role.
            light = [x.name for x in data.schema if not _HEAVY.fullmatch(str(x.type))]
            top = frame_of(list(islice(batches(light), 1)))
            if not _is_nested(top, source, columns):
                cells = top.reindex(columns=header).head(HEADER_SEARCH_ROWS).to_numpy(object)
                wanted = {
                    header[n] for n in columns.locate(source, header, cells.tolist()).values()
                }
                few = FewValued()
                few.add(len(top), top.shape[1], partial(_cells_at, top, slice(None)))
                wanted |= {*top.columns[few.hopeful()], *top.index.names}
                names = [name for name in names if name in wanted]
        frame = frame_of(list(batches(names)))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise InputError(
            f"{path} is not a whole Parquet file, or cannot be read ({error}). Export it again."
        ) from error
    return replace(read_frame(frame, columns, source), header=header)
