"""Blocks of sites, against conditionals that are read off a table of the whole joint."""

from math import prod

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sttm import InputError
from sttm.validation import analyse_sweep, check_compatibility, check_conditionals

SHAPE = (2, 2, 3, 3)
TABLE = np.arange(1, 37).reshape(SHAPE) % 7 + 1


def tabulated(table):
    """Any joint of x[0], x[1], z[0] and z[1]."""
    x = numpyro.sample("x", dist.Bernoulli(0.5).expand([2]))
    z = numpyro.sample("z", dist.Categorical(logits=jnp.zeros((2, 3))))
    numpyro.factor("table", jnp.log(table)[*x, *z])


def block_of(*tables):
    def block(values, i, _):
        place = [*values["x"], *values["z"]]
        place[i] = place[2 + i] = slice(None)
        return tables[min(i, len(tables) - 1)][*place]

    return block


@settings(max_examples=3, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 5), min_size=36, max_size=36), st.integers(0, 35))
def test_a_block_passes_on_its_own_joint_and_one_changed_cell_leaves_no_joint(cells, cell):
    table = np.reshape(cells, SHAPE)
    right = check_conditionals(
        tabulated, {("x", "z"): block_of(table)}, [table], order=[("x", "z")]
    )
    assert right.ok

    changed = table.copy()
    changed.flat[cell] += 1
    wrong = {("x", "z"): block_of(table, changed)}
    report = check_conditionals(tabulated, wrong, [table], shrink=None)
    assert [(found.site, found.index) for found in report.counterexamples] == [(("x", "z"), 1)]
    cycle = report.compatibility.cycle
    assert prod(step.odds for step in cycle) == report.compatibility.odds_product != 1
    for step in cycle:
        weights = wrong["x", "z"](step.values, step.position, table)
        present = step.values["x"][step.position], step.values["z"][step.position]
        assert step.odds == pytest.approx(weights[step.to] / weights[present])


def test_a_sweep_of_blocks_converges_to_their_joint():
    conditionals, flat = {("x", "z"): block_of(TABLE)}, np.ones(SHAPE)
    expected = pytest.approx(TABLE.ravel() / TABLE.sum(), abs=1e-14)
    assert analyse_sweep(tabulated, conditionals, flat).stationary.probabilities == expected
    assert check_compatibility(tabulated, conditionals, flat).joint.probabilities == expected
    assert analyse_sweep(tabulated, conditionals, flat, order=[(("x", "z"), 1)]).reducible


def test_the_axes_follow_the_key_at_random_configurations_too():
    def logs(*args):
        return np.log(block_of(TABLE)(*args)).T

    options = {"log_weights": ("z", "x"), "max_configurations": 1, "num_random": 40}
    report = check_conditionals(tabulated, {("z", "x"): logs}, [TABLE], **options)
    assert report.ok
    assert not report.exhaustive
    report = check_conditionals(tabulated, {("z", "x"): block_of(TABLE)}, [TABLE], shrink=None)
    assert "in their order: (3, 2)" in report.counterexamples[0].problem


def test_sites_of_different_sizes_make_no_block():
    def model():
        for name, size in (("x", 2), ("z", 3)):
            numpyro.sample(name, dist.Bernoulli(0.5).expand([size]))

    with pytest.raises(InputError, match="differ in size"):
        check_conditionals(model, {("x", "z"): lambda *args: np.ones((2, 2))}, [()])
