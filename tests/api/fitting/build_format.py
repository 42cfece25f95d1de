"""Build a fit in the present format, which every later release must open, and a record of it.

Once a release has shipped a format's files, never rebuild them.
"""

import json
from pathlib import Path

import pandas as pd

import sttm
from sttm.saving.files import FORMAT

ROWS = {
    "sequence": ["007", "007", "007", "NA", "NA"],
    "time": pd.date_range("2024-02-28", periods=5),
    "text": ["Hello there!", "", "Café, please?", "hello", "Bye there"],
    "speaker": ["a", "b", "a", "b", "a"],
    "mood": ["calm", None, "cross", "calm", "calm"],
}


def build(name, model, corpus, keep):
    options = {"num_chains": 2, "num_warmup": 5, "num_samples": 8, "num_runs": 16}
    fit = sttm.fit(model, corpus, keep=keep, **options)
    assert fit.num_runs == 16
    fit.save(Path(__file__).with_name(f"{name}.nc"), overwrite=True)
    draws = fit.to_arviz().posterior
    expected = {name: draws[name].values.tolist() for name in ("log_joint", "s")}
    expected["perplexity"] = fit.score().perplexity
    Path(__file__).with_name(f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    table = pd.DataFrame(ROWS)
    plain = sttm.read_corpus(table, context="speaker")
    build(f"format_{FORMAT}", sttm.STTM(2, 3, beta=0.1), plain, ("s", "theta"))
    whole = sttm.read_corpus(table, step="2D", channel="speaker", observed="mood", form="length")
    build(f"format_{FORMAT}_parts", sttm.STTM(2, 3, num_subjects=2), whole, ("s", "omega"))
