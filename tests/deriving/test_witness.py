"""`DerivedGibbs` shares no conditional with `BlockedGibbs`, and so is a witness for the parts."""

import re
from pathlib import Path

import numpy as np
import pytest

import sttm
from sttm.model.numerics.variates import new_stream
from sttm.samplers import BlockedGibbs
from sttm.samplers.derived.sampler import Sampler
from sttm.samplers.symbolic.collapsed import Collapsed
from sttm.validation import compare_means
from tests.samplers.test_parts import CASES, SMALL, SUBJECTS

MODEL = sttm.STTM(3, 2, 1.0, 0.6, 0.8, num_subjects=2, eta=0.9, mu=1.5, kappa=0.7, delta=0.5)


@pytest.mark.parametrize("case", ["channels", "observations", "subjects"])
def test_each_part_is_derived_and_matches_enumeration(case):
    assert sttm.derive(*CASES[case]).check.ok


def test_the_manual_has_the_derived_formulas():
    corpus = SMALL.with_observation("speaker", [0, 1, 2], [1, 0, 1], "ab")
    derived = " ".join(sttm.derive(SUBJECTS, corpus).text.split())
    page = (Path(__file__).parents[2] / "docs/model.md").read_text("utf-8")
    block = re.search(r"### The conditionals with parts.*?```text\n(.*?)```", page, re.DOTALL)[1]
    assert len(formulas := block.split("\n\n")) >= 4
    assert [x for x in formulas if " ".join(x.split()) not in derived] == []


@pytest.mark.slow
def test_both_samplers_agree_on_a_corpus_too_large_to_enumerate():
    """The false-alarm rate is 1e-5."""
    corpus = sttm.simulate(
        MODEL,
        num_words={"a": 5, "b": 4},
        document_length={"a": 2, "b": [0, 2, 1] * 4},
        observed={"speaker": 2},
        num_sequences=3,
        sequence_length=4,
    ).corpus
    by_channel = np.argsort(corpus.token_channels, kind="stable")
    sampler = Sampler(Collapsed(MODEL, (corpus,)))

    def blocked(seed):
        chain = BlockedGibbs(MODEL).start(corpus, seed, 0)
        while True:
            chain.sweep()
            yield chain.states(), chain.topics()[by_channel]

    def derived(seed):
        chain = sampler.start(stream := new_stream(seed), {})
        sites = {variable.name: values for variable, values in chain.latents.items()}
        while True:
            for _ in range(4):
                chain.sweep(stream)
            x, y, z = (np.concatenate([sites[f"{name}_0"], sites[f"{name}_1"]]) for name in "xyz")
            yield sites["s"].copy(), np.where(x, MODEL.num_topics + y, z)

    def summarise(run):
        draws = [[next(chain) for _ in range(2100)][100:] for chain in map(run, range(2))]
        s, z = (np.array([[draw[n] for draw in chain] for chain in draws]) for n in range(2))
        found = {f"s[{t}] stays": s[..., t] == s[..., t + 1] for t in range(11)}
        found |= {f"token {i} is a subject's": z[..., i] >= 2 for i in range(0, z.shape[-1], 3)}
        return found | {"neighbours share a label": (z[..., 1:] == z[..., :-1]).mean(axis=-1)}

    report = compare_means(summarise(blocked), summarise(derived))
    assert report.ok, report
