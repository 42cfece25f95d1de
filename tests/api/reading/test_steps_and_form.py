"""Time steps, channels, observed columns and form."""

import tracemalloc
from collections import Counter
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import sttm
from sttm.reading.form import as_written

NOTES = pd.DataFrame(
    [
        ("b", "2024-03-01 00:00", "lab", "q", "low salt"),
        ("a", "2024-01-01 12:00", "nurse", "p", "low mood today"),
        ("a", "2024-01-22 12:00", "lab", None, ""),
        ("a", "2024-01-08 11:59", "lab", ["p", "q"], "ok"),
        ("b", "2024-03-08 00:00", "nurse", "q", "is it ok ?"),
    ],
    columns=["sequence", "time", "kind", "who", "text"],
)


def bags(corpus):
    return [[corpus.word_keys[word] for word in bag] for bags in corpus.to_ids() for bag in bags]


def observed(corpus):
    return {
        name: [(int(d), levels[value]) for d, value in zip(documents, values, strict=True)]
        for name, levels, documents, values in corpus.observations
    }


def timed(*times):
    return pd.DataFrame(
        {"sequence": "a", "time": times, "text": [f"w{n}" for n in range(len(times))]}
    )


@pytest.mark.parametrize("step", ["7D", "1W", "1 week", "168h", timedelta(days=7)])
def test_steps_count_from_each_sequences_first_document_and_keep_gaps(step):
    corpus = sttm.read_corpus(NOTES, step=step)
    assert bags(corpus) == [
        ["low", "mood", "today", "ok"],
        *[[]] * 3,
        ["low", "salt"],
        ["is", "it", "ok", "?"],
    ]
    assert corpus.sequence_lengths.tolist() == [4, 2]
    assert corpus.rows.documents.tolist() == [0, 0, 3, 4, 5]
    assert corpus.rows.positions.tolist() == [1, 3, 2, 0, 4]
    assert corpus.times[2] == pd.Timestamp("2024-01-15 12:00")
    assert "6 steps, with 2 empty" in corpus.notes[-1]


@pytest.mark.parametrize(
    ("times", "step", "expected"),
    [
        ((5, 6, 7, 12), 2, [0, 0, 1, 3]),
        ((0.0, 0.29, 0.3, 0.7), 0.1, [0, 2, 3, 7]),
        ((1, 2, 4), "1.5", [0, 0, 2]),
        ((2**60, 2**60 + 1, 2**60 + 2), 2, [0, 0, 1]),
        (("9:00", "9:29", "10:30"), "30min", [0, 0, 3]),
        ((timedelta(0), timedelta(seconds=90)), "1min", [0, 1]),
        (("2024-01-01T23:00-05:00", "2024-01-02T05:30+01:00"), "15min", [0, 2]),
    ],
)
def test_steps_suit_each_kind_of_time(times, step, expected):
    assert sttm.read_corpus(timed(*times), step=step).rows.documents.tolist() == expected


def test_steps_use_the_days_of_numbered_turns():
    table = timed(1, 2, 1).assign(date=["2024-01-13", "2024-01-13", "2024-01-15"])
    assert sttm.read_corpus(table, step="1D").rows.documents.tolist() == [0, 0, 2]


def test_a_step_has_its_first_context_and_a_gap_the_one_before():
    corpus = sttm.read_corpus(timed(0, 1, 4).assign(arm=["y", "z", "x"]), step=2, context="arm")
    assert [corpus.context_names[n] for n in corpus.contexts] == ["y", "z", "x"]
    assert "several contexts" in corpus.notes[-1]


@pytest.mark.parametrize(
    ("table", "step"), [(NOTES, "1s"), (NOTES, "1ns"), (NOTES, "1h"), (timed(0.5, 9), 1e-320)]
)
def test_a_tiny_step_is_refused_before_memory_is_spent(table, step):
    sttm.read_corpus(table)
    tracemalloc.start()
    try:
        with pytest.raises(sttm.InputError, match="too small.* are empty.*usual gap"):
            sttm.read_corpus(table, step=step)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_new_data_may_be_emptier_but_not_without_limit():
    fitted = sttm.read_corpus(timed(0, 1), step=1)
    assert sttm.read_corpus(timed(0, 999), like=fitted).num_documents == 1000
    with pytest.raises(sttm.InputError, match="too small"):
        sttm.read_corpus(timed(0, 10**7), like=fitted)


def test_each_channel_has_its_own_words():
    corpus = sttm.read_corpus(NOTES, channel="kind")
    assert corpus.channel_names == ("lab", "nurse")
    assert corpus.vocabulary[: corpus.channel_offsets[1]] == ("low", "ok", "salt")
    assert bags(corpus)[:2] == [["nurse: low", "nurse: mood", "nurse: today"], ["lab: ok"]]


def test_an_observed_cell_may_be_empty_or_a_list():
    corpus = sttm.read_corpus(NOTES, observed="who", step="7D")
    assert observed(corpus) == {"who": [(0, "p"), (0, "p"), (0, "q"), (4, "q"), (5, "q")]}
    written = sttm.read_corpus(timed(0, 1, 2).assign(dose=["10.0", "NA", "9"]), observed="dose")
    assert written.observations[0].levels == ("9", "10", "NA")
    assert "'NA' is a value" in written.notes[0]


def test_form_takes_each_token_once():
    corpus = sttm.read_corpus(NOTES, form=["position", "last", "length", "first"])
    assert bags(corpus) == [["mood"], [], [], [], ["it", "ok"]]
    assert observed(corpus) == {
        "first": [(0, "low"), (1, "ok"), (3, "low"), (4, "is")],
        "last": [(0, "today"), (3, "salt"), (4, "?")],
        "length": list(enumerate(["3-4", "1", "0", "2", "3-4"])),
        "position": list(enumerate(["0-10%", "50-60%", "90-100%", "0-10%", "90-100%"])),
    }
    assert (1, "ok") in observed(sttm.read_corpus(NOTES, form="last"))["last"]


def test_form_describes_the_document_before_its_cuts():
    corpus = sttm.read_corpus(NOTES, form=["first", "length"], stop_words=["low", "it"])
    assert observed(corpus)["first"] == [(1, "ok"), (4, "is")]
    assert observed(corpus)["length"][0] == (0, "3-4")
    assert bags(corpus)[0] == ["mood", "today"]


@pytest.mark.parametrize("seed", range(20))
def test_no_options_lose_or_repeat_a_token_or_a_row(seed):
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "sequence": generator.integers(4, size=40),
            "time": generator.permutation(100)[:40],
            "kind": generator.choice(["x", "y"], 40),
            "text": [
                " ".join(generator.choice(list("abc"), n)) for n in generator.integers(5, size=40)
            ],
        }
    )
    step, form = int(generator.integers(2, 30)), generator.permutation(["first", "last", "length"])
    corpus = sttm.read_corpus(table, step=step, channel="kind", form=form[: seed % 4].tolist())
    corpus = corpus.select(generator.permutation(corpus.num_sequences))
    rows = table.iloc[corpus.rows.positions].assign(document=corpus.rows.documents)
    assert sorted(rows.index) == list(range(40))
    assert (
        rows["sequence"] == corpus.sequence_ids[corpus.document_sequences[rows["document"]]]
    ).all()
    assert (rows["time"] - corpus.times[rows["document"]]).between(0, step - 1).all()
    assert Counter(
        (document, word) for document, bag in enumerate(bags(as_written(corpus))) for word in bag
    ) == Counter((x.document, f"{x.kind}: {w}") for x in rows.itertuples() for w in x.text.split())


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        *((NOTES, {"step": step}, "positive length") for step in (0, "-1D", "1M", "1,5D", True)),
        (NOTES, {"step": 7}, "needs a unit, such as '7D'"),
        (timed(0, 1), {"step": "7D"}, "604800 if they count seconds"),
        (NOTES, {"step": "7D", "time": False}, "needs times"),
        ([[["a"]]], {"channel": "kind"}, "needs a table"),
        (NOTES, {"form": "middle"}, "first, last, length, position, but not 'middle'"),
        (NOTES, {"observed": [3]}, "list of names"),
        (NOTES, {"observed": "age"}, "no column 'age'.*with --observed"),
        (NOTES, {"observed": "Sequence"}, "both sequence and observed"),
        (NOTES, {"observed": ["who", "who"]}, "twice"),
        (NOTES, {"observed": "kind", "context": "kind"}, "both context and observed"),
        (NOTES, {"channel": "who"}, "row 2, column 'who': the cell is empty"),
        (NOTES.assign(kind=list("xxyxx")), {"channel": "kind"}, "channel 'y' has no words"),
        (NOTES.assign(who=[None, "p", "p", "q", "P"]), {"observed": "who"}, "row 4.*one value"),
        (NOTES.assign(kind=[*"xxxx", "x."]), {"channel": "kind"}, "would be two channels"),
        (timed(*range(51)).assign(kind=range(51)), {"channel": "kind"}, "51 values, past"),
    ],
)
def test_bad_options_are_refused_with_their_cause(source, options, message):
    with pytest.raises(sttm.InputError, match=message):
        sttm.read_corpus(source, **options)


@pytest.mark.parametrize("start", ["2024-03-08 09:00", "2024-11-01 23:30"])
@pytest.mark.parametrize("spelling", [None, "%a %b %d %H:%M:%S %z %Y"])
def test_days_follow_the_local_clock_through_daylight_saving(start, spelling):
    days = pd.date_range(start, periods=5, freq="D", tz="America/New_York")
    table = timed(*(days.strftime(spelling) if spelling else days))
    corpus = sttm.read_corpus(table, step="D", time_format=spelling)
    assert corpus.rows.documents.tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(corpus.times, corpus.rows.times)


@pytest.mark.parametrize(
    ("times", "step", "expected"),
    [
        (["02T01:30-04:00", "03T01:45-04:00", "03T01:15-05:00"], "1D", [0, 1, 1]),
        (["03T01:30-04:00", "03T01:15-05:00", "04T01:30-05:00"], "1D", [0, 0, 1]),
        (["03T00:30-04:00", "03T01:30-04:00", "03T01:30-05:00"], "1h", [0, 1, 2]),
        (["01T09:00Z", "02T10:00+05:30", "02T08:00-0200"], "1D", [0, 0, 1]),
    ],
)
def test_a_repeated_hour_or_another_zone_counts_the_time_that_passed(times, step, expected):
    corpus = sttm.read_corpus(timed(*(f"2024-11-{time}" for time in times)), step=step)
    assert corpus.rows.documents.tolist() == expected
