import csv

import pandas as pd
import pytest

import sttm
from sttm.writing import atomic


def test_formulas_stay_text_while_ids_and_numbers_survive(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1"]
    plain = ["007", "-5", "NA", "a=b", 'say "hi",\rthen\ngo', "北京"]
    table = pd.DataFrame({"sequence": formulas + plain, "time": -1e-12}).set_index("sequence")
    sttm.write_csv(table, tmp_path / "table.csv")
    with open(tmp_path / "table.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["sequence"] for row in rows] == [f"'{text}" for text in formulas] + plain
    assert {float(row["time"]) for row in rows} == {-1e-12}


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "kept").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path, overwrite=True) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_nothing_is_replaced_unasked(tmp_path):
    table, path = pd.DataFrame({"a": [1]}), tmp_path / "table.csv"
    path.write_text("mine")
    for target, message in [
        (path, "already exists"),
        (tmp_path, "not a plain file"),
        (tmp_path / "absent" / "table.csv", "Cannot write"),
    ]:
        with pytest.raises(sttm.InputError, match=message):
            sttm.write_csv(table, target)
    assert path.read_text() == "mine"
    sttm.write_csv(table, path, overwrite=True)
    assert path.read_text() == "a\n1\n"
