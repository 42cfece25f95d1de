import numpy as np
import pytest

from sttm.validation import check_conditionals


def first_fault(example, name, conditionals=None):
    defined = example(name)
    conditionals = conditionals or defined["wrong_conditionals"]
    report = check_conditionals(
        defined["model"],
        conditionals,
        defined["cases"],
        log_weights=defined.get("log_weights", False),
        shrink=None,
    )
    assert report.counterexamples[0].formula in str(report)
    return report.counterexamples[0]


@pytest.mark.parametrize(
    ("name", "slip", "formula"),
    [
        ("lda", "smoothed with K · BETA where V · BETA belongs", "(N_phi[k, ·] + V · BETA)"),
        ("bayesian_hmm", "the indicators are missing", "1(a = c = b)"),
        ("biterm", "the indicators are missing", "1(first[i] = second[i])"),
        ("mixture_of_unigrams", "the counts are frozen", "^(n_phi[v])"),
        ("author_topic", "the denominator is dropped", "/ (N_theta[c, ·] + K · ALPHA)"),
    ],
)
def test_the_gallerys_slips_are_named(example, name, slip, formula):
    found = first_fault(example, name)
    assert slip in found.slip and formula in found.formula


def lda_update(own_in_theta=0, own_in_phi=0, beta=0.25):
    def topic(values, i, words, documents):
        def count(where, own):
            weights = np.where(np.arange(len(words)) == i, own, where)
            return np.bincount(values["z"], weights, 2)

        in_document = count(documents == documents[i], own_in_theta) + [0.5, 1.5]
        of_word = count(words == words[i], own_in_phi) + beta
        return in_document * of_word / (count(words >= 0, own_in_phi) + 3 * beta)

    return {"z": topic}


@pytest.mark.parametrize(
    ("update", "slip"),
    [
        (lda_update(1, 1), "the variable's own count is left in, in every factor"),
        (lda_update(0, 1), "the variable's own count is left in, in the factor for phi"),
        (lda_update(beta=0.3), None),
        (lda_update(1, 0, beta=0.3), None),
    ],
)
def test_a_slip_is_named_only_if_it_explains_every_mismatch(example, update, slip):
    found = first_fault(example, "lda", update)
    assert found.slip == slip and "N_phi[k, w[i]] + BETA" in found.formula
