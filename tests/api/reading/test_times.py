import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sttm

DATES = pd.to_datetime(
    ["2023-12-31 23:05", "2024-01-02 09:05", "2024-01-02 13:00", "2024-02-01 00:30"]
)


def read(times, **options):
    """The rows go in backwards, and their texts say where each belongs."""
    frame = pd.DataFrame({"sequence": "a", "time": times, "text": range(len(times))})
    return sttm.read_corpus(frame[::-1], **options)


def is_in_order(corpus):
    return corpus.texts.tolist() == [str(place) for place in range(corpus.num_documents)]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%m/%d/%y, %H:%M",
        "%d.%m.%Y %H:%M:%S",
        "%a %d/%m/%Y %H:%M",
        "%d %B %Y %H:%M",
        "%b %d, %Y %I:%M %p",
        "%d-%b-%y %H:%M",
        "%a, %d %b %Y %H:%M:%S +0000",
    ],
)
def test_spellings_of_dates_give_the_same_times(spelling):
    corpus = read(DATES.strftime(spelling))
    assert is_in_order(corpus)
    np.testing.assert_array_equal(corpus.times, DATES)


@pytest.mark.parametrize(
    "times",
    [
        ["-10", "−2", "9", "10"],
        ["0.5", "1.25", "1e1"],
        ["0,5", "1,25", "10"],
        [2**60, 2**60 + 1],
        ["9:59", "10:00"],
        ["9", "１０"],
        [f"5 Jan 2024 {time}" for time in ("12:10 a.m.", "9:05 a.m.", "1:00 p.m.")],
        [f"Jan 5, 2024 {time}" for time in ("12:10am", "9:05am", "12:30pm", "1:00pm")],
        [f"Jan 5, 2024 {time}" for time in ("12:10 AM", "9:05 AM", "12:30 PM", "1:00 PM")],
        [f"1/25/2024 {time}" for time in ("12:10 am", "9:05 am", "12:30 pm", "1:00 pm")],
        ["11:30 AM", "12:10 PM", "1:00 PM"],
        ["0:00:09.5", "0:00:10", "1:00:00"],
        ["2024-03-01T10:00+02:00", "2024-03-01T09:00Z"],
        ["2024-01-05", "6 Jan 2024", "13/01/2024"],
        DATES,
        DATES.tz_localize("Asia/Tokyo"),
        pd.to_timedelta([9, 10, 200_000], "s"),
    ],
    ids=str,
)
def test_times_sort_by_value(times):
    assert is_in_order(read(times))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024", "02/02/2024"], "row 1.*'01/02/2024' is ambiguous.*--time-format"),
        (["24-01-15", "23-01-16"], "ambiguous"),
        (["13/01/2024", "01/14/2024"], "order of day and month"),
        (["999", "1,000"], "thousands separator"),
        (["-9.5", "1,000.5"], "thousands separators"),
        (["999", "1.000"], "thousands separator"),
        (["1", "2", "n/a"], "row 0.*'n/a' is not a number"),
        (["1", None], "row 0.*empty"),
        (["2024-01-01", "now"], "'now' is neither"),
        (["Jan 5", "Jan 6"], "full date"),
        (["turn 1", "turn 2"], "--row-order"),
        (["23:59", "00:01"], "day after"),
        (["59:30", "1:00:10"], "hours cannot be told from minutes"),
        (["2024-03-01 10:00+02:00", "2024-03-01 09:00"], "no time zone"),
    ],
    ids=str,
)
def test_doubtful_times_are_refused(times, message):
    with pytest.raises(sttm.InputError, match=message):
        read(times)


def test_a_format_settles_day_and_month():
    assert is_in_order(read(["02/01/2024", "01/02/2024"], time_format="%d/%m/%Y"))
    assert is_in_order(read(["01/02/2024", "02/01/2024"], time_format="%m/%d/%Y"))
    with pytest.raises(sttm.InputError, match="does not match"):
        read(["01/02/2024"], time_format="%Y-%m-%d")
    with pytest.raises(sttm.InputError, match="names a part twice"):
        read(["01/02/2024 10:30"], time_format="%d/%m/%Y %H:%m")


def test_a_date_column_joins_a_clock_column():
    frame = pd.DataFrame(
        {"sequence": "a", "Date": DATES.normalize(), "Time": DATES.time, "text": range(4)}
    )
    np.testing.assert_array_equal(sttm.read_corpus(frame[::-1]).times, DATES)


def test_ties_and_untimed_rows_keep_their_order():
    frame = pd.DataFrame({"sequence": list("bab"), "Timestamp": [2, 1, 2], "text": list("zyx")})
    tied = sttm.read_corpus(frame)
    assert tied.texts.tolist() == list("yzx")
    assert "1 document had the same time" in " ".join(tied.notes)
    untimed = sttm.read_corpus(frame, time=False)
    assert (untimed.texts.tolist(), untimed.times.tolist()) == (list("zxy"), [0, 1, 0])


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.permutations(range(12)))
def test_shuffling_rows_changes_nothing(order):
    frame = pd.DataFrame(
        {
            "sequence": np.repeat(["07", "7", "c9", "c10"], 3),
            "time": [-1, 9, 10] * 4,
            "text": list("lkjihgfedcba"),
            "who": list("xy" * 6),
        }
    )
    corpus = sttm.read_corpus(frame.iloc[list(order)], context="who")
    assert corpus.sequence_ids.tolist() == ["07", "7", "c9", "c10"]
    assert corpus.words.tolist() == list(range(11, -1, -1))
    assert corpus.contexts.tolist() == [0, 1] * 6
