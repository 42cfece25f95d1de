"""What pictures show, with text that tries to be markup."""

from itertools import takewhile
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgba_array
from scipy.spatial.distance import pdist

import sttm
from sttm.plots.colours import colours
from sttm.plots.picture import percent, wrap
from sttm.plots.stages import stages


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
    last_row = [f"{100 * p:.0f}" for p in matrix.loc[order[-1], [*order, "end"]] if p > 0.005]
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


def test_a_likelihood_that_varies_only_by_rounding_is_plotted():
    corpus = sttm.Corpus.from_tokens([[["hello", "there"]]])
    fit = sttm.fit(sttm.STTM(3, 2), corpus, num_chains=2, num_warmup=30, num_samples=100)
    assert 0 < np.ptp(fit.to_arviz().posterior["log_likelihood"].values) < 1e-12
    assert "log_likelihood" in sttm.plot_trace(fit).svg


@pytest.mark.parametrize("name", ["states", "transitions", "timeline", "topics"])
def test_every_picture_marks_what_may_not_repeat_and_has_a_key(chats, judged, name):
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


def halves(fit):
    return {name: ["<i>", "b"][place % 2] for place, name in enumerate(fit.corpus.sequence_ids)}


@pytest.mark.parametrize("width", [378, 980])
@pytest.mark.parametrize("name", ["states", "transitions", "timeline", "topics", "groups"])
def test_every_picture_gives_whole_names_and_one_colour_to_a_state(chats, named, name, width):
    picture = getattr(sttm, f"plot_{name}")(named, *[halves(named)] * (name == "groups"))
    root = ElementTree.fromstring(picture.layout(width))
    shown = " ".join(root.itertext()).split()
    assert all(label in " ".join(shown) for label in named.state_names.values())
    drawn = {box.get("fill") for box in root.findall("{*}rect")}
    unnamed = {stage.number: stage.colour for stage in stages(chats)}
    assert [number for number in range(6) if unnamed[number] in drawn] == [0, 2, 3, 4, 5]


def test_the_lines_of_groups_follow_their_table(named):
    table = named.states_over_time(halves(named)).query("state == 'plain'")
    root = ElementTree.fromstring(sttm.plot_groups(named, halves(named)).svg)
    lines = [x.get("d") for x in root.findall("{*}path[@stroke-dasharray]")][2:]
    place = 2 * [stage.name for stage in stages(named)].index("plain")
    heights = [-float(xy.split()[1]) for line in lines[place : place + 2] for xy in line.split("L")]
    assert np.corrcoef(heights, table["share"])[0, 1] > 0.9999


# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
SIGHT = {
    "usual": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
}


@pytest.mark.parametrize(("number", "least"), [(12, 15), (20, 10)])
@pytest.mark.parametrize("sight", SIGHT)
def test_colours_lie_apart_in_cielab(number, least, sight):
    rgb = to_rgba_array(colours(list(range(number))))[:, :3]
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    to_xyz = np.array(
        [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
    )
    xyz = (linear @ np.transpose(SIGHT[sight])).clip(0, 1) @ to_xyz.T / to_xyz.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 4 / 29).T
    assert pdist(np.c_[116 * y, 500 * (x - y), 200 * (y - z)]).min() > least


@given(st.text("aW i北😀हिन्दीطلب", max_size=80), st.integers(30, 300), st.integers(1, 3))
def test_wrapping_loses_nothing_without_an_ellipsis(text, width, most):
    lines = wrap(text, width, 12, most)
    kept, whole = "".join(lines).replace(" ", ""), text.replace(" ", "")
    assert len(lines) <= most
    assert kept == whole or kept.endswith("…") and whole.startswith(kept[:-1])
