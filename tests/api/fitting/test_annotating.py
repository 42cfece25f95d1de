"""States on the user's own rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sttm

CSV = """chat,time,text,who,state,zip,score
010,2, bye bye,agent,NY,007,0.1234567890123
007,1,hello hi,user,,008,-1e-12
,,,,,,
010,1,NA,user,CA,009,3
007,2,=bye,agent,TX,010,
007,3,=bye,agent,TX,011,5
"""


def quick_fit(source, **options):
    corpus = source if isinstance(source, sttm.Corpus) else sttm.read_corpus(source, **options)
    return sttm.fit(sttm.STTM(2, 2), corpus, num_chains=1, num_warmup=5, num_samples=20)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("rows") / "chats.csv").write_text(CSV)
    return path


@pytest.fixture(scope="module")
def fit(file):
    quick_fit(file, sequence="chat", context="who").save(file.with_name("fit.nc"))
    return sttm.load(file.with_name("fit.nc"))


def test_the_rows_come_back_as_they_were(fit, file):
    by_row = fit.states().set_index("row").sort_index()
    written = pd.read_csv(file, dtype=str, keep_default_na=False)
    by_pandas = pd.read_csv(file).set_axis(list("aabbcc")).assign(extra=1)
    for source, expected in ((file, written), (by_pandas, by_pandas.copy())):
        table = fit.annotate(source)
        pd.testing.assert_frame_equal(table.iloc[:, :-2], expected, check_dtype=False)
        assert table["sttm_state"].isna().tolist() == [False, False, True, False, False, False]
        assert table["sttm_state"].dropna().tolist() == by_row["state"].tolist()
        assert table["probability"].dropna().tolist() == by_row["probability"].tolist()
    assert "probability" not in by_pandas


def test_a_file_keeps_its_spaces_blank_rows_and_numbers(tmp_path):
    rows = pd.DataFrame(
        {"sequence": ["01", None, "01"], "text": [" a, b", None, " c"], "n": [1, None, 0.5]}
    )
    rows.to_excel(tmp_path / "a.xlsx", index=False)
    rows.to_csv(tmp_path / "a.csv", index=False)
    fit = quick_fit(tmp_path / "a.xlsx")
    pd.testing.assert_frame_equal(
        fit.annotate(tmp_path / "a.xlsx")[list(rows)], rows, check_dtype=False
    )
    assert fit.annotate(tmp_path / "a.csv")["text"].tolist() == [" a, b", "", " c"]


def test_cells_to_the_right_of_a_workbooks_header_are_kept(tmp_path):
    cells = [["Title"], ["sequence", "text"], ["a", "hi"], [None, None, 7], ["a", "ho", None, "NB"]]
    pd.DataFrame(map(pd.Series, cells)).to_excel(
        path := tmp_path / "a.xlsx", index=False, header=False
    )
    table = quick_fit(path).annotate(path)
    assert table.filter(like="column").stack().dropna().to_dict() == {
        (1, "column C"): 7,
        (2, "column D"): "NB",
    }
    assert table["state"].isna().tolist() == [False, True, False]


def test_a_named_fit_gives_names(fit, file):
    named = fit.with_names(dict.fromkeys(range(fit.num_states), "talk"))
    assert named.annotate(file)["sttm_state"].dropna().tolist() == ["talk"] * 5
    assert named.states_by("who").index.tolist() == ["talk"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.replace("hello hi", "hello"), "row 1, column 'text': 'hello' .* 'hello hi'"),
        (lambda x: x.replace({"chat": {7: 8}}), "row 1, column 'chat': '8' .* '007'"),
        (lambda x: x.replace("agent", "user"), "row 0, column 'who'"),
        (lambda x: x.drop(1), "row 2, column 'chat'.* 4 documents, and the fit 5"),
        (lambda x: x.drop(5), "ends at row 4: it has 4 documents, and the fit 5"),
        (lambda x: pd.concat([x, x[:1]]), "goes on at row 6"),
        (lambda x: x.iloc[[0, 1, 2, 3, 5, 4]], "row 4, column 'time': '3' .* '2'"),
        (lambda x: x.drop(columns="text"), "no column 'text'"),
    ],
)
def test_another_table_is_refused_at_its_first_difference(fit, file, change, message):
    with pytest.raises(sttm.InputError, match=message):
        fit.annotate(change(pd.read_csv(file)))


def test_new_data_gets_the_states_of_predict(fit, file):
    new = pd.read_csv(file, dtype=str).dropna(how="all")[::-1].drop(columns="state")
    for filtered in (False, True):
        expected = fit.predict(sttm.read_corpus(new, like=fit.corpus), filtered).sort_values("row")
        table = fit.annotate(new, new=True, filtered=filtered)
        assert table["probability"].tolist() == expected["probability"].tolist()
        assert table.index.equals(new.index)


def test_steps_channels_and_a_part_of_the_sequences(ward_notes):
    notes = ward_notes(4, seed=0)
    corpus = sttm.read_corpus(notes, step="7D", channel="kind").select([2, 0])
    fit, chosen = quick_fit(corpus), notes["sequence"].isin(["p0", "p2"])
    table, steps = fit.annotate(notes), fit.steps()
    assert table["state"].notna().equals(chosen)
    week = (notes["time"] - notes.groupby("sequence")["time"].transform("min")).dt.days // 7
    joined = table.assign(step=week)[chosen].merge(steps, on=["sequence", "step"])
    assert joined["probability_x"].tolist() == joined["probability_y"].tolist()
    assert fit.annotate(notes[chosen])["probability"].equals(table["probability"][chosen])
    assert steps["row"].isna().equals(steps["documents"] == 0)
    for row in fit.typical_documents().itertuples():
        assert notes["text"][row.row] in row.text
    probabilities = fit.state_probabilities(with_row=True)
    expected = probabilities.groupby(
        notes["place"][probabilities.index.get_level_values("row")].values
    )
    for shares in (fit.states_by("Place"), fit.states_by("place", notes)):
        np.testing.assert_allclose(shares, expected.mean().T)
        assert shares.attrs["documents"] == notes["place"][chosen].value_counts().to_dict()


def test_only_columns_with_few_values_are_kept(fit, file):
    assert list(fit.corpus.columns) == ["who"]
    with pytest.raises(sttm.InputError, match="no column 'zip'. It has 'who'"):
        fit.states_by("zip")
    assert fit.states_by("zip", file).columns.tolist() == ["007", "008", "009", "010", "011"]


def test_a_row_of_nested_data_is_a_message(tmp_path):
    parts = [{"type": "text", "text": "bye"}]
    talk = [
        {"id": 1, "content": "hi", "timestamp": 1700000000},
        {"content": parts, "timestamp": 1700000009},
    ]
    records = [{"id": f"{n:03}", "meta": {"n": n}, "messages": talk[: n % 3]} for n in range(60)]
    records[-1]["messages"] = [talk[0] | {"late": 2**60 + 1}]
    (path := tmp_path / "a.json").write_text(json.dumps(records))
    fit = quick_fit(path, time="timestamp")
    table = fit.annotate(path)
    ours = ["record", "record.id", "meta.n", "id", "content", "timestamp", "late"]
    assert table.columns.tolist() == [*ours, "state", "probability"]
    assert table["content"][:4].tolist() == [None, "hi", "hi", parts]
    assert (table["record.id"][3], table["late"].iloc[-1]) == ("002", 2**60 + 1)
    assert table["state"].isna().equals(table["content"].isna())
    assert fit.annotate(table.dropna(subset="state")).eval("probability == sttm_probability").all()
    again = fit.annotate(pd.read_json(path).set_axis(range(100, 160)))
    assert again.index.tolist() == (100 + table["record"]).tolist()
    assert again["state"].tolist() == table["state"].tolist()


def test_times_that_pandas_made_dates_of_still_match(tmp_path):
    rows = pd.DataFrame({"sequence": 1, "timestamp": [1700000009, 1700000000], "text": "ok"})
    rows.to_json(path := tmp_path / "a.json", orient="records")
    fit, dated = quick_fit(path), rows.astype({"timestamp": "M8[s]"})
    assert fit.annotate(dated)["probability"].equals(fit.annotate(path)["probability"])
    with pytest.raises(sttm.InputError, match="column 'timestamp'"):
        fit.annotate(dated[::-1])


def test_a_fit_of_an_older_format_is_matched_by_reading_again():
    fit = sttm.load(Path(__file__).with_name("format_3.nc"))
    speakers = np.array(fit.corpus.context_names)[fit.corpus.contexts]
    states = fit.states().assign(text=fit.corpus.texts, speaker=speakers).iloc[[3, 1, 4, 0, 2]]
    table = states[["sequence", "time", "text", "speaker"]]
    assert fit.annotate(table)["probability"].equals(states["probability"])
    for other in (table[:4], table.assign(text="x")):
        with pytest.raises(sttm.InputError, match="not the table that was fitted"):
            fit.annotate(other)


def test_lists_of_tokens_have_no_rows(fitted):
    with pytest.raises(sttm.InputError, match="no rows to annotate"):
        fitted.annotate(pd.DataFrame({"sequence": [0], "text": ["the"]}))
