"""In each conjugate family the right derivation passes, and each error is caught and placed."""

import pytest

from benchmarks.planted_families import DERIVATIONS, PLANTED, RIGHT


@pytest.mark.parametrize("family", RIGHT)
def test_the_right_derivation_passes(family):
    report = RIGHT[family]()
    assert report.ok and report.exhaustive and report.max_error < 1e-12


@pytest.mark.parametrize("name", PLANTED)
def test_an_error_is_blamed_on_its_factor(name):
    factor = DERIVATIONS[name.partition(":")[0]][3]
    assert PLANTED[name]().faults == {"z": (factor,)}
