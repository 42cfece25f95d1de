"""The commands that fit and use a model, as a user runs them."""

import io
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import sttm
from sttm.cli import folder, main, options
from sttm.writing import atomic

QUICK = "--states 6 --topics 6 --chains 2 --warmup 60 --samples 20"


def run(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def table(source):
    return pd.read_csv(source, dtype={"sequence": str}, keep_default_na=False)


def contents(place):
    return {path.name: path.read_bytes() for path in Path(place).iterdir()}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    place = tmp_path_factory.mktemp("first")
    chats = sttm.simulate_chats(30).rename(columns={"text": "said"})
    odd = pd.DataFrame(
        {
            "sequence": ["007", "007", "007", "=1+1"],
            "time": [-2, -1, 0, 0],
            "said": ["Hello", "the", "thanks", "NA"],
            "speaker": "agent",
        }
    )
    pd.concat([chats, odd]).to_csv(place / "chats.csv", index=False)
    (place / "stop.txt").write_text("The\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(place)
        reading = "--text said --context speaker --stop-words stop.txt --min-count 2"
        return place, run(f"fit chats.csv {reading} {QUICK} --out results")


@pytest.fixture(autouse=True)
def in_a_copy(first_run, tmp_path, monkeypatch):
    shutil.copytree(first_run[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_fit_prints_findings_and_writes_every_file(first_run):
    output = first_run[1].output
    for part in ("documents emptied", "State  Share", "Topic  Share", "r_hat", "Not converged"):
        assert part in output
    assert set(contents("results")) == set(folder.FILES)


def test_every_document_is_exported_under_its_own_id():
    for name in ("states", "state_probabilities"):
        written = table(f"results/{name}.csv")
        assert len(written) == len(table("chats.csv"))
        assert written.loc[written["sequence"] == "007", "time"].tolist() == [-2, -1, 0]
        assert "'=1+1" in written["sequence"].tolist()
    states = sttm.load("results/fit.nc").states()["state"]
    assert table("results/states.csv")["state"].tolist() == states.tolist()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv --out new/run", "Cannot read absent.csv"),
        ("fit chats.csv --out new/run", "--text said"),
        ("fit chats.csv --text said --out new --alpha 0", "alpha must be"),
        ("fit chats.csv --text said --out new --beta nan", "beta must be"),
        ("fit chats.csv --text said --out new --states 0", "--states"),
        ("fit chats.csv --text said --out new --min-count 9999", "no words"),
        ("fit chats.csv --text said --out new --samples 90000000 --states 999", "memory"),
        ("fit chats.csv --text said --out new --stop-words absent", "Cannot read absent"),
        ("fit chats.csv --text said --out new --time time --row-order", "contradict"),
        ("fit chats.csv --text said --out new --samples 9 --max-seconds 5", "--max-seconds"),
        ("fit chats.csv --text said --out results", "already holds fit.nc"),
        ("fit chats.csv --text said --out chats.csv/new", "as a folder"),
        ("select chats.csv --text said --out new --states 2,x", "'x'"),
        ("resume absent", "absent"),
        pytest.param(f"resume {'x' * 300}", "There is no file", id="a name too long to look up"),
        ("score chats.csv chats.csv", "chats.csv"),
        ("predict results chats.csv --out results/states.csv", "already exists"),
        ("predict results chats.csv --forecast --next-context robot", "no context 'robot'"),
        ("report results --out results/report.html", "already exists"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(line, message):
    before = contents("results")
    stderr = run(line, status=2).stderr
    assert stderr.count("Error:") == 1 and message in stderr.split("Error:")[1]
    assert not Path("new").exists() and contents("results") == before


def test_words_send_no_control_codes_to_the_terminal():
    row = {"sequence": "a", "text": ["\x1b]0;title\x07"]}
    Path("codes.jsonl").write_text(f"{json.dumps(row)}\n" * 2)
    output = run("fit codes.jsonl --states 1 --topics 1 --warmup 1 --samples 1 --out codes").stdout
    assert "]0;title" in output and not {"\x1b", "\x07"} & set(output)


def test_new_data_is_read_as_the_fitted_file_was():
    Path("new.csv").write_text("sequence,said,speaker\nx,Hello THE zebra,agent\nx,my,customer\n")
    assert "'zebra' (1)" in run("score results new.csv --out scores.csv").stdout
    assert table("scores.csv")[["tokens", "unknown"]].to_numpy().tolist() == [[2, 1]]

    fit = sttm.load("results/fit.nc")
    new = sttm.read_corpus("new.csv", like=fit.corpus)
    for option, expected in [
        ("", fit.predict(new)["p_0"]),
        ("--filtered", fit.predict(new, filtered=True)["p_0"]),
        ("--forecast", fit.forecast(new)[0]),
        ("--forecast 2 --next-context agent", fit.forecast(new, 2, "agent")[0]),
    ]:
        result = run(f"predict results/fit.nc new.csv {option}")
        assert table(io.StringIO(result.stdout))["p_0"].tolist() == pytest.approx(
            expected.tolist(), abs=1e-9
        )
        assert "left out: 1" in result.stderr and "Not converged" in result.stderr
    features = table(io.StringIO(run("predict results new.csv --features").stdout))
    assert features[["sequence", "length"]].to_numpy().tolist() == [["x", 2]]


def test_resume_lengthens_the_fit_and_its_report():
    run("resume results --samples 15")
    assert sttm.load("results/fit.nc").num_samples == 35
    assert "Draws: 35 a chain" in Path("results/report.html").read_text("utf-8")


def test_resuming_the_file_alone_says_how_to_renew_the_tables():
    advice = run("resume results/fit.nc --samples 15").stdout.split("afresh with: sttm ")[1]
    assert "Draws: 20 a chain" in Path("results/report.html").read_text("utf-8")
    run(advice)
    assert "Draws: 35 a chain" in Path("results/report.html").read_text("utf-8")


def test_resume_clears_the_drafts_of_a_killed_run():
    saves = [atomic(f"results/{name}", overwrite=True) for name in ("fit.nc", "states.csv")]
    assert all(save.__enter__().exists() for save in saves)
    run("resume results")
    assert set(contents("results")) == set(folder.FILES)


def test_a_report_can_quote_no_document():
    run("report results --out page.html --title Private --examples 0")
    page = Path("page.html").read_text("utf-8")
    quoted = table("results/typical_documents.csv")["text"][0]
    assert quoted in Path("results/report.html").read_text("utf-8")
    assert "<h1>Private</h1>" in page and quoted not in page


def test_select_prefers_the_true_size_to_a_smaller_one():
    sizes = "--states 2,6 --topics 6 --warmup 60 --samples 20"
    assert (
        "--states 6 --topics 6"
        in run(f"select chats.csv --text said {sizes} --workers 1 --out s").stdout
    )
    assert len(table("s/selection.csv")) == 2
    assert "recommended" in Path("s/selection.svg").read_text("utf-8")


def test_demo_recovers_the_simulated_states():
    output = run("demo --out demo").stdout
    assert "simulated" in output
    found = table("demo/chats.csv").merge(table("demo/states.csv"))
    overlap = pd.crosstab(found["state"], found["true_state"])
    assert overlap.max().sum() > 0.95 * len(found) and overlap.idxmax().is_unique
    assert f"{overlap.max().sum() / len(found):.1%} of all messages" in output


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_ctrl_c_or_a_kill_then_resume_equals_an_unbroken_run(name, ctrl_c):
    line = "fit chats.csv --text said --states 6 --topics 6 --chains 2 --warmup 3000 --samples 20"
    command = [sys.executable, "-m", "sttm", *line.split(), "--out", "broken"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not Path("broken/fit.nc").exists():
            time.sleep(0.01)
        process.send_signal(signal.Signals[name])
        stderr = process.communicate()[1]
    if name == "SIGINT":
        assert process.returncode == 130, stderr
        assert "sttm resume broken" in stderr and "Traceback" not in stderr
    assert "sttm resume broken" in run("score broken chats.csv", status=2).stderr

    run("resume broken")
    run(f"{line} --out unbroken")
    for file in ("state_probabilities.csv", "diagnostics.csv"):
        assert contents("broken")[file] == contents("unbroken")[file]


def test_a_ctrl_c_that_python_drops_still_ends_the_command(monkeypatch, unraisable_ctrl_c):
    def slow_reading(*_):
        unraisable_ctrl_c()
        for _ in range(3000):
            time.sleep(0.01)
        steps.append("read on")

    steps = []
    monkeypatch.setattr(options, "read", slow_reading)
    assert "Interrupted" in run("fit chats.csv --out new", status=130).stderr
    assert not steps and not Path("new").exists()


def test_help_imports_neither_jax_nor_numba():
    command = [sys.executable, "-X", "importtime", "-m", "sttm", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "click" in imported and not imported & {"jax", "numba", "pandas"}
    assert "predict" in result.stdout


COUNT_COMPILATIONS = """
import sys
from numba.core import event
from sttm.cli import main

with event.install_recorder("numba:compile") as recorder:
    main(sys.argv[1:], standalone_mode=False)
print("Compiled:", sorted({str(entry.data["dispatcher"]) for _, entry in recorder.buffer}))
"""


def test_a_second_run_compiles_nothing():
    for out in ("first", "second"):
        line = f"fit chats.csv --text said {QUICK} --samples 100 --out {out}"
        command = [sys.executable, "-c", COUNT_COMPILATIONS, *line.split()]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-1] == "Compiled: []"
