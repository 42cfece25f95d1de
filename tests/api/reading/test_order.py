"""Rows that run backwards, stray, or are there twice."""

import numpy as np
import pandas as pd
import pytest

import sttm

CHATS = sttm.simulate_chats(12)[["sequence", "time", "text"]]
TIED = CHATS.assign(time=CHATS["time"] // 3)


def test_a_file_that_runs_newest_first_is_read_upside_down():
    assert sttm.read_corpus(TIED[::-1]).texts.tolist() == CHATS["text"].tolist()


def test_a_row_out_of_place_is_sorted_and_named():
    corpus = sttm.read_corpus(pd.concat([CHATS.drop(1), CHATS[1:2]]))
    assert corpus.texts.tolist() == CHATS["text"].tolist()
    assert f"first row {len(CHATS) - 1}" in corpus.notes[0]


COPIES = {
    "twice": pd.concat([CHATS] * 2),
    "twice, with ties": pd.concat([TIED] * 2),
    "three times, shuffled": pd.concat([CHATS] * 3).sample(frac=1, random_state=0),
    "overlapping": pd.concat([CHATS[:40], CHATS[35:]]),
    "with no times": pd.concat([CHATS] * 2)[["sequence", "text"]],
    "two rows": pd.concat([CHATS[:2]] * 2),
}


@pytest.mark.parametrize("frame", COPIES.values(), ids=COPIES)
def test_an_export_that_is_there_twice_is_refused(frame):
    with pytest.raises(sttm.InputError, match=r"row \d+.*duplicate of row \d+"):
        sttm.read_corpus(frame)


def test_repeats_that_people_make_are_kept():
    resent = pd.concat([CHATS, CHATS[::20]])
    assert sttm.read_corpus(resent).num_documents == len(resent)
    generator = np.random.default_rng(0)
    events = pd.DataFrame(
        {
            "sequence": np.arange(20_000) // 40,
            "time": np.arange(20_000) // 4,
            "text": generator.choice(list("abcde"), 20_000),
        }
    )
    for time in (None, False):
        assert sttm.read_corpus(events, time=time).num_documents == len(events)
