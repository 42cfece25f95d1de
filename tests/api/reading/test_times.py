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
        ["2024-01-05", "2024-01-05 09:05", "2024-01-05 09:05:01.5"],
        ["14 March 2024", "2 May 2024", "1st Sept. 2024"],
        ["3/14/24", "3/14/24 9 AM", "12/1/24"],
        ["2024年3月9日 9:05", "2024年3月10日 8:05"],
        ["2023Q4", "2024Q1"],
        ["March 2024", "April 2024"],
        ["Wed Oct 10 20:19:24 +0000 2018", "Wed Oct 10 18:19:24 -0500 2018"],
        [f"Sun Oct 27 2019 02:{time}" for time in ("40:00 GMT+0200", "10:00 GMT+0100 (CET)")],
        ["2024-03-01 10:00 UTC+2", "2024-03-01 09:00 UTC"],
        ["2020-03-10 15:40:54.088249100", "2020-03-10 15:40:54.088249900"],
        ["1583854854.088249100", "1583854854.088249900"],
        pd.to_datetime([1, 2], unit="ns"),
        pd.to_timedelta([1, 2], "ns"),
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
        (["31 Dec 23:50", "1 Jan 00:10"], "full date"),
        (["2024-01-05", "6 Jan 2024", "13/01/2024"], "Write all dates alike"),
        (["03-12-2024", "13/03/2024"], "Write all dates alike"),
        (["2024-03-14 10:00:00 EST", "2024-03-14 08:00:00 PST"], "row 0.*Zone names"),
        (["14 March 2024 10:00 AM PT"], "Zone names"),
        (["10:00 EST", "08:00 PST"], "Zone names"),
        (["1.9", "1.10", "1.11"], "1.10 follows 1.9"),
        (["1.11", "1.9", "1.8"], "1.10 follows 1.9"),
        (["1:05", "12:50", "11:30"], "after noon"),
        (["3/14/2024 1:05", "3/14/2024 12:50"], "after noon"),
        (["2350", "0010"], "day after"),
        (["31012024", "01022024"], "looks like a date"),
        (["turn 1", "turn 2"], "--row-order"),
        ([1700000000000, 1700000001], "milliseconds among seconds"),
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


@pytest.mark.parametrize(
    ("times", "time_format", "message"),
    [
        (["31 Dec 23:50", "1 Jan 00:10"], "%d %b %H:%M", "year after"),
        (["23.50", "00.10"], "%H.%M", "day after"),
        (["2024", "now"], "%Y", "'now' does not match"),
        (["2024-03-14 10:00 GMT+2"], "mixed", "no part such as"),
    ],
)
def test_a_format_hides_no_doubt(times, time_format, message):
    with pytest.raises(sttm.InputError, match=message):
        read(times, time_format=time_format)


@pytest.mark.parametrize("name", ["date", "Day", "message_date", "sentDate", "created_at"])
@pytest.mark.parametrize("days", [["2024-03-14", "2024-03-15"], [45365, 45366]], ids=str)
@pytest.mark.parametrize("times", [["10:00", "09:00"], ["1000", "0900"], [0.5, 0.25]], ids=str)
def test_the_date_in_another_column_comes_first(name, days, times):
    frame = pd.DataFrame({"sequence": "a", name: days, "timestamp": times, "text": range(2)})
    assert is_in_order(sttm.read_corpus(frame))
    assert is_in_order(sttm.read_corpus(frame[::-1])) or name != "date"


@pytest.mark.parametrize(
    ("times", "time_format"), [(["10:00", "09:00"], "%d/%m/%Y %H:%M"), ([2, 1], "%d/%m/%Y")]
)
def test_a_format_settles_the_date_column_too(times, time_format):
    days = ["02/01/2024", "01/02/2024"]
    frame = pd.DataFrame({"sequence": "a", "date": days, "time": times, "text": range(2)})
    with pytest.raises(sttm.InputError, match="column 'date'.*ambiguous"):
        sttm.read_corpus(frame)
    assert is_in_order(sttm.read_corpus(frame, time_format=time_format))


def test_clock_times_are_not_sorted_across_days_that_cannot_be_read():
    with pytest.raises(sttm.InputError, match="column 'day'"):
        sttm.read_corpus(
            pd.DataFrame(
                {"sequence": "a", "day": ["Mon", "Tue"], "time": ["10:00", "09:00"], "text": "x"}
            )
        )


def test_a_date_that_has_no_bearing_changes_nothing():
    frame = pd.DataFrame({"sequence": "a", "time": range(4), "text": range(4)})
    for dates in ({"birth_date": ["1990-01-01", "1980-01-01"] * 2}, {"date": "01/02/2024"}):
        for rows in ([0, 1, 2, 3], [2, 0, 3, 1]):
            assert is_in_order(sttm.read_corpus(frame.assign(**dates).iloc[rows]))


def test_a_period_is_its_start(tmp_path):
    weeks = pd.period_range("2020-01-06", periods=3, freq="W")
    np.testing.assert_array_equal(read(weeks).times, weeks.start_time)
    pd.DataFrame({"sequence": "a", "time": weeks, "text": "x"}).to_parquet(tmp_path / "a.parquet")
    np.testing.assert_array_equal(sttm.read_corpus(tmp_path / "a.parquet").times, weeks.start_time)


def test_new_data_has_the_fits_order_of_day_and_month():
    for fitted, month in (("14/03/2024", "04"), ("03/14/2024", "02")):
        for new in ("02/04/2024", "2/4/24"):
            assert str(read([new], like=read([fitted])).times[0]).startswith(f"2024-{month}")


def test_time_columns_are_found_suggested_or_passed_over():
    frame = pd.DataFrame({"sequence": "a", "text": [1, 0]})
    assert is_in_order(sttm.read_corpus(frame.assign(timestamp_ms=[2, 1])))
    assert "'postTime'" in " ".join(sttm.read_corpus(frame.assign(postTime=[2, 1])).notes)
    empty = sttm.read_corpus(frame.assign(timestamp=None))
    assert empty.texts.tolist() == ["1", "0"]
    assert "'timestamp' is empty" in empty.notes[0]
    assert is_in_order(sttm.read_corpus(frame.assign(time=None, date=DATES[1::-1])))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.datetimes(DATES[0], DATES[0] + pd.Timedelta(days=900)), max_size=5),
    st.sampled_from(["%d/%m/%Y", "%m-%d-%Y", "%A, %d %B %Y", "%b %d, %y", "%Y.%m.%d"]),
    st.sampled_from([" %H:%M:%S.%f", ", %I:%M:%S.%f %p", " at %H:%M:%S,%f GMT+0000"]),
)
def test_any_dates_are_read_back(moments, day, clock):
    moments = pd.DatetimeIndex([DATES[0], *moments]).sort_values()
    np.testing.assert_array_equal(read(moments.strftime(day + clock)).times, moments)


CLOCKS, DAYS = ["09:00", "15:00", "08:00", "10:00"], ["2024-03-14"] * 2 + ["2024-03-15"] * 2


def chat(**columns):
    return pd.DataFrame({"sequence": "a", **columns, "text": range(4)})


@pytest.mark.parametrize(
    "columns",
    [
        {"jour": DAYS},
        {"日期": pd.to_datetime(DAYS)},
        {"ds": [20240314, 20240314, 20240315, 20240315]},
        {"sent_on": pd.to_datetime(DAYS).strftime("%a, %b %d, %Y")},
        {"day": ["Thu", "Thu", "Fri", "Fri"], "fecha": DAYS},
        {"order_date": "2020-01-01", "visit": DAYS},
        {"date": DAYS, "time": [f"1899-12-30 {clock}" for clock in CLOCKS]},
    ],
    ids=" ".join,
)
def test_days_under_any_name_come_first(columns):
    frame = chat(**{"time": CLOCKS} | columns)
    for rows in ([0, 1, 2, 3], [3, 2, 1, 0], [2, 1, 3, 0]):
        assert is_in_order(sttm.read_corpus(frame.iloc[rows]))


def test_the_speakers_dates_of_birth_are_not_days():
    frame = chat(time=sorted(CLOCKS), birth_date=["1990-01-01", "1980-01-01"] * 2)
    assert is_in_order(sttm.read_corpus(frame))


def test_days_that_contradict_the_rows_are_refused():
    by_clock = chat(time=CLOCKS, jour=DAYS).sort_values("time")
    for frame in (by_clock, chat(time=CLOCKS, month=[3, 3, 4, 4], day=[20, 20, 5, 5])):
        with pytest.raises(sttm.InputError, match="may hold the days"):
            sttm.read_corpus(frame)


@pytest.mark.parametrize(
    "times",
    [
        CLOCKS,
        ["58:10", "59:50", "00:20", "01:30"],
        ["09:30", "10:00", "02:10", "04:05"],
        ["234000", "235000", "000500", "002000"],
        ["30.01", "31.01", "01.02", "02.02"],
        [1, 2, 1, 2],
    ],
    ids=str,
)
def test_times_that_start_again_are_refused(times):
    for frame in (chat(time=times), chat(time=times)[::-1]):
        with pytest.raises(sttm.InputError, match="may come after the rest"):
            sttm.read_corpus(frame)


@pytest.mark.parametrize(
    "times",
    [
        ["08:00", "08:05", "21:00", "21:05"],
        ["00:10", "00:50", "45:20", "59:30"],
        ["0001", "0002", "0003", "1259"],
        [1.125, 2.0, 3.375, 4.0],
    ],
    ids=str,
)
def test_times_in_plain_order_raise_no_doubt(times):
    assert is_in_order(read(times))
    assert is_in_order(sttm.read_corpus(chat(time=times)))


@pytest.mark.parametrize("times", [[f"0:01:{n}0" for n in range(4)], [0.5, 10.5, 20.5, 30.5]])
def test_one_speakers_rows_after_the_others_are_sorted(times):
    assert is_in_order(sttm.read_corpus(chat(time=times).iloc[[0, 2, 1, 3]]))
