"""The loader, against a server on this machine that offers a made-up workbook."""

from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pandas as pd
import pooch
import pytest

import sttm
from sttm.datasets import persuasion


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    (folder := tmp_path / "served").mkdir()
    file = folder / persuasion.FILE_NAME
    pd.DataFrame(
        {
            "B2": ["second", "second", "first"],
            "B4": [0, 1, 0],
            "Unit": ["Spare a coin?", "None", "Good day"],
            "er_label_1": ["ask", None, "greet"],
            "ee_label_1": [None, "refuse", None],
        }
    ).to_excel(file)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("STTM_DATA", str(tmp_path / "cache"))
        monkeypatch.setattr(persuasion, "URL", f"http://127.0.0.1:{server.server_port}/{file.name}")
        monkeypatch.setattr(persuasion, "SHA256", pooch.file_hash(str(file)))
        yield file
        server.shutdown()


def test_it_downloads_once_and_lines_up_the_labels(served):
    sttm.load_persuasion()
    served.unlink()
    data = sttm.load_persuasion(context="speaker")
    assert data.corpus.texts.tolist() == ["Good day", "Spare a coin?", "None"]
    assert data.table["text"].tolist() == data.corpus.texts.tolist()
    assert data.labels.tolist() == ["greet", "ask", "refuse"]
    assert data.corpus.context_names == ("persuadee", "persuader")
    assert "ACL 2019" in data.credit


def test_it_takes_a_file_or_folder_that_is_already_there(served):
    for path in (served, served.parent):
        assert sttm.load_persuasion(path, download=False).corpus.num_documents == 3
    with pytest.raises(sttm.InputError, match="There is no"):
        sttm.load_persuasion(download=False)


def test_a_wrong_checksum_is_refused_and_nothing_is_kept_or_replaced(served, tmp_path):
    served.write_bytes(b"edited")
    with pytest.raises(sttm.InputError, match="wrong checksum"):
        sttm.load_persuasion()
    assert not list((tmp_path / "cache").iterdir())
    with pytest.raises(sttm.InputError, match="checksum differs"):
        sttm.load_persuasion(served)
    assert served.read_bytes() == b"edited"


def test_a_failed_download_says_what_to_do(served):
    served.unlink()
    with pytest.raises(sttm.InputError, match="404.*pass its path"):
        sttm.load_persuasion()
