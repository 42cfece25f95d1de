"""Comparisons between groups of sequences."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import sttm
from sttm.results.ratios import Counts, Ratios

HALVES = pd.Series(["a"] * 20 + ["b"] * 20)


def quick_fit(corpus, num_states=2):
    return sttm.fit(sttm.STTM(num_states, 3), corpus, num_chains=2, num_warmup=60, num_samples=10)


@pytest.fixture(scope="module")
def orders():
    """Each state has a word of its own. Half of the sequences go round them the other way."""
    generator, rows = np.random.default_rng(0), []
    for number in range(60):
        turn = [1, -1][number % 2]
        path = generator.integers(3) + np.cumsum(generator.choice([turn, 0], 12, p=[0.7, 0.3]))
        rows += [(f"{number:03}", f"w{s % 3} " * 6, turn, t % 2) for t, s in enumerate(path)]
    return pd.DataFrame(rows, columns=["sequence", "text", "turn", "speaker"])


@pytest.fixture(scope="module")
def turning(orders):
    fit = quick_fit(sttm.read_corpus(orders), 3)
    return fit.with_names(fit.state_summary(1)["words"])


def test_a_planted_difference_is_found_and_measured_as_by_hand(orders, turning):
    table = turning.compare_groups("turn")
    found = table[table["p_adjusted"] <= 0.05]
    assert len(found) == 6 and (found["kind"] == "transition").all()
    assert (found["state"] != found["to"]).all() and found["agreed"].all()
    words = orders.assign(state=orders["text"].str[:2])
    words["to"] = words.groupby("sequence")["state"].shift(-1)
    moves = pd.crosstab([words["turn"], words["state"]], words["to"], normalize="index")
    for row in table.query("kind == 'transition'").itertuples():
        by_hand = [moves.at[(int(x), row.state), row.to] for x in (row.group, row.other_group)]
        assert [row.value, row.other_value] == pytest.approx(by_hand, abs=1e-3)
        assert row.lower < row.difference < row.upper

    # With sequences of one length and sure states, a share's interval is Student's.

    shares = words["state"].eq("w0").groupby([words["turn"], words["sequence"]]).mean()
    expected = ttest_ind(shares[1], shares[-1], equal_var=False).confidence_interval(0.9)
    row = table.query("kind == 'share' and state == 'w0'").iloc[0]
    assert (row["group"], row["sequences"]) == ("1", 30)
    assert [row["lower"], row["upper"]] == pytest.approx(expected, abs=1e-4)


def test_doubt_about_states_widens_an_interval_and_can_undo_a_finding():
    codes, y = np.repeat([0, 1], 20), np.random.default_rng(0).normal(size=(40, 1)) + 10
    y[20:] += 2
    n = Counts(np.ones((40, 1)), np.full((2, 2, 1), 20.0))
    sums, of = y.reshape(1, 2, 20, 1).sum(axis=2).repeat(2, axis=0), np.zeros(1, int)
    swing = np.array([[[0], [40]], [[0], [-40]]])
    sure, unsure = (Ratios(Counts(y, x), n, of, codes) for x in (sums, sums + swing))
    variances = [x.errors_of_differences().sizes.item() ** 2 for x in (sure, unsure)]
    assert variances[1] - variances[0] == pytest.approx(4)
    assert sure.adjusted_p_values(999, 0) == 0.001 and unsure.adjusted_p_values(999, 0) > 0.2


@pytest.mark.parametrize("sizes", [(20, 20), (4, 36), (10, 10, 20)])
def test_random_groups_seldom_differ(sizes):
    """Counts are rare and clustered. At a true rate of 5%, each case fails 1 time in 2,000."""
    generator, found = np.random.default_rng(0), 0
    y = generator.poisson(generator.gamma(0.5, np.geomspace(0.2, 5, 30), (40, 30))).astype(float)
    n = y.sum(axis=1, keepdims=True)
    for seed in range(200):
        codes = generator.permutation(np.repeat(range(len(sizes)), sizes))
        counts = (Counts(x, (np.eye(len(sizes))[codes].T @ x)[None]) for x in (y, n))
        found += Ratios(*counts, np.zeros(30, int), codes).adjusted_p_values(99, seed).min() <= 0.05
    assert found <= 21


def test_three_sequences_against_three_can_show_nothing(turning):
    table = turning.compare_groups({n: n % 2 for n in range(6)})
    assert table["p_adjusted"].min() > 0.05  # One shuffle in ten gives the same two groups.
    assert "for want of a group: 54 sequences" in table.attrs["note"]


def test_the_note_doubts_p_only_where_a_group_is_much_the_smaller(turning):
    for size, is_doubted in ((10, True), (30, False)):
        note = turning.compare_groups({n: n < size for n in range(60)}).attrs["note"]
        assert ("p is too small" in note) == is_doubted


def test_ids_and_labels_match_however_they_are_written(orders, turning):
    expected = turning.compare_groups({f"{n:03}": ["No", "Yes"][n % 2] for n in range(60)})
    untidy = pd.Series({n: ["No", "Yes"][n % 2] for n in range(59, -1, -1)} | {3: " yes", 99: "?"})
    by_document = orders.set_index("sequence")["turn"].map({1: "No", -1: "Yes"})
    for groups in (untidy, untidy.set_axis(untidy.index.astype(float)), by_document):
        pd.testing.assert_frame_equal(turning.compare_groups(groups), expected)
    assert "does not have: 1." in turning.compare_groups(untidy).attrs["note"]


def test_every_pair_of_ordered_groups_is_compared(fitted):
    sizes = pd.Series(pd.cut(np.arange(40), 3, labels=["low", "mid", "high"]))
    pairs = set(fitted.compare_groups(sizes)[["group", "other_group"]].itertuples(index=False))
    assert pairs == {("mid", "low"), ("high", "low"), ("high", "mid")}


def test_states_over_time_are_the_shares_bin_by_bin(orders, turning):
    table = turning.states_over_time("turn", 4).set_index(["group", "bin", "state"])
    keys = [orders["turn"].astype(str), orders.groupby("sequence").cumcount() // 3]
    expected = pd.crosstab(keys, orders["text"].str[:2], normalize="index").stack()
    assert np.allclose(table["share"], expected[table.index], atol=1e-3)
    assert ((table["lower"] < table["share"]) & (table["share"] < table["upper"])).all()
    # Bins that are finer than the documents share them.
    means = turning.states_over_time("turn", 25).groupby(["group", "state"])["share"].mean()
    assert np.allclose(means, table.groupby(["group", "state"])["share"].mean())


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (HALVES.add_prefix("chat"), "No id of the groups is one of the fit's"),
        (pd.concat([HALVES, pd.Series({7: "b"})]), "Sequence '7' is in two groups"),
        (HALVES[:20], "takes two groups"),
        (HALVES[:21], "The group 'b' has one sequence"),
        (pd.Series(np.arange(40) / 7), "40 groups, past the limit of 20"),
        (pd.Series(["a", "b"] * 160), "indexed by row"),
        (pd.Series([["a"]] * 40), "not a list"),
        (list(HALVES), "come as a Series"),
        ("outcome", "has no column 'outcome'"),
    ],
)
def test_bad_groups_are_refused(fitted, groups, message):
    with pytest.raises(sttm.InputError, match=message):
        fitted.compare_groups(groups)


def test_row_numbers_are_not_taken_for_ids_that_start_at_1(orders):
    fit = quick_fit(sttm.read_corpus(orders.assign(sequence=orders["sequence"].astype(int) + 1)))
    with pytest.raises(sttm.InputError, match="indexed by row"):
        fit.compare_groups(pd.Series(["a", "b"] * 30))


def test_a_column_that_varies_within_sequences_is_refused(turning):
    with pytest.raises(sttm.InputError, match="see states_by"):
        turning.compare_groups("speaker")


@pytest.mark.parametrize("told", [{"context": "turn"}, {"observed": ["turn"]}, {"channel": "turn"}])
def test_groups_that_the_fit_was_told_are_refused(orders, told):
    fit = quick_fit(sttm.read_corpus(orders[:120], **told))
    with pytest.raises(sttm.InputError, match="The fit was told these groups"):
        fit.compare_groups({n: n % 2 for n in range(10)})
    assert len(fit.compare_groups({n: n < 5 for n in range(10)}))
