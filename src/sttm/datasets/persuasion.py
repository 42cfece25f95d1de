"""Persuasion for Good: 300 chats in which one person asks another to give to a charity."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pooch
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.errors import InputError

from ..reading.corpus import read_corpus

FILE_NAME = "300_dialog.xlsx"
URL = (
    "https://raw.githubusercontent.com/ohyj1002/persuasionforgood/"
    f"3fbc0df7bd2a081413cad6e6092e7c712efc26c4/data/AnnotatedData/{FILE_NAME}"
)
SHA256 = "48e292ceb4b5574694e82581eb2a25883ce9ef75817193820dfe3c5621c62767"
CREDIT = (
    "Persuasion for Good, by Wang, Shi, Kim, Oh, Yang, Zhang and Yu (ACL 2019), whose team also "
    "labelled it. Apache License 2.0. Source: github.com/ohyj1002/persuasionforgood."
)


class LabelledCorpus(NamedTuple):
    """A corpus with its labels, which are for scoring and never reach a fit.

    Attributes:
        corpus: What to fit.
        labels: (D,) each document's label, in the corpus's order.
        table: A row for each document in that order: sequence, time, text, label, speaker.
        credit: Who made the data, and its licence.
    """

    corpus: Corpus
    labels: NDArray[Any]
    table: pd.DataFrame
    credit: str


def load_persuasion(
    path: str | os.PathLike[str] | None = None, *, download: bool = True, **options: Any
) -> LabelledCorpus:
    """Load Persuasion for Good, downloading its 0.9 MB once and checking its checksum.

    Args:
        path: A copy of 300_dialog.xlsx, or the folder to cache it in. By default the folder that
            the environment variable STTM_DATA names, or else the user's cache folder.
        download: Whether to fetch the file if it is not there.
        **options: For `read_corpus`, such as `min_count=2` or `context="speaker"`.
    """
    sheet = pd.read_excel(
        _locate(path, download), engine="openpyxl", dtype=str, keep_default_na=False
    )
    is_persuader = sheet["B4"] == "0"
    table = pd.DataFrame(
        {
            "sequence": sheet["B2"],
            "time": sheet.groupby("B2").cumcount(),
            "text": sheet["Unit"],
            "label": sheet["er_label_1"].where(is_persuader, sheet["ee_label_1"]),
            "speaker": np.where(is_persuader, "persuader", "persuadee"),
        }
    )
    corpus = read_corpus(table, **options)
    places = table["sequence"].map({name: place for place, name in enumerate(corpus.sequence_ids)})
    table = table.iloc[np.argsort(places.to_numpy(), kind="stable")].reset_index(drop=True)
    return LabelledCorpus(corpus, table["label"].to_numpy(object), table, CREDIT)


def _locate(path: str | os.PathLike[str] | None, download: bool) -> Path:
    place = Path(path or os.environ.get("STTM_DATA") or pooch.os_cache("sttm")).expanduser()
    is_file = place.is_file() or place.suffix == ".xlsx"
    file = place if is_file else place / FILE_NAME
    # pooch would replace a file with another checksum, and it may be the user's edited copy.
    if file.is_file():
        if pooch.file_hash(str(file)) != SHA256:
            raise InputError(
                f"{file} is not the published {FILE_NAME}: its checksum differs. "
                "Move it away to download a fresh copy, or read it with sttm.read_corpus."
            )
        return file
    if is_file or not download:
        raise InputError(f"There is no {file}. Download it from {URL}")
    try:
        return Path(pooch.retrieve(URL, f"sha256:{SHA256}", FILE_NAME, place))
    except ValueError as error:
        raise InputError(f"What {URL} sent has the wrong checksum, and was not kept.") from error
    except OSError as error:
        raise InputError(
            f"Could not download {URL} to {place} ({error}). "
            "Fetch it another way, and pass its path."
        ) from error
