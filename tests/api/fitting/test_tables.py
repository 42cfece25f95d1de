from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sttm
from sttm.validation.agreement.alignment import relabel

TABLES = [
    "state_probabilities",
    "states",
    "state_summary",
    "transitions",
    "transition_matrix",
    "start_probabilities",
    "dwell_times",
    "state_topics",
    "state_words",
    "topic_words",
    "topic_summary",
    "typical_documents",
    "sequence_features",
    "forecast",
]


def test_wide_intervals_hold_the_planted_values(fitted, truth):
    # Five 99.9% intervals: a false alarm about once in 100, for a fresh corpus.
    expected = {
        "transitions": truth.pi[0, :2].ravel(),
        "start_probabilities": truth.pi[0, 2],
        "dwell_times": [5, 2],
    }
    for name, values in expected.items():
        table = getattr(fitted, name)(prob=0.999)
        assert ((table["lower"] < values) & (values < table["upper"])).all(), name


def test_an_interval_has_the_width_of_its_counts(fitted):
    row = fitted.transitions().iloc[0]
    leaving = fitted.posterior.transitions[0, 0].sum()
    binomial = 2 * 1.645 * np.sqrt(row["mean"] * (1 - row["mean"]) / leaving)
    assert row["upper"] - row["lower"] == pytest.approx(binomial, rel=0.25)


def test_a_word_that_every_state_uses_does_not_lead(fitted):
    assert fitted.state_summary(2)["words"].tolist() == ["price cost", "hello hi"]
    assert "the" not in fitted.topic_words(3)["word"].tolist()
    words = fitted.state_words(100).query("state == 1")
    assert "price" not in words["word"].tolist()
    assert words["rank"].tolist() == list(range(1, len(words) + 1))


def test_a_word_that_never_occurs_has_positive_probability(fitted):
    emissions = fitted.parameters().emissions
    assert (emissions[:, -1] > 0).all()
    assert emissions.sum(axis=1) == pytest.approx(1)


def test_typical_documents_belong_to_their_state_and_differ(fitted):
    table = fitted.typical_documents(2)
    states = fitted.states().set_index(["sequence", "time"])["state"]
    assert states[list(zip(table["sequence"], table["time"], strict=True))].tolist() == [0, 0, 1, 1]
    assert table["text"].is_unique


def test_an_emptied_document_keeps_its_id_in_every_table():
    rows = {"sequence": ["007"] * 3, "time": [5, 9, 10], "text": ["hello", "the", "bye"]}
    corpus = sttm.read_corpus(pd.DataFrame(rows), stop_words=["the"])
    fit = sttm.fit(sttm.STTM(2, 2), corpus, num_warmup=5, num_samples=5)
    ids = [("007", 5), ("007", 9), ("007", 10)]
    assert fit.state_probabilities().index.tolist() == ids
    for table in (fit.states(), fit.predict(corpus)):
        assert list(zip(table["sequence"], table["time"], strict=True)) == ids


def test_labels_permuted_at_every_draw_change_no_table(fitted):
    records, generator = deepcopy(fitted.records), np.random.default_rng(0)
    for series in (record.series[name] for record in records for name in ("watched", "full")):
        arrays = series.arrays
        labels = np.array([generator.permutation(2) for _ in arrays["states"]])
        arrays["states"][:] = np.take_along_axis(labels, arrays["states"], axis=1)
        arrays["transitions"] = relabel(arrays["transitions"], labels, 2, -2, -1)
        arrays["state_topics"] = relabel(arrays["state_topics"], labels, 2, 1)
    permuted = sttm.Fit(fitted.recorder, records)
    assert str(permuted.diagnose()) == str(fitted.diagnose())
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(permuted, name)(), getattr(fitted, name)())


def test_a_chain_in_another_mode_is_left_out_and_the_note_says_so(fitted):
    records = deepcopy(fitted.records)
    odd = (fitted.summary_chains[0] + 1) % 4
    for series in (records[odd].series["watched"], records[odd].series["full"]):
        series.arrays["states"][:] = np.arange(fitted.corpus.num_documents) % 2
    split = sttm.Fit(fitted.recorder, records)
    assert split.posterior.mixing.status == "different modes" and not split.diagnose().converged
    assert set(split.summary_chains) == {0, 1, 2, 3} - {odd}
    assert "of 4, which match" in split.summary_note
    moved = split.state_probabilities() - fitted.state_probabilities()
    assert moved.abs().mean(axis=None) < 0.005


def test_each_context_has_its_own_transitions(with_contexts):
    assert (with_contexts.transition_matrix("a")[0] > 0.8).all()
    assert (with_contexts.transition_matrix("b")[1] > 0.7).all()
    assert with_contexts.transition_matrix()[0].between(0.55, 0.85).all()
    assert with_contexts.transitions()["context"].tolist() == ["a"] * 4 + ["b"] * 4
    with pytest.raises(sttm.InputError, match="no context 'c'.*'a', 'b'"):
        with_contexts.transition_matrix("c")
    with pytest.raises(sttm.InputError, match="prob must lie between 0 and 1, not 'a'"):
        with_contexts.transitions("a")


def test_topics_are_identified_only_when_the_states_tell_them_apart(fitted, corpus):
    assert fitted.topic_summary()["agreement"].min() > 0.8
    assert fitted.diagnose().topics_identified
    loose = sttm.fit(sttm.STTM(1, 3, alpha=5, beta=0.05), corpus, num_warmup=200, num_samples=20)
    assert not loose.diagnose().topics_identified
    assert "Topics are not identified" in str(loose.diagnose())


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.lists(
        st.lists(st.lists(st.integers(0, 2), max_size=3), min_size=1, max_size=3),
        min_size=1,
        max_size=3,
    ),
    st.integers(1, 4),
    st.integers(1, 3),
    st.integers(1, 6),
    st.sampled_from([None, 1e-9, 1e6]),
)
def test_every_table_is_whole_on_any_small_problem(sequences, states, topics, samples, prior):
    corpus, model = (
        sttm.Corpus.from_ids(sequences, 3),
        sttm.STTM(states, topics, prior, prior, prior),
    )
    fit = sttm.fit(model, corpus, num_chains=2, num_warmup=0, num_samples=samples)
    for name in TABLES:
        unbounded = {"state_summary": ["dwell"], "dwell_times": ["median", "lower", "upper"]}
        table, dwell = getattr(fit, name)(), unbounded.get(name, [])
        assert table.drop(columns=dwell).notna().all(axis=None), name
        assert not (table[dwell] > max(map(len, sequences))).any(axis=None)
    for table in (fit.transition_matrix(endings=True), fit.forecast(steps=3, endings=True)):
        assert table.sum(axis=1).to_numpy() == pytest.approx(1) and (table >= 0).all(axis=None)
    summary = fit.state_summary()
    assert summary["end"] @ summary["documents"] == pytest.approx(len(sequences))
    assert fit.predictive_check(2).notna().all(axis=None)
    assert fit.state_probabilities().sum(axis=1).to_numpy() == pytest.approx(1)
    assert fit.transition_matrix().sum(axis=1).to_numpy() == pytest.approx(1)
    assert not fit.diagnose().converged


def test_a_closing_state_lasts_as_long_as_it_is_seen_to(tmp_path):
    chats = [[["hello"] * 4] * 2 + [["bye"] * 4] * (1 + number % 2) for number in range(100)]
    corpus = sttm.Corpus.from_tokens(chats)
    fit = sttm.fit(sttm.STTM(2, 2), corpus, num_chains=1, num_warmup=60, num_samples=20)
    summary = fit.state_summary().set_index("words")
    assert summary["run_length"].to_dict() == pytest.approx({"hello": 2, "bye": 1.5})
    assert np.isnan(summary.loc["bye", "dwell"])
    sttm.write_report(fit, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Lasts 1.5 documents on average." in page
    assert "Lasts 2.0 documents on average." in page


def test_a_long_sequence_elsewhere_does_not_excuse_a_closing_states_dwell_time():
    chats = [[["hello"] * 4] + [["bye"] * 4] * 2] * 40 + [[["hello"] * 4, ["bye"] * 4] * 2]
    corpus = sttm.Corpus.from_tokens([*chats, [["hello"] * 4] * 500])
    fit = sttm.fit(sttm.STTM(2, 2), corpus, num_chains=1, num_warmup=60, num_samples=20)
    assert fit.state_summary().set_index("words")["dwell"].isna().to_dict() == {
        "hello": False,
        "bye": True,
    }


def test_endings_are_shown_beside_moves(tmp_path):
    hello, bye = ["hello"] * 6, ["bye"] * 6
    corpus = sttm.Corpus.from_tokens([[hello, hello, bye]] * 60 + [[hello, bye, hello, bye]] * 20)
    fit = sttm.fit(sttm.STTM(2, 2), corpus, num_chains=1, num_warmup=60, num_samples=20)
    ends = pytest.approx([0, 0.8])
    assert fit.state_summary()["end"].tolist() == fit.dwell_times()["end"].tolist() == ends
    assert fit.transitions()["end"].tolist() == pytest.approx([0, 0, 0.8, 0.8])
    whole = fit.transition_matrix(endings=True).loc[1].to_dict()
    assert whole == pytest.approx({0: 0.2, 1: 0, "end": 0.8}, abs=0.01)

    # From "hello" the end comes after "bye", 5 times in 8, and so no sooner than the second step.
    opened = sttm.Corpus.from_tokens([[hello]])
    soon = [fit.forecast(opened, steps, endings=True)["end"][0] for steps in (1, 2)]
    assert soon == pytest.approx([0, 0.8 * 5 / 8], abs=0.01)
    for table in (fit.transition_matrix().round(2), fit.forecast()):
        assert list(table) == [0, 1] and "80% after" in str(table)
        assert "80% after" in table._repr_html_()

    assert "1 to end: 80%" in sttm.plot_states(fit).svg and ">80%<" in fit._repr_html_()
    assert ">80<" in sttm.plot_transitions(fit).svg
    sttm.write_report(fit, tmp_path / "report.html")
    assert 'sequence ends</th>\n<td class="number">80% <' in (tmp_path / "report.html").read_text()


def test_few_stored_draws_give_probabilities_near_those_of_many(fitted):
    documents = [[[word] for word in ("the", "bye", "pay", "hi")]] * 20
    doubtful = sttm.Corpus.from_tokens(documents, fitted.corpus.vocabulary).to_ids()
    corpus = sttm.Corpus.from_ids(fitted.corpus.to_ids() + doubtful, fitted.corpus.vocabulary)
    short, long = (
        sttm.fit(sttm.STTM(2, 2), corpus, num_chains=1, num_warmup=200, num_samples=samples)
        for samples in (8, 2000)
    )
    unsure = np.arange(320, 400).reshape(20, 4)[:, :2].ravel()
    truth = long.posterior.pool.memberships()[unsure, 0]
    smooth = short.state_probabilities().to_numpy()
    # Over 100 seeds this error was 0.033 +- 0.009, and that of counting 8 draws 0.16 +- 0.02.
    # The limit is five deviations out: a false alarm less than once in 1,000.
    assert np.sqrt(np.mean((smooth[unsure, 0] - truth) ** 2)) < 0.08
    assert short.states()["state"].tolist() == smooth.argmax(axis=1).tolist()
    assert short.states()["probability"].tolist() == smooth.max(axis=1).tolist()


def test_changing_a_table_changes_no_later_one(fitted):
    table = fitted.state_probabilities()
    table.iloc[:] = 0
    assert fitted.state_probabilities().sum(axis=1).to_numpy() == pytest.approx(1)
