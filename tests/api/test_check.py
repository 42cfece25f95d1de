"""sttm check, on the gallery and on files that are wrong in other ways."""

import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from sttm.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
GALLERY = {
    "author_topic.py": {"(x, z)": ["theta"]},
    "background_words.py": {"z": ["phi"]},
    "bayesian_hmm.py": {"s": ["pi"]},
    "change_point.py": {"tau": ["early, late"]},
    "gaussian_mixture.py": {"z": ["variance, mu"]},
    "lda.py": {"z": ["phi"]},
    "mixture_of_unigrams.py": {"c": ["phi"]},
    "pump_failures.py": {"rate": ["concentration"]},
    "spike_and_slab.py": {"gamma": ["variance, beta"]},
    "stochastic_blocks.py": {"z": ["eta"]},
    "state_transitions.py": {"s": ["pi"]},
    "theta_per_document.py": {"s": ["theta"]},
}
COIN = """
import numpyro, numpyro.distributions as dist
def model():
    numpyro.sample("x", dist.Bernoulli(numpyro.sample("p", dist.Beta(1, 3))))
conditionals = {"x": lambda values, index: [3, 1]}
cases = [()]
"""


@pytest.fixture(autouse=True)
def restore_the_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def check(*arguments):
    return CliRunner().invoke(main, ["check", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("name", GALLERY)
@pytest.mark.slow
def test_each_example_has_a_right_and_a_wrong_derivation(name):
    right = check(EXAMPLES / name)
    assert (right.exit_code, right.stdout[:6]) == (0, "PASSED")
    wrong = check(EXAMPLES / name, "--conditionals", "wrong_conditionals", "--json")
    assert wrong.exit_code == 1
    assert json.loads(wrong.stdout)["faults"] == GALLERY[name]


def test_the_printed_note_has_two_errors_with_the_smallest_counterexamples():
    result = check(EXAMPLES / "printed_note.py", "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == 1
    assert report["faults"] == {"s": ["pi"], "z": ["theta"]}
    state, topic = report["counterexamples"]
    assert state["args"][0]["ids"] == [[[], [], []]]
    assert (state["true"], state["claimed"]) == (["4/7", "3/7"], ["2/3", "1/3"])
    assert {name: draw["wrong"] for name, draw in state["draws"].items()} == {
        "s[0]": False,  # factor (2)
        "s[1]": True,  # factor (3)
    }
    assert topic["args"][0]["ids"] == [[[0], [0]]]
    assert (topic["true"], topic["claimed"]) == (["8/11", "3/11"], ["4/7", "3/7"])
    assert report["compatibility"]["compatible"] is False


def test_a_file_may_print_import_its_neighbours_and_have_a_main_block(tmp_path):
    (tmp_path / "my_coin.py").write_text(COIN)
    text = "from my_coin import *\r\nprint('é')\r\nif __name__ == '__main__': 1 / 0\r\n"
    (tmp_path / "my derivation.py").write_bytes(text.encode("utf-8-sig"))
    result = check(tmp_path / "my derivation.py", "--json")
    assert (result.exit_code, json.loads(result.stdout)["ok"]) == (0, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "does not define `model`"),
        (COIN.replace("conditionals", "formulas"), "does not define `conditionals`"),
        (COIN.replace("cases", "data"), "Give cases"),
        (COIN.replace("Beta", "Normal"), "uses the parameter 'p'"),
        (COIN.replace("dist.Beta", "Beta"), "NameError (derivation.py, line 4)"),
        (COIN + "model = 3", "must be a function"),
        (COIN + "log_weights = 3", "log_weights"),
        (COIN + "raise SystemExit(0)", "SystemExit"),
        (COIN + "cases = (1 / 0 for _ in [0])", "ZeroDivisionError"),
        (COIN + "sweep_order = lambda values: exit(0)", "order raised SystemExit"),
        (COIN + "model = lambda: exit(0)", "model raised SystemExit"),
        ("def model(:", "line 1"),
        ("\n1 / 0", "ZeroDivisionError (derivation.py, line 2)"),
    ],
)
def test_bad_input_gets_one_message_and_status_two(tmp_path, text, message):
    (tmp_path / "derivation.py").write_text(text)
    result = check(tmp_path / "derivation.py")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("weights", "status", "message"),
    [
        ("[3, 1][2]", 2, "x[0] raised IndexError (derivation.py, line 5)"),
        ("[3e-320, 1.1e-320]", 2, "undecided"),
        ("[3, 1, 1]", 1, ""),
        ("[3, 2]", 1, ""),
    ],
)
def test_status_one_is_kept_for_a_fault_that_was_found(tmp_path, weights, status, message):
    (tmp_path / "derivation.py").write_text(COIN.replace("[3, 1]", weights))
    result = check(tmp_path / "derivation.py", "--json")
    assert (result.exit_code, json.loads(result.stdout)["ok"]) == (status, False)
    assert message in result.stderr
