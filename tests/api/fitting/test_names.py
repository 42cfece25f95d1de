"""Names of states, and states that one name joins."""

import pickle

import numpy as np
import pandas as pd
import pytest

import sttm
from sttm.results.names import Naming

NAMES = {0: "=ask", 2: "p_1"}
TABLES = [
    *("states", "steps", "state_probabilities", "state_summary", "transitions", "dwell_times"),
    *("transition_matrix", "start_probabilities", "state_topics", "state_words", "forecast"),
    *("typical_documents", "state_observations"),
]


@pytest.fixture(scope="module")
def chats():
    return sttm.read_corpus(sttm.simulate_chats(30), observed=["speaker"])


@pytest.fixture(scope="module", params=["chains", "short runs"])
def plain(request, chats):
    runs = 16 if request.param == "short runs" else 0
    options = {"num_chains": 2, "num_warmup": 60, "num_samples": 20, "num_runs": runs}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sttm.run.short_runs._are_needed", lambda chains: True)
        fit = sttm.fit(sttm.STTM(5, 6), chats, **options)
    assert (fit.num_runs, fit.num_states) == (runs, 5)
    return fit


@pytest.fixture(scope="module")
def merged(plain):
    return plain.with_names({1: "both", 3: "both"})


def summed(table):
    """Add up five columns of fitted states as `merged` does."""
    return np.asarray(table) @ np.eye(4)[[0, 1, 2, 1, 3]]


def test_names_stand_where_numbers_stood_and_nothing_else_changes(plain):
    named, labels = plain.with_names(NAMES), {n: NAMES.get(n, str(n)) for n in range(5)}
    assert plain.state_labels == (0, 1, 2, 3, 4)
    for method in TABLES:
        expected = getattr(plain, method)()
        for column in {"state", "from", "to", "path"} & set(expected):
            expected[column] = expected[column].map(labels)
        expected = expected.rename(columns=labels | {f"p_{n}": f"p_{x}" for n, x in labels.items()})
        if expected.index.name in ("state", "from"):
            expected = expected.rename(labels)
        pd.testing.assert_frame_equal(getattr(named, method)(), expected)
    assert {"share_=ask", "last_p_1", "transition_=ask_p_1"} < set(named.sequence_features())
    assert named.predictive_check(2)["statistic"].str.contains("=ask -> ").any()
    assert named.diagnose().table.index.str.startswith("word[=ask, ").any()
    assert named.diagnose().agreed_states == tuple(map(labels.get, plain.diagnose().agreed_states))
    both = sttm.compare(named, plain)
    assert list(zip(both["other_state"], both["state"], strict=True)) == list(labels.items())


def test_a_union_has_the_documents_and_moves_of_its_states(plain, merged):
    assert merged.state_labels == ("0", "both", "2", "4")
    assert merged.state_numbers == (0, 1, 2, 4)
    assert np.allclose(merged.state_probabilities(), summed(plain.state_probabilities()))
    summary = merged.state_summary()
    assert np.allclose(summary["share"], summed(plain.state_summary()["share"]))
    assert np.allclose(summary["start"], summed(plain.state_summary()["start"]))
    moves, alone = merged.transition_matrix(), ["0", "2", "4"]
    assert np.allclose(moves.loc[alone], summed(plain.transition_matrix())[[0, 2, 4]])
    counts = summed(plain.posterior.transitions[0, [1, 3]].sum(axis=0))
    assert np.allclose(moves.loc["both"], counts / counts.sum(), atol=0.02)
    assert list(summary.loc[alone, "support"]) == list(plain.state_summary()["support"][[0, 2, 4]])
    for method in TABLES:
        assert "both" in getattr(merged, method)().to_csv()


def test_new_data_meets_the_fitted_model_and_not_a_lumped_one(plain, merged, chats):
    new = sttm.read_corpus(sttm.simulate_chats(4, seed=1), like=chats)
    assert merged.score(new).log_likelihood == plain.score(new).log_likelihood
    assert np.allclose(merged.forecast(new, 3), summed(plain.forecast(new, 3)))
    ours, theirs = merged.predict(new), plain.predict(new)
    assert np.allclose(ours.filter(regex="^p_"), summed(theirs.filter(regex="^p_")))
    assert list(ours["path"]) == [["0", "both", "2", "both", "4"][n] for n in theirs["path"]]


def test_joining_states_leaves_the_verdict_as_it_was(plain):
    one = plain.with_names(dict.fromkeys(range(5), "all"))
    assert (one.num_states, one.has_states) == (1, True)
    assert one.diagnose().status == plain.diagnose().status
    assert "join the 5 fitted states into 1" in one.diagnose().notes[-1]


def test_names_change_part_and_go(plain, merged):
    assert merged.with_names({"Both": "new", "4": "last"}).state_names == {
        1: "new",
        3: "new",
        4: "last",
    }
    assert merged.with_names({3: "3"}).state_labels == ("0", "both", "2", "3", "4")
    assert merged.with_names({1: "1", 3: "3"}) is merged.without_names() is plain


def test_names_are_saved_and_resumed(fitted, tmp_path):
    named = fitted.with_names({1: "挨拶"})
    named.save(tmp_path / "fit.nc")
    loaded = sttm.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.state_words(), named.state_words())
    longer = loaded.resume(4, checkpoint=tmp_path / "longer.nc")
    for fit in (longer, sttm.load(tmp_path / "longer.nc"), pickle.loads(pickle.dumps(named))):
        assert fit.state_names == {1: "挨拶"}


def test_a_name_follows_its_documents_or_else_is_reported_lost(fitted):
    naming = Naming.of({0: "price", 1: "hello"}, fitted.posterior)
    swapped = naming._replace(members=naming.members[:, ::-1])
    assert fitted.under(swapped).state_names == {0: "hello", 1: "price"}
    naming.members[:, 1] = np.roll(naming.members[:, 1], 3)
    with pytest.warns(UserWarning, match="none is like the one called 'hello'"):
        longer = fitted.under(naming).resume()
    assert longer.state_labels == ("price", "1")
    assert "'hello'" in longer.diagnose().notes[-1]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({2: "x"}, "no state 2. Its states are 0 to 1"),
        ({-1: "x"}, "no state -1"),
        ({True: "x"}, "no state True"),
        ({"hello": "x"}, "no state 'hello'"),
        ({0: " \u200b"}, "must be some text"),
        ({0: None}, "must be some text"),
        ({0: "1"}, "number of state 1"),
        ({0: "End"}, "use 'end' themselves"),
        ({0: "a\nb"}, "control character"),
        ({0: "a\x1b[2J"}, "control character"),
        ({0: "x" * 61}, "past the limit of 60"),
        ({0: "the ask", 1: "The  Ask"}, "only in case or spaces"),
        ({0: "a", "0": "b"}, "named both 'a' and 'b'"),
        ({0: "a", 1: "a_a"}, "spelt alike"),
        (["a", "b"], "come as a dict"),
    ],
)
def test_bad_names_are_refused(fitted, names, message):
    with pytest.raises(sttm.InputError, match=message):
        fitted.with_names(names)
