"""The calls that other people's code relies on, each with its arguments spelled out."""

import jax
import numpyro
import pytest

import sttm
from sttm.samplers import CollapsedGibbs
from sttm.validation import check_conditionals, exact_posterior

CORPUS = sttm.Corpus.from_tokens([[["hi"], ["bye", "now"]]], vocabulary=["hi", "bye", "now"])
MODEL = sttm.STTM(num_states=8, num_topics=12, alpha=0.5, beta=0.1, gamma=0.5)


@pytest.mark.parametrize("sampler", ["collapsed", "blocked", "uncollapsed"])
@pytest.mark.parametrize("contexts", [(), ("a", "b")])
def test_a_fit_with_more_states_than_documents(sampler, contexts, tmp_path):
    corpus = CORPUS.with_contexts(contexts) if contexts else CORPUS
    fit = sttm.fit(
        MODEL, corpus, sampler=sampler, num_chains=4, num_warmup=5, num_samples=20, seed=0,
        keep=("s",),
    )  # fmt: skip
    assert fit.to_arviz().posterior["s"].dims == ("chain", "draw", "document")
    assert fit.diagnose().converged is False
    probabilities = fit.state_probabilities()
    assert probabilities.shape == (2, 8)
    assert probabilities.sum(axis=1).tolist() == pytest.approx([1, 1])
    other = sttm.Corpus.from_tokens([[["now", "new"]]], contexts=[["b"]])
    assert fit.score(other).perplexity == pytest.approx(3, abs=0.5)
    fit.save(tmp_path / "fit")
    longer = sttm.load(tmp_path / "fit").resume(num_samples=20)
    assert longer.to_arviz().posterior["s"].shape == (4, 40, 2)


def test_the_kernel_under_mcmc():
    mcmc = numpyro.infer.MCMC(CollapsedGibbs(MODEL), num_warmup=5, num_samples=20)
    mcmc.run(jax.random.PRNGKey(0), CORPUS)
    assert mcmc.get_samples()["s"].shape == (20, 2)


def test_the_oracle_and_the_checker():
    model, corpus = sttm.STTM(2, 2, 1, 1, 1), sttm.Corpus.from_ids([[[0]]], 1)
    assert exact_posterior(model, corpus).log_evidence == pytest.approx(0, abs=1e-12)
    assert check_conditionals(model, {"z": lambda *_: [1, 1]}, cases=[(corpus,)]).ok
    assert not check_conditionals(model, {"z": lambda *_: [1, 2]}, cases=[(corpus,)]).ok
