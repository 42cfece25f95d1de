"""From a corpus's documents, which may be time steps, back to the rows of the user's table."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sttm.model.corpus import Corpus

from .chains import Floats


def document_ids(corpus: Corpus) -> dict[str, NDArray[Any]]:
    return {"sequence": corpus.sequence_ids[corpus.document_sequences], "time": corpus.times}


def sequence_index(corpus: Corpus) -> pd.Index:
    return pd.Index(corpus.sequence_ids, name="sequence")


def likeliest_states(corpus: Corpus, probabilities: Floats) -> pd.DataFrame:
    likeliest = {"state": probabilities.argmax(axis=1), "probability": probabilities.max(axis=1)}
    return pd.DataFrame(document_ids(corpus) | likeliest)


def by_row(corpus: Corpus, table: pd.DataFrame) -> pd.DataFrame:
    """A line for each row of the source, from a line for each document or step."""
    rows = corpus.source_rows
    if corpus.has_steps:
        table = table.iloc[rows.documents].reset_index(drop=True)
        table = table.assign(time=rows.times, step=corpus.document_places[rows.documents])
    if rows.channels is not None:
        table = table.assign(channel=np.array(corpus.channel_names, object)[rows.channels])
    return table.assign(row=row_numbers(corpus))


def row_numbers(corpus: Corpus) -> Any:
    """(R,) each row's position among the source's documents, which formats 1 to 3 did not save."""
    positions = corpus.source_rows.positions
    is_lost = corpus.rows is None and corpus.texts is not None
    return pd.array([None] * len(positions), "Int64") if is_lost else positions


def first_rows(corpus: Corpus) -> Any:
    """(D,) that of each document, or of each step's first. An empty step has none."""
    if not corpus.has_steps:
        return row_numbers(corpus)
    firsts = pd.Series(row_numbers(corpus), dtype="Int64").groupby(corpus.source_rows.documents)
    return firsts.first().reindex(range(corpus.num_documents)).array
