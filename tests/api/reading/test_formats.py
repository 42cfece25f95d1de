"""One corpus, saved in the ways that people save it."""

import bz2
import csv
import gzip
import json
import lzma
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sttm
from sttm.reading import formats, sizes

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
    "joined, each with a mark": "".join(
        "\ufeff" + part.to_csv(quoting=csv.QUOTE_ALL) for part in (FRAME[:2], FRAME[2:])
    ),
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
    "parts.parquet": lambda path: FRAME.to_parquet(path, partition_cols=["time"]),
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


def test_half_an_emoji_in_a_dataframes_times_is_refused():
    frame = pd.DataFrame({"sequence": "a", "text": "hi", "time": ["1", "\ud83d"]}, dtype=object)
    with pytest.raises(sttm.InputError, match="row 1, column 'time'"):
        sttm.read_corpus(frame)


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
    ("a.xls", CLEAN, "is damaged, or is not"),
    ("a.pdf", CLEAN, "Save the table as"),
    ("a.csv", "sequence,text\n1,a\n1.0,b\n1,c\n", "row 3.*'1.0' and '1' look like one"),
    ("a.csv", "sequence,text\nchat1,a\nchat1,b\nChat1,c\n", "row 4.*'Chat1' and 'chat1'"),
    ("a.csv", "sequence,text\n1.23457E+17,a\n", "row 2.*rounded by a spreadsheet"),
    ("a.csv", "sequence,text\na,hi\n#N/A,b\n", "row 3.*spreadsheet's error"),
    ("a.csv", "sequence,text\na,hi\ntext,sequence\nho,b\n", "row 3: a second header"),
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
    monkeypatch.setattr(sizes, "MAX_DOCUMENTS", 3)
    with pytest.raises(sttm.InputError, match="limit of 3 documents"):
        read(CLEAN)
    monkeypatch.setattr(sizes, "MAX_FILE_BYTES", 10)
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


def test_ids_that_are_meant_to_differ_stay_apart():
    ids = ["1.1", "1.10", "01", "1", "aX3f", "Ax3f", "a", "A"]
    assert sttm.read_corpus(pd.DataFrame({"sequence": ids, "text": "x"})).num_sequences == 8


def write_workbook(path, cells, *replacements):
    workbook = openpyxl.Workbook()
    for row in cells:
        workbook.active.append(row)
    workbook.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for old, new in replacements:
        assert any(old in part for part in parts.values())
        parts = {name: part.replace(old, new) for name, part in parts.items()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return path


USUAL, STRICT = "http://schemas.openxmlformats.org/", "http://purl.oclc.org/ooxml/"
WORKBOOKS = {
    "usual": [],
    "empty fill": [("</fills>", "<fill/></fills>")],
    "strict": [
        (USUAL + "spreadsheetml/2006/main", STRICT + "spreadsheetml/main"),
        (USUAL + "officeDocument/2006/relationships", STRICT + "officeDocument/relationships"),
    ],
    "stray cells": [
        ('</row><row r="2"', '<c r="XFD1"/></row><row r="2"'),
        ("</sheetData>", '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'),
    ],
}


@pytest.mark.parametrize("changes", WORKBOOKS.values(), ids=WORKBOOKS)
def test_workbooks_that_excel_opens_are_read_and_their_error_cells_refused(tmp_path, changes):
    days = pd.to_datetime(["2024-03-14 00:00", "2024-03-14 09:05"])
    cells = [["sequence", "time", "text"], [7, days[1], "one_x000D_\ntwo"], [7, days[0], "hi"]]
    corpus = sttm.read_corpus(write_workbook(tmp_path / "a.xlsx", cells, *changes))
    assert rows(corpus) == [(7, days[0], "hi"), (7, days[1], "one\r\ntwo")]
    for row, message in [
        (["#N/A", days[0], "hi"], "row 4, column 'sequence': #N/A"),
        ([7, days[0], "#NAME?"], "row 4, column 'text': #NAME"),
        ([7, "13/03/2024 09:00", "hi"], "row 4, column 'time'.*not a date cell"),
    ]:
        with pytest.raises(sttm.InputError, match=message):
            sttm.read_corpus(write_workbook(tmp_path / "a.xlsx", [*cells, row], *changes))


def test_an_open_document_sheet_is_read(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    row = f"<table:table-row>{cell}{cell}</table:table-row>"
    lines = row.format("sequence", "text") + row.format("a", "hi")
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<x><table:table table:name="s">{lines}</table:table></x>')
    assert rows(sttm.read_corpus(tmp_path / "a.ods")) == [("a", 0, "hi")]


def test_an_unused_parquet_column_blocks_nothing(tmp_path):
    table = pa.table({"sequence": ["a"], "text": ["hi"], "waited": pa.array([1], pa.time64("ns"))})
    pq.write_table(table, tmp_path / "a.parquet")
    assert rows(sttm.read_corpus(tmp_path / "a.parquet")) == [("a", 0, "hi")]


def test_a_parquet_index_that_is_a_range_is_a_column(tmp_path):
    frame = pd.DataFrame(
        {"sequence": "a", "text": ["y", "x"]}, pd.RangeIndex(2, 0, -1, name="time")
    )
    frame.to_parquet(tmp_path / "a.parquet")
    assert rows(sttm.read_corpus(tmp_path / "a.parquet")) == [("a", 1, "x"), ("a", 2, "y")]


LONG = pd.DataFrame({"sequence": "a", "text": ["word " * 1000] * 1000})
EXPANDING = {
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(LONG.to_csv().encode())),
    "a.csv.bz2": lambda path: path.write_bytes(bz2.compress(LONG.to_csv().encode())),
    "a.csv.xz": lambda path: path.write_bytes(lzma.compress(LONG.to_csv().encode())),
    "a.xlsx": lambda path: LONG.to_excel(path, index=False),
    "dictionary.parquet": LONG.to_parquet,
    "plain.parquet": lambda path: LONG.to_parquet(path, use_dictionary=False, compression="zstd"),
}


@pytest.mark.parametrize("name", EXPANDING)
def test_a_file_that_expands_too_far_is_refused(tmp_path, monkeypatch, name):
    EXPANDING[name](path := tmp_path / name)
    assert sttm.read_corpus(path).num_tokens == 10**6
    with monkeypatch.context() as patch, pytest.raises(sttm.InputError, match="times its size"):
        patch.setattr(sizes, "EXPANSION_FLOOR", 10**6)
        sttm.read_corpus(path)
    monkeypatch.setattr(sizes, "available", lambda: 4 * 10**6)
    with pytest.raises(sttm.InputError, match="expands to .* too large for the memory"):
        sttm.read_corpus(path)


def test_running_out_of_memory_is_a_refusal():
    def greedy(text):
        raise MemoryError

    with pytest.raises(sttm.InputError, match="too large for the memory"):
        sttm.read_corpus(FRAME, tokenizer=greedy)


def test_the_limit_on_cells_of_the_csv_module_is_left_alone(read, monkeypatch):
    usual, seen, collect = csv.field_size_limit(), [], formats.collect
    monkeypatch.setattr(
        formats, "collect", lambda *args: seen.append(csv.field_size_limit()) or collect(*args)
    )
    assert read("sequence,text\na," + "x" * (usual + 1)).num_tokens == 1
    assert seen == [usual]


def test_a_header_brings_no_control_code_or_command_into_a_message(read):
    with pytest.raises(sttm.InputError, match=r"are 'id', '\\x1b\[31m\$\(x\)'") as caught:
        read("id,\x1b[31m$(x)\na,hi there\na,b c\n")
    assert str(caught.value).isprintable()
    with pytest.raises(sttm.InputError, match=r"--text '\$\(x\)'"):
        read("id,$(x)\na,hi there\na,b c\n")


def test_new_data_may_have_the_fits_encoding_or_utf_8(read):
    content = "sequence,text\na,привет\n"
    fitted = read(content.encode("cp1251"), encoding="cp1251")
    for encoding in ("cp1251", "utf-8"):
        assert read(content.encode(encoding), like=fitted).vocabulary == ("привет",)
    assert sttm.read_corpus(FRAME, like=fitted).num_documents == 4


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("chats.jsonl", {"sheet": "chats"}),
        ("chats.xlsx", {"encoding": "cp1252"}),
        ("chats.parquet", {"encoding": "cp1252"}),
        ("chats.parquet", {"sheet": "chats"}),
        (FRAME, {"encoding": "cp1252"}),
        (FRAME, {"time_format": "%d", "time": False}),
        (FRAME[["sequence", "text"]], {"time_format": "%d"}),
        (FRAME, {"lowercase": True, "tokenizer": str.split}),
        (FRAME.assign(text=[["a"]] * 4), {"lowercase": True}),
        (FRAME.assign(text=[["a"]] * 4), {"tokenizer": str.split}),
        *(([[["a"]]], {name: "x"}) for name in ("sequence", "text", "time", "time_format")),
        ([[["a"]]], {"tokenizer": str.split}),
    ],
)
def test_an_option_that_does_not_apply_is_refused(tmp_path, source, options):
    if isinstance(source, str):
        WRITERS[source](source := tmp_path / source)
    with pytest.raises(sttm.InputError, match=f"^{next(iter(options))} .* does not apply"):
        sttm.read_corpus(source, **options)


def test_inherited_options_are_never_refused(read):
    fitted = read(CLEAN, time_format="%d", encoding="cp1252", lowercase=False)
    dated = FRAME.assign(time=pd.date_range("2024-01-01", periods=4))
    for source in (FRAME[["sequence", "text"]], dated, [[["a"]] * 4]):
        assert sttm.read_corpus(source, like=fitted).num_documents == 4
    own = read(CLEAN, tokenizer=str.split)
    assert sttm.read_corpus([[["a"]]], like=own, tokenizer=str.split).num_tokens == 1


def test_an_excel_97_workbook_is_read():
    corpus = sttm.read_corpus(Path(__file__).with_name("chats.xls"))  # Written by xlwt.
    days = pd.to_datetime(["2024-03-14 00:00", "2024-03-14 09:05"])
    assert rows(corpus) == [(7, days[0], "hi"), (7, days[1], "café two"), (8, days[0], "12")]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_a_stray_cell_does_not_abort_a_process_with_little_memory(tmp_path):
    stray = ("</sheetData>", '<row r="1000000"><c r="CU1000000"><v>1</v></c></row></sheetData>')
    cells = [["sequence", "text"], ["a", "hi"]]
    near = write_workbook(tmp_path / "near.xlsx", cells, *WORKBOOKS["strict"])
    far = write_workbook(tmp_path / "far.xlsx", cells, *WORKBOOKS["strict"], stray)
    program = f"""
import psutil, resource, sttm.reading.corpus
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30,) * 2)
print(sttm.read_corpus({str(near)!r}).num_documents)
sttm.read_corpus({str(far)!r})
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "1\n")
    assert "stray cell far from its table, is too large" in result.stderr


@pytest.mark.parametrize("name", WRITERS)
def test_days_are_known_by_their_cells_in_every_format(tmp_path, monkeypatch, name):
    days = ["14/03/2024", "15/03/2024"] * 2
    frame = FRAME.assign(time=["10:00", "09:00"] * 2, text=list("abcd"), jour=days)
    monkeypatch.setitem(globals(), "FRAME", frame)
    WRITERS[name](tmp_path / name)
    assert sttm.read_corpus(tmp_path / name).texts.tolist() == list("abcd")
