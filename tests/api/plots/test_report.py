"""What the report says."""

import re
from copy import copy
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest

import sttm
from sttm.plots.overview import overview
from sttm.plots.picture import percent, with_range
from sttm.plots.report import fit_html
from sttm.reading.account import describe


def report(fit, folder, **options):
    sttm.write_report(fit, folder / "report.html", overwrite=True, **options)
    return (folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("states", "topics", "lengths", "samples"), [(1, 1, [1], 12), (60, 70, [2000, 1], 1)]
)
def test_extreme_fits_have_a_report_of_bounded_size(tmp_path, states, topics, lengths, samples):
    generator = np.random.default_rng(0)
    corpus = sttm.Corpus.from_ids([generator.integers(9, size=(n, 2)) for n in lengths], 9)
    fit = sttm.fit(
        sttm.STTM(states, topics), corpus, num_chains=1, num_warmup=2, num_samples=samples
    )
    sttm.write_report(fit, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<article") == min(states, 50) and len(page) < 2e6
    assert ("50 largest of 60 states" in page) == (states == 60)


def test_a_notebook_shows_the_verdict_and_no_markup_of_the_users(hostile):
    html = fit_html(hostile)
    assert "Not converged" in html and "<svg" in html and "<script" not in html


@pytest.mark.parametrize(
    ("status", "agreed", "headline", "advice"),
    [
        ("converged", range(6), "each comes back in independent runs.", "passed its checks"),
        ("repeatable", [0, 1, 2, 4], "70% of the documents.", "Not agreed: states 3, 5."),
        ("too few draws", range(6), "provisional.", "Resume it"),
        ("drifting", [0], "provisional.", "longer warm-up"),
        ("too slow", range(6), "provisional.", "hardly help"),
        ("different modes", [], "none can be relied on.", "report none"),
    ],
)
def test_the_opening_follows_the_verdict_in_plain_words(
    chats, judged, status, agreed, headline, advice
):
    fit = judged(chats, status=status, agreed_states=tuple(agreed), agreed_share=0.7)
    opening = overview(fit)
    found, trust = " ".join(opening.found), " ".join(opening.trust.values())
    assert opening.headline.endswith(headline) and advice in trust
    assert opening.is_usable == (status in ("converged", "repeatable"))
    assert not re.search("chain|R-hat|posterior|ESS|draw", opening.headline + found + trust)
    named = set(map(int, re.findall(r"state (\d)", found)))
    assert named and named <= set(agreed or range(6))


def test_the_opening_names_the_true_first_and_last_states(chats):
    truth = sttm.simulate_chats(40).assign(state=chats.modal_states())
    state_of = truth.groupby("true_state")["state"].agg(lambda states: states.mode()[0])
    found = " ".join(overview(chats).found)
    assert f"open with state {state_of['greet']} " in found
    assert f"close with state {state_of['thank']} " in found
    assert re.search(
        f"state {state_of['ask']} [^)]*. is followed by state {state_of['identify']}", found
    )


def test_a_card_gives_trust_and_the_same_moves_as_the_pictures(chats, judged, tmp_path):
    fit = judged(chats, agreed_states=(0, 1, 3, 4, 5), state_support=np.arange(6) / 10)
    cards = report(fit, tmp_path).split('<article id="state-')[1:]
    matrix, summary = fit.transition_matrix(endings=True), fit.state_summary()
    assert summary["end"].max() > 0.5
    for card in cards:
        row = summary.loc[state := int(card[0])]
        assert f"{'Not agreed' if state == 2 else 'Agreed'}, with support {10 * state}%" in card
        assert with_range(row["share"], row["share_lower"], row["share_upper"]) in card
        moves = re.findall(r'href="#state-(\d)".*\n<td class="number">(\d+%)', card)
        assert moves and moves == [(to, percent(matrix.at[state, int(to)])) for to, _ in moves]


def test_one_chain_is_said_to_be_unchecked(tmp_path):
    corpus = sttm.read_corpus(sttm.simulate_chats(10))
    fit = sttm.fit(sttm.STTM(3, 3), corpus, num_chains=1, num_warmup=10, num_samples=5)
    page = report(fit, tmp_path)
    assert "nothing confirms" in page and "State not checked" in page
    assert "nan%" not in page and "ot agreed" not in page


@pytest.mark.parametrize("status", ["no states", "not assessable"])
def test_text_with_no_states_has_a_short_page(chats, judged, tmp_path, monkeypatch, status):
    fit = judged(chats, status=status)
    monkeypatch.setattr(sttm.Fit, "has_states", False)
    for page in (report(fit, tmp_path), fit_html(fit)):
        assert "No states were found" in page and "<svg" not in page and "<article" not in page
        assert ("will not help" in page) == (status == "no states")


def test_a_pooled_report_says_what_is_traced_and_smooths_once(tmp_path, monkeypatch):
    corpus, calls = sttm.read_corpus(sttm.simulate_chats(40)), []
    monkeypatch.setattr("sttm.run.short_runs._are_needed", lambda chains: True)
    options = {"num_chains": 2, "num_warmup": 2, "num_samples": 10, "num_runs": 16}
    fit = sttm.fit(sttm.STTM(8, 8), corpus, **options)
    smooth = fit.posterior.probabilities
    monkeypatch.setattr(
        fit.posterior, "probabilities", lambda *x, **y: calls.append(1) or smooth(*x, **y)
    )
    page = report(fit, tmp_path)
    assert "16 short runs, which are not plotted" in page and len(calls) == 1
    assert "best" not in page


def cells(html):
    """The text of each table row's cells."""
    rows = (re.findall(r"(?s)<t[hd]\b.*?</t[hd]>", row) for row in html.split("<tr")[1:])
    return [[unescape(re.sub("<[^>]*>", "", cell)).strip() for cell in row] for row in rows]


@pytest.fixture(scope="module")
def turns():
    """After a greeting, a bot mostly apologises and a person mostly asks. No person opens."""
    generator, rows = np.random.default_rng(0), []
    for chat in range(200):
        who = ["bot", "<b>person"][chat % 2]
        reply = "sorry " if generator.random() < [0.8, 0.3][chat % 2] else "why "
        rows += [(chat, "hello " * 4, "bot", "Ann"), (chat, reply * 4, who, f"Doctor {chat % 3}")]
    frame = pd.DataFrame(rows, columns=["sequence", "text", "who", "author"])
    corpus = sttm.read_corpus(frame, context="who", stop_words=["smith"])
    fit = sttm.fit(sttm.STTM(3, 3), corpus, num_chains=1, num_warmup=60, num_samples=9)
    return fit.with_names(fit.state_words(1).set_index("state")["word"])


def test_a_move_has_every_context_and_their_difference(turns, tmp_path):
    page = report(turns, tmp_path)
    head, *rows = cells(page.split("<article")[1])
    contexts = turns.corpus.context_names
    assert head[2:] == [
        *(f"who = {x}" for x in contexts),
        "Difference:{1} minus {0}".format(*contexts),
    ]
    assert {row[0][1:] for row in rows} >= {"sorry", "why"}
    for label, _, *shares, gap in (row for row in rows if row[0][1:] in ("sorry", "why")):
        first, second = (turns.transition_matrix(x).at["hello", label[1:]] for x in contexts)
        assert shares == [percent(first), percent(second)]
        mean, lower, upper = map(int, re.findall(r"[+-]\d+", gap.replace("−", "-")))
        # Two binomial shares of 100 trials each give a 90% interval of about 20 points.
        assert mean == round(100 * (second - first)) and 16 <= upper - lower <= 25
        assert lower < mean < upper
    starts = cells(page.split("<tbody>")[1])
    assert ["who = <b>person", "–", "–", "–", "–"] in starts and len(starts) == 3


def test_states_are_broken_down_by_likely_columns_or_those_asked_for(turns, tmp_path):
    def tables(**options):
        page = report(turns, tmp_path, **options).split('id="transitions"')[0]
        return [cells(table) for table in page.split('<figure class="grid">')[1:]]

    who, author = tables()
    assert who[0][1:] == ["<b>person (100)", "bot (300)"] and author[0][1] == "Ann (200)"
    shares = turns.states_by("who")["bot"]
    assert {row[0][1:]: row[2] for row in who[1:]} == dict((100 * shares).map("{:.0f}".format))
    assert tables(by="author") == [author] and tables(by=[]) == []
    with pytest.raises(sttm.InputError, match="absent"):
        sttm.write_report(turns, tmp_path / "other.html", by="absent")
    assert not (tmp_path / "other.html").exists()


def test_a_fit_that_kept_no_columns_is_broken_down_by_its_contexts(chats, tmp_path):
    older = copy(chats)
    older.corpus = replace(chats.corpus, columns={})
    first, second = (report(x, tmp_path).split('<figure class="grid">')[1] for x in (chats, older))
    assert cells(first) == cells(second) and cells(first)[0][0].startswith("speaker")


def test_the_report_says_how_data_was_read_and_can_keep_it_confidential(turns, tmp_path):
    page, private = report(turns, tmp_path), report(turns, tmp_path, num_examples=0)
    assert all(sentence in unescape(page) for _, sentence in describe(turns.corpus))
    for secret in ("Doctor", "smith", "hello hello"):
        assert secret in page and secret not in private


def test_the_opening_gives_names_and_says_that_they_join_states(named):
    found = " ".join(overview(named).found)
    assert "“<b>$x$ & #co” (state 0)" in found and "6 kinds. Shared names join them into 5" in found
