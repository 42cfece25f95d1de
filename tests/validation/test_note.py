"""The printed note: how far it leads a sampler astray, and how a large failing case is shrunk."""

from functools import partial

import numpy as np
import pytest

from sttm import STTM, Corpus
from sttm.validation import analyse_sweep, check_compatibility, check_conditionals
from sttm.validation.note import printed_state_conditional, printed_topic_conditional

MODEL = STTM(2, 2, alpha=1 / 2, beta=1 / 4, gamma=1 / 2)
CORPUS = Corpus.from_ids([[[0, 1], [1], [2, 2]], [[0]]], 3)
PRINTED = {
    "s": partial(printed_state_conditional, MODEL),
    "z": partial(printed_topic_conditional, MODEL),
}


@pytest.mark.parametrize(
    ("sites", "distance"), [("", 0), ("s", 0.16445), ("z", 0.31691), ("sz", 0.31549)]
)
def test_distance_from_the_posterior(sites, distance):
    sweep = analyse_sweep(MODEL, {site: PRINTED[site] for site in sites}, CORPUS)
    assert sweep.distance == pytest.approx(distance, abs=5e-6 if sites else 1e-14)


def test_the_topic_update_leaves_no_joint():
    found = check_compatibility(MODEL, PRINTED, CORPUS)
    assert (found.compatible, len(found.cycle), found.odds_product) == (False, 4, 35)


def test_factor_three_leaves_the_wrong_joint():
    report = check_conditionals(MODEL, {"s": PRINTED["s"]}, [Corpus.from_ids([[[]] * 5], 2)])
    assert report.compatibility.compatible
    assert report.sweep.distance > 0.1


def test_a_large_corpus_is_shrunk_to_the_smallest():
    ids = np.random.default_rng(0).integers(30, size=(5, 8, 10)).tolist()
    report = check_conditionals(MODEL, PRINTED, [Corpus.from_ids(ids, 30)], num_random=100)
    state, topic = (found.args[0] for found in report.counterexamples)
    assert state.to_ids() == [[[], [], []]]
    assert (topic.document_lengths.tolist(), topic.num_words) == ([1, 1], 2)
