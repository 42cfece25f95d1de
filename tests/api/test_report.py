"""Pictures and the report, with text that tries to be markup."""

import shutil
from itertools import takewhile
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import sttm
from sttm.plots.picture import percent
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
    assert page.inner_text("h1 + #verdict").startswith(fit.diagnose().verdict)
    assert page.locator("article").count() == fit.model.num_states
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
    assert "if the next has who = <bdi>customer" in greeting.split("Next:")[1].split("href")[1]
