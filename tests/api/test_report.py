"""Pictures and the report, with text that tries to be markup."""

import re
import shutil
from copy import copy
from dataclasses import replace
from itertools import takewhile
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import sttm
from sttm.plots.overview import overview
from sttm.plots.picture import percent, with_range
from sttm.plots.report import fit_html
from sttm.plots.stages import stages

SCRIPT = "<script>window.ran=1</script>"
WORDS = [SCRIPT, "$x$", "北京", "हिन्दी", "a&b\x00", "W" * 300]


@pytest.fixture(scope="module")
def hostile():
    """Every sequence goes through the words in turn, with one word to a state."""
    frame = pd.DataFrame(
        [(f'"><img src=x>{m}', f"{word} " * 5, SCRIPT) for m in range(20) for word in WORDS],
        columns=["sequence", "text", "<b>"],
    )
    corpus = sttm.read_corpus(frame, context="<b>", tokenizer=str.split)
    return sttm.fit(sttm.STTM(12, 12), corpus, num_chains=2, num_warmup=100, num_samples=20)


@pytest.fixture(scope="module")
def crowded():
    corpus = sttm.read_corpus(sttm.simulate_chats(40))
    return sttm.fit(sttm.STTM(30, 30), corpus, num_chains=2, num_warmup=10, num_samples=12)


@pytest.fixture(scope="module")
def chats():
    corpus = sttm.read_corpus(sttm.simulate_chats(40), context="speaker")
    return sttm.fit(sttm.STTM(6, 6), corpus, num_chains=2, num_warmup=100, num_samples=20)


def judged(fit, **verdict):
    """The same fit under another verdict."""
    other = copy(fit)
    other._diagnosis = replace(fit.diagnose(), **verdict)
    return other


def report(fit, folder, **options):
    sttm.write_report(fit, folder / "report.html", overwrite=True, **options)
    return (folder / "report.html").read_text("utf-8")


def texts(picture):
    return [node.text for node in ElementTree.fromstring(picture.svg).findall(".//{*}text")]


@pytest.mark.parametrize("name", ["states", "transitions", "timeline", "topics"])
def test_pictures_are_valid_svg_in_which_words_stay_text(hostile, name):
    shown = " ".join(filter(None, texts(getattr(sttm, f"plot_{name}")(hostile))))
    assert all(word in shown for word in ("<script>", "$x$", "北京", "हिन्दी"))


def test_states_are_listed_from_early_to_late(hostile):
    times = hostile.states().groupby("state")["time"].mean()
    listed = times[[stage.state for stage in stages(hostile) if stage.state in times]]
    assert listed.is_monotonic_increasing and listed.nunique() > 3


def test_arrows_and_cells_show_the_fitted_transitions(crowded):
    arrows = ElementTree.fromstring(sttm.plot_states(crowded).svg).findall(".//{*}title")
    labels, matrix = [arrow.text for arrow in arrows], crowded.transition_matrix(endings=True)
    for source, row in matrix.iterrows():
        likeliest = row.drop(source).nlargest(1, keep="all").items()
        assert {f"{source} to {target}: {percent(p)}" for target, p in likeliest} & {*labels}

    order = [stage.state for stage in stages(crowded)]
    *moves, end = matrix.loc[order[-1], [*order, "end"]]
    last_row = [f"{100 * p:.0f}" for p in [p for p in moves if p >= 0.045] + [end] * (end >= 0.005)]
    cells = texts(sttm.plot_transitions(crowded))
    assert list(takewhile(str.isdigit, reversed(cells)))[::-1] == last_row


def test_a_timeline_shows_the_sequences_asked_for(crowded):
    path = crowded.states().query("sequence == 'chat-007'")["state"].astype(str).tolist()
    shown = texts(sttm.plot_timeline(crowded, ["chat-007"]))
    assert shown[shown.index("chat-007") + 1 :] == path
    with pytest.raises(sttm.InputError, match="no sequence 'absent'"):
        sttm.plot_timeline(crowded, ["absent"])


def test_a_timeline_takes_a_numeric_id_from_a_table():
    corpus = sttm.Corpus.from_tokens([[["a"]], [["b"], ["a"]]])
    fit = sttm.fit(sttm.STTM(1, 1), corpus, num_chains=1, num_warmup=1, num_samples=1)
    assert texts(sttm.plot_timeline(fit, fit.states()["sequence"].iloc[-1]))[-3:] == ["1", "0", "0"]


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


def test_a_likelihood_that_varies_only_by_rounding_is_plotted():
    corpus = sttm.Corpus.from_tokens([[["hello", "there"]]])
    fit = sttm.fit(sttm.STTM(3, 2), corpus, num_chains=2, num_warmup=30, num_samples=100)
    assert 0 < np.ptp(fit.to_arviz().posterior["log_likelihood"].values) < 1e-12
    assert "log_likelihood" in sttm.plot_trace(fit).svg


def test_a_notebook_shows_the_verdict_and_no_markup_of_the_users(hostile):
    html = fit_html(hostile)
    assert "Not converged" in html and "<svg" in html and "<script" not in html


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if (program := next(found, None)) is None:
        pytest.skip("no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


OVERLAPPING_LABELS = """() => [...document.querySelectorAll('.wide > svg')].flatMap(svg => {
    const labels = [...svg.querySelectorAll(':scope > text, :scope > svg')].map(node => {
        const [x, y, width, height] = ['x', 'y', 'width', 'height'].map(n => +node.getAttribute(n));
        return [node.textContent, node.tagName == 'svg' ? {x, y, width, height} : node.getBBox()];
    });
    const meet = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width
        && a.y < b.y + b.height && b.y < a.y + a.height;
    return labels.flatMap(([text, a], i) =>
        labels.slice(0, i).filter(([, b]) => meet(a, b)).map(([other]) => [text, other]));
})"""


@pytest.mark.parametrize("name", ["hostile", "crowded"])
def test_the_report_in_a_browser(browser, request, tmp_path, name):
    fit, path = request.getfixturevalue(name), tmp_path / "report.html"
    sttm.write_report(fit, path, title=SCRIPT)
    # Without the page's own policy, which would hide any fault in the escaping.
    page = browser.new_context(offline=True, bypass_csp=True).new_page()
    requested = []
    page.on("request", lambda sent: requested.append(sent.url))
    page.goto(path.as_uri())

    assert [url for url in requested if not url.startswith("data:")] == [path.as_uri()]
    assert page.locator("script").count() == 0 and page.inner_text("h1") == SCRIPT
    assert page.inner_text("h1 + #overview").startswith(overview(fit).headline)
    assert page.inner_text("#verdict").startswith(fit.diagnose().verdict)
    assert page.locator("article").count() == fit.num_states
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True, True]
    assert page.evaluate("[...document.links].every(a => document.querySelector(a.hash))")
    assert page.evaluate(OVERLAPPING_LABELS) == []
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_move_names_the_context_of_the_next_document(tmp_path):
    rows = [("hello " * 4, "agent"), ("broken " * 4, "customer")]
    frame = pd.DataFrame([(m, *row) for m in range(50) for row in rows])
    corpus = sttm.read_corpus(frame.set_axis(["sequence", "text", "who"], axis=1), context="who")
    fit = sttm.fit(sttm.STTM(2, 2), corpus, num_chains=1, num_warmup=60, num_samples=5)
    sttm.write_report(fit, tmp_path / "report.html")
    greeting = (tmp_path / "report.html").read_text("utf-8").split("<article")[1]
    assert "100% with who = <bdi>agent" in greeting
    assert "mostly with who = <bdi>customer" in greeting.split("Next:")[1].split("href")[1]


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
def test_the_opening_follows_the_verdict_in_plain_words(chats, status, agreed, headline, advice):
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


@pytest.mark.parametrize("name", ["states", "transitions", "timeline", "topics"])
def test_every_picture_marks_what_may_not_repeat_and_has_a_key(chats, name):
    def dashed(**verdict):
        picture = getattr(sttm, f"plot_{name}")(judged(chats, **verdict))
        nodes = list(ElementTree.fromstring(picture.svg))
        chips = zip(nodes, nodes[1:], strict=False)
        return {label.text.split(":")[0] for box, label in chips if box.get("stroke-dasharray")}

    everything = {"agreed_states": tuple(range(6)), "agreed_topics": tuple(range(6))}
    assert dashed(**everything) == set()
    assert dashed(**everything | {"agreed_states": (0, 1, 3, 4, 5)}) == {"2", "State not agreed"}
    marked = dashed(**everything | {"agreed_topics": (0, 1, 2, 3, 5)})
    assert marked == ({"4", "Topic not identified"} if name == "topics" else set())


def test_a_card_gives_trust_and_the_same_moves_as_the_pictures(chats, tmp_path):
    fit = judged(chats, agreed_states=(0, 1, 3, 4, 5), state_support=np.arange(6) / 10)
    cards = report(fit, tmp_path).split('<article id="state-')[1:]
    matrix, summary = fit.transition_matrix(endings=True), fit.state_summary()
    assert summary["end"].max() > 0.5
    for card in cards:
        row = summary.loc[state := int(card[0])]
        assert f"{'Not agreed' if state == 2 else 'Agreed'}, with support {10 * state}%" in card
        assert with_range(row["share"], row["share_lower"], row["share_upper"]) in card
        moves = re.findall(r"state (\d)</a>[^,]*, (\d+%)", card)
        assert moves and moves == [(to, percent(matrix.at[state, int(to)])) for to, _ in moves]


def test_one_chain_is_said_to_be_unchecked(tmp_path):
    corpus = sttm.read_corpus(sttm.simulate_chats(10))
    fit = sttm.fit(sttm.STTM(3, 3), corpus, num_chains=1, num_warmup=10, num_samples=5)
    page = report(fit, tmp_path)
    assert "nothing confirms" in page and "State not checked" in page
    assert "nan%" not in page and "ot agreed" not in page


@pytest.mark.parametrize("status", ["no states", "not assessable"])
def test_text_with_no_states_has_a_short_page(chats, tmp_path, monkeypatch, status):
    fit = judged(chats, status=status)
    monkeypatch.setattr(sttm.Fit, "has_states", False)
    for page in (report(fit, tmp_path), fit_html(fit)):
        assert "No states were found" in page and "<svg" not in page and "<article" not in page
        assert ("will not help" in page) == (status == "no states")


def test_a_pooled_report_says_what_is_traced_and_smooths_once(tmp_path, monkeypatch):
    corpus, calls = sttm.read_corpus(sttm.simulate_chats(40)), []
    options = {"num_chains": 2, "num_warmup": 0, "num_samples": 10, "num_runs": 16}
    fit = sttm.fit(sttm.STTM(8, 8), corpus, **options)
    smooth = fit.posterior.probabilities
    monkeypatch.setattr(
        fit.posterior, "probabilities", lambda *x, **y: calls.append(1) or smooth(*x, **y)
    )
    page = report(fit, tmp_path)
    assert "16 short runs, which are not plotted" in page and len(calls) == 1
    assert "best" not in page
