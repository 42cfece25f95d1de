"""Runs are merged only where nothing can tell them apart, and then a sweep stays cheap."""

import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sttm.validation.exact.sites import Unknown
from sttm.validation.exact.space import Space
from sttm.validation.steps.cpython_internals import held_by_caller
from sttm.validation.steps.exploring import Explorer
from sttm.validation.steps.unread import StillNeeded


def explore(step, n=3, merging=True, unread=("z",)):
    """The transition matrix on n bits, with no audit, and how many runs it took."""
    space = Space({"z": Unknown((n,), "discrete", 2, False)}, {})
    explorer = Explorer(step, (), space, 10**5, merging, set(unread) if merging else set())
    starts = [explorer.state_at(tuple(z)) for z in space.configurations().tolist()]
    try:
        rows = explorer.transitions(starts).toarray()
    except StillNeeded:
        return explore(step, n, merging, ())
    finally:
        explorer.memory.restore()
    ends = np.array([state.elements for state in explorer.states]) @ space.strides
    return rows @ np.eye(space.size)[ends], explorer.num_runs


def draw(z, i, rng):
    return int(rng.random() < (1 + z[i - 1] + 2 * z[(i + 1) % len(z)]) / 5)


def update(z, i, rng):
    z[i] = draw(z, i, rng)


def in_place(values, rng):
    z = values["z"]
    for i in range(len(z)):
        old = z[i]
        z[i] = 0 * old + draw(z, i, rng)


def on_a_copy(values, rng):
    z = values["z"].tolist()
    for i, _ in enumerate(z):
        update(z, i, rng=rng)
    values["z"][:] = z


class Sweeper:
    __slots__ = ("z",)

    def __call__(self, values, rng):
        self.z, i = values["z"], 0
        while i < len(self.z):
            update(self.z, i, rng)
            i += 1


@pytest.mark.parametrize("step", [in_place, on_a_copy, Sweeper()])
def test_a_sweep_costs_the_sum_of_its_updates(step):
    assert explore(step, 6)[1] <= 2**6 * 7
    np.testing.assert_allclose(explore(step)[0], explore(in_place, merging=False)[0], 1e-12)


def hidden_in_a_loop(values, rng):
    for i in np.argsort(values["z"], kind="stable"):
        update(values["z"], i, rng)


def hidden_in_a_range(values, rng):
    for i in range(values["z"].sum()):
        update(values["z"], i, rng)


def hidden_in_a_sum(values, rng):
    z = values["z"]
    z[0] = (z.sum() + (z.fill(0) or 0) + rng.integers(2) * rng.integers(2)) % 2


def hidden_in_a_comprehension(values, rng):
    values["z"] = [draw(values["z"], i, rng) for i in range(3)]


def hidden_in_c(values, rng):
    z = values["z"]
    values["z"] = list(map(partial(draw, z, rng=rng), [0, 0, 0]))


def hidden_in_a_partial(values, rng):
    for i in np.argsort(values["z"]):
        partial(update, values["z"])(*(i, rng))


def hidden_in_a_generator(values, rng):
    for i in (i for i in np.argsort(values["z"])):
        update(values["z"], i, rng)


def hidden_in_a_view(values, rng):
    z = values["z"]
    part = z[1:] if z[0] else z[1:].copy()
    z[:] = part[:] = 0
    part[0] = rng.integers(2)


def hidden_in_a_handler(values, rng):
    z = values["z"]
    old, z[0] = z[0], 0
    try:
        z[1] = 1 // rng.choice(2)
    except ZeroDivisionError:
        z[0] = old


def hidden_in_the_original(values, rng):
    z = [0, 0, int(rng.integers(2))]
    z[0] = rng.integers(2) * values["z"][1]
    values["z"] = z


def hidden_in_a_closure(values, rng):
    def remember(old):
        return lambda: old

    recall, values["z"][0] = remember(values["z"][0]), 0
    values["z"][1] = rng.integers(2) * recall()


class Remembering:
    def __init__(self, z, rng):
        self.old, z[0] = z[0], 0
        z[1] = rng.integers(2)


def hidden_in_an_unfinished_object(values, rng):
    values["z"][2] = Remembering(values["z"], rng).old


def hidden_in_a_list(values, rng):
    for i in [0, 1, 0]:
        update(values["z"], i, rng)


SCRATCH = {}


def hidden_in_a_global(values, rng):
    SCRATCH["old"], values["z"][0] = values["z"][0], 0
    values["z"][1] = rng.integers(2) * SCRATCH.pop("old")


@pytest.mark.parametrize("step", [x for name, x in globals().items() if "hidden_in" in name])
def test_whatever_a_run_remembers_keeps_it_apart(step):
    np.testing.assert_allclose(explore(step)[0], explore(step, merging=False)[0], 1e-12)


STATEMENTS = [
    "update(z, i, rng)",
    "a = z[i]",
    "z[i] = a",
    "z = z.copy()",
    "values['z'][:] = z",
    "a, b = b, z[0]",
    "z[i - 1] = (b + z[i] + rng.integers(2)) % 2",
    "if rng.random() < 0.3 + 0.4 * a: continue",
    "if a and b: break",
]
LOOPS = ["range(2)", "np.flatnonzero(z)[:2]", "rng.permutation(2)", "[b, 2 * a]"]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.sampled_from(LOOPS), st.lists(st.sampled_from(STATEMENTS), min_size=3, max_size=5))
def test_merging_changes_no_probability_of_a_random_program(loop, statements):
    lines = ["def step(values, rng):", "z, a, b = values['z'], 0, 1", f"for i in {loop}:"]
    lines += [*(f" {line}" for line in statements), "values['z'] = z"]
    names = {"np": np, "update": update, "__name__": "program"}
    exec("\n ".join(lines), names)
    merged, plain = explore(names["step"]), explore(names["step"], merging=False)
    np.testing.assert_allclose(merged[0], plain[0], 1e-12)


def test_cpythons_frames_are_laid_out_as_expected():
    def look():
        return held_by_caller(sys._getframe())

    def wait(dead, live):
        for _ in range(2):
            held = look()
            dead = None
            found.append((held, dead, live))

    found = []
    wait("dead", "live")
    held = found[0][0]
    assert [x for x in held if isinstance(x, str)] == ["live"]
    assert [type(x).__name__ for x in held if hasattr(x, "__next__")] == ["range_iterator"]
