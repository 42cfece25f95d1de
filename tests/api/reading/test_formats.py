"""One corpus, saved in the ways that people save it."""

import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sttm
from sttm.reading import columns, formats

CLEAN = 'sequence,time,text\n007,9,"Hi, you"\n007,10,NA\n7,1,"say ""café"""\n7,2,\n'
EXPECTED = [("007", 9, "Hi, you"), ("007", 10, "NA"), ("7", 1, 'say "café"'), ("7", 2, "")]
FRAME = pd.DataFrame(EXPECTED, columns=["sequence", "time", "text"])


def rows(corpus):
    ids = corpus.sequence_ids[corpus.document_sequences]
    return list(zip(ids, corpus.times, corpus.texts, strict=True))


@pytest.fixture
def read(tmp_path):
    def read(content, name="chats.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return sttm.read_corpus(tmp_path / name, **options)

    return read


SPELLINGS = {
    "clean": CLEAN,
    "semicolons": FRAME.to_csv(sep=";", index=False),
    "tabs": FRAME.to_csv(sep="\t", index=False),
    "separator line": "sep=;\n" + FRAME.to_csv(sep=";", index=False),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "capitals": CLEAN.replace("sequence,time,text", "Sequence , TIME,Text"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": 'Chats, "March; text\n,,\n' + CLEAN,
    "index column": FRAME.to_csv(),
    "two exports joined": FRAME[:2].to_csv(index=False) + FRAME[2:].to_csv(index=False),
    "reversed": FRAME[::-1].to_csv(index=False),
    "times as decimals": FRAME.astype({"time": float}).to_csv(index=False),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings_of_a_csv_give_one_corpus(read, content):
    corpus = read(content)
    assert rows(corpus) == EXPECTED
    assert corpus.vocabulary == ("café", "hi", "na", "say", "you")
    assert corpus.to_ids() == [[[1, 4], [2]], [[3, 0], []]]


WRITERS = {
    "chats.CSV.GZ": lambda path: FRAME.to_csv(path, compression="gzip"),
    "chats.tsv.bz2": lambda path: FRAME.to_csv(path, sep="\t"),
    "chats.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "chats.json": lambda path: FRAME.to_json(path, orient="records", indent=2),
    "chats.parquet": lambda path: FRAME.set_index("sequence").to_parquet(path),
    "chats.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats_give_one_corpus(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert rows(sttm.read_corpus(tmp_path / name)) == EXPECTED


def test_a_frame_keeps_integer_ids_and_missing_text():
    frame = pd.DataFrame({"sequence": [10, 9, 9], "time": [0, 1, 0], "text": [pd.NA, np.nan, 5]})
    assert rows(sttm.read_corpus(frame)) == [(9, 0, "5"), (9, 1, ""), (10, 0, "")]


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("chats")
    for row in (["sequence", "text"], [7, "=1+1"], [], [8, 12], [8]):
        sheet.append(row)
    sheet["A2"].number_format = "000"
    workbook.save(path := tmp_path / "chats.xlsx")
    assert rows(sttm.read_corpus(path)) == [("007", 0, "=1+1"), ("8", 0, "12"), ("8", 1, "")]

    workbook.copy_worksheet(sheet)
    workbook.save(path)
    with pytest.raises(sttm.InputError, match="--sheet"):
        sttm.read_corpus(path)
    assert sttm.read_corpus(path, sheet="chats").num_documents == 3


def test_quotes_in_an_unquoted_tsv_swallow_no_rows(read):
    texts = ['"Well', "no", 'not really"']
    content = "sequence\ttext\n" + "".join(f"a\t{text}\n" for text in texts)
    assert read(content, "chats.tsv").texts.tolist() == texts


def test_half_an_emoji_in_json_can_be_written_out(read):
    corpus = read(json.dumps({"sequence": "a", "text": "hi \ud83d"}), "chats.jsonl")
    assert corpus.texts[0] == "hi \ufffd"
    corpus = read(json.dumps({"sequence": "a", "text": ["hi", "\ud83d"]}), "chats.jsonl")
    assert corpus.vocabulary == ("hi", "\ufffd")


def test_another_encoding_is_named_not_guessed(read):
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        with pytest.raises(sttm.InputError, match="--encoding"):
            read(CLEAN.encode(encoding))
        assert rows(read(CLEAN.encode(encoding), encoding=encoding)) == EXPECTED


REFUSALS = [
    ("a.csv", "", "a.csv is empty"),
    ("a.csv", "sequence,text\n", "no documents"),
    ("a.csv", "id;who;said\n1;a;hi you\n1;b;oh no\n", "no column .* --sequence id --text said"),
    ("a.csv", "sequence,text,text\na,b,c\n", "2 columns named 'text'"),
    ("a.csv", "sequence,text\na,hi\n\na,well, no\n", "row 4: the header has 2 cells, this row 3"),
    ("a.csv", "sequence,text\na,a broken\nline\n", "row 3: the header has 2 cells, this row 1"),
    ("a.csv", 'sequence,text\na,hi\na,"open\na,lost\n', "row 3: .* quote that is not closed"),
    ("a.csv", "title\nsequence,text\na,hi\n,you\n", "row 4, column 'sequence': the cell is empty"),
    ("a.csv", "sequence,time,text\na,1,hi\nTotal,1,\n", "row 3.* totals"),
    ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "damaged"),
    ("a.csv.gz", CLEAN, "Not a gzipped file"),
    ("a.jsonl", '{"sequence": 1, "text": "a"}\n\n{"sequence": 1,\n', "row 3: not JSON"),
    ("a.jsonl", '{"sequence": 1, "text": "a"}\n{"sequence": 1}\n', "row 2: there is no key"),
    ("a.jsonl", '{"sequence": 1, "text": [1, 2]}\n', "row 1.* not a list of strings"),
    ("a.xlsx", CLEAN, "not what its name says"),
    ("a.parquet", CLEAN, "not a whole Parquet file"),
    ("a.xlsx.gz", gzip.compress(b"PK"), "Unpack it first"),
    ("a.xls", CLEAN, "Save the table as"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_bad_files_are_refused_with_the_cause(read, name, content, message):
    with pytest.raises(sttm.InputError, match=message):
        read(content, name)


def test_a_missing_file_or_named_column_is_refused(read, tmp_path):
    with pytest.raises(sttm.InputError, match="Cannot read .*absent.csv"):
        sttm.read_corpus(tmp_path / "absent.csv")
    for role in ("time", "context"):
        with pytest.raises(sttm.InputError, match=f"no column 'who'.*--{role}"):
            read(CLEAN, **{role: "who"})


def test_limits_are_enforced(read, monkeypatch):
    assert read("sequence,text\na," + "word " * 100_000).num_tokens == 100_000
    monkeypatch.setattr(columns, "MAX_DOCUMENTS", 3)
    with pytest.raises(sttm.InputError, match="limit of 3 documents"):
        read(CLEAN)
    monkeypatch.setattr(formats, "MAX_FILE_BYTES", 10)
    with pytest.raises(sttm.InputError, match="GB, past the limit"):
        read(CLEAN)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text('ab ,;"\n\t=é', max_size=8), min_size=1, max_size=5), st.sampled_from(",;"))
def test_any_text_survives_a_csv(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    pd.DataFrame({"sequence": "a", "text": texts}).to_csv(path, sep=separator, index=False)
    assert sttm.read_corpus(path).texts.tolist() == [text.strip() for text in texts]


@pytest.mark.parametrize("stray", ["Agent", "ａｇｅｎｔ"])
def test_two_spellings_of_a_context_are_refused_at_the_rarer(stray, tmp_path):
    path = tmp_path / "chats.csv"
    path.write_text(f"sequence,text,who\na,hi,{stray}\na,yes,agent\na,no,agent\n", "utf-8")
    with pytest.raises(sttm.InputError, match=f"row 2, column 'who': '{stray}' and 'agent'"):
        sttm.read_corpus(path, context="who")
