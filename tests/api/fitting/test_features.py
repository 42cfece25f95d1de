"""`StateFeatures` among scikit-learn's tools."""

import pickle
import runpy
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import sttm

QUICK = sttm.StateFeatures(sttm.STTM(2, 2), num_chains=1, num_warmup=30, num_samples=20)
# The two kinds have the same words, in another order.
KINDS = [["hi hello hi"] * 3 + ["bye thanks bye"] * 3, ["hi hello hi", "bye thanks bye"] * 3]
Y = np.array([0, 1, 1, 0, 1, 0] * 4)
X = [KINDS[kind] for kind in Y]


@pytest.fixture(scope="module")
def features():
    return clone(QUICK).fit(X)


def test_a_search_finds_that_order_needs_two_states():
    pipeline = make_pipeline(QUICK, DecisionTreeClassifier(random_state=0))
    grid = {"statefeatures__model": [sttm.STTM(1, 2), sttm.STTM(2, 2)]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, Y)
    assert search.cv_results_["mean_test_score"].tolist() == [0.5, 1]
    assert pickle.loads(pickle.dumps(search)).predict(KINDS).tolist() == [0, 1]


def test_a_row_depends_on_its_own_sequence_alone(features):
    new = [KINDS[1], [], ["zebra", ""], None, KINDS[0][1:]]
    together = features.transform(new)
    np.testing.assert_allclose(together, [features.transform([x])[0] for x in new], atol=1e-12)
    assert together[:, 0].tolist() == [6, 0, 2, 0, 5]
    assert features.fit_.corpus.vocabulary == ("bye", "hello", "hi", "thanks")
    np.testing.assert_array_equal(clone(QUICK).fit_transform(X), features.transform(X))


def test_every_form_of_sequence_gives_the_same_rows(features):
    series = pd.Series(X)
    for form in (
        np.array(X),
        series,
        series.to_frame("content"),
        series.to_frame().to_numpy(),
        [[text.split() for text in x] for x in X],
        [[{"role": "user", "content": text} for text in x] for x in X],
        [{"id": 1, "record": 1, "dialog": x, "tags": []} for x in X],
    ):
        np.testing.assert_array_equal(features.transform(form), features.transform(X))


def test_rows_keep_the_callers_order_and_index():
    rows = sttm.simulate_chats(12)
    frame = rows.groupby("sequence").agg(list).sample(frac=1, random_state=0)
    step = clone(QUICK).set_params(time="time", context="speaker").set_output(transform="pandas")
    table = step.fit_transform(frame)
    assert table.index.equals(frame.index)
    expected = step.fit_.sequence_features(sttm.read_corpus(rows, context="speaker"))
    np.testing.assert_allclose(table, expected.loc[frame.index], atol=1e-12)
    assert table.columns.tolist() == expected.columns.tolist()


@pytest.mark.parametrize(
    "samples",
    [
        ["hi there", "bye"],
        pd.DataFrame({"sequence": [1, 1], "text": ["hi", "bye"]}),
        pd.DataFrame({"sequence": [1, 1], "text": [["hi"], ["bye"]]}),
    ],
)
def test_a_sample_that_is_one_document_is_refused(features, samples):
    for method in (clone(QUICK).fit, features.transform):
        with pytest.raises(sttm.InputError, match="whole sequence"):
            method(samples)


def test_it_must_be_fitted_and_needs_scikit_learn_only_when_used(monkeypatch):
    with pytest.raises(NotFittedError):
        QUICK.transform(X)
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "sttm.run.features")
    without = runpy.run_module("sttm.run.features", alter_sys=True)["StateFeatures"]
    with pytest.raises(ImportError, match="pip install scikit-learn"):
        without(sttm.STTM(2, 2))
