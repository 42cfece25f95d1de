"""In each conjugate family the right derivation passes, and each error is caught and placed."""

import numpy as np
import pytest

from benchmarks.planted_families import DERIVATIONS, PLANTED, RIGHT
from sttm.validation import check_conditionals


@pytest.mark.parametrize("family", RIGHT)
def test_the_right_derivation_passes(family):
    report = RIGHT[family]()
    assert report.ok and report.exhaustive and report.max_error < 1e-12


@pytest.mark.parametrize("name", PLANTED)
def test_an_error_is_blamed_on_its_factor(name):
    factor = DERIVATIONS[name.partition(":")[0]][3]
    assert PLANTED[name]().faults == {"z": (factor,)}


def test_a_shared_factor_may_be_split_between_its_sites():
    model, conditional, case, *_ = DERIVATIONS["Normal-Normal"]

    def split(values, i, y):
        factors, moved = conditional(None, values, i, y), np.arange(3)
        return {"weights": 2 * factors["weights"], "mu": factors["mu"] + moved, "y": -moved}

    report = check_conditionals(model, {"z": split}, [case], log_weights=True, shrink=None)
    assert report.faults == {"z": ("weights",)}
