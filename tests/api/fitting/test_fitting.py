import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.special import digamma, polygamma
from scipy.stats import lognorm

import sttm
from sttm.model import Priors
from sttm.model.counts import count
from sttm.model.likelihood import sequence_log_likelihoods
from sttm.results.posterior import Posterior
from sttm.run import memory
from sttm.run.plan import Plan
from sttm.run.recording import Recorder, Watchlist
from sttm.validation import exact_posterior
from sttm.validation.convergence import load_arviz

MODEL = sttm.STTM(2, 2)
TINY = sttm.Corpus.from_ids([[[0, 1], [1], [2, 2]], [[0]]], 3)

short_fit = partial(sttm.fit, num_chains=3, num_warmup=5, num_samples=12)


def test_a_default_run_converges_on_the_planted_states(fitted, simulated):
    assert fitted.diagnose().converged
    assert (fitted.modal_states() == simulated(40, seed=0)[1]).mean() > 0.95
    assert sorted(fitted.summary_chains) == [0, 1, 2, 3]
    assert "Converged" in repr(fitted)


@pytest.mark.parametrize("sampler", ["blocked", "collapsed"])
def test_kept_draws_follow_the_exact_posterior(sampler):
    model = sttm.STTM(2, 2, alpha=0.5, beta=0.25, gamma=0.5)
    exact = exact_posterior(model, TINY).expectation(lambda at: at["s"][0] == at["s"][1])
    fit = sttm.fit(model, TINY, sampler=sampler, num_warmup=20, num_samples=1500, keep="s")
    s = fit.to_arviz().posterior["s"]
    assert dict(s.sizes) == {"chain": 4, "draw": 1500, "document": 4}
    together = (s.values[..., 0] == s.values[..., 1]).astype(float)
    # 4.5 standard errors: a false alarm once in 100,000.
    assert abs(together.mean() - exact) < 4.5 * load_arviz().mcse(together)
    assert fit.diagnose().converged


def test_recorded_numbers_are_those_of_the_kept_draws(with_contexts):
    corpus = with_contexts.corpus
    fit = short_fit(sttm.STTM(3, 4, beta=0.2), corpus, keep=("s", "z", "pi", "theta", "phi"))
    draws = fit.to_arviz().posterior
    assert draws["pi"].dims == ("chain", "draw", "context", "previous_state", "state")
    assert draws["phi"].sum("word").values == pytest.approx(1)
    assert "beta" not in draws
    draw = draws.isel(chain=2, draw=7)
    priors = Priors(float(draw["alpha"]), 0.2, float(draw["gamma"]))
    counts = count(corpus, draw["s"].values, draw["z"].values, 3, 4)
    hyperprior = lognorm(1.5, scale=np.exp(-1)).logpdf([priors.alpha, priors.gamma]).sum()
    assert float(draw["log_joint"]) == pytest.approx(counts.log_joint(priors) + hyperprior, 1e-12)
    mean = counts.posterior_mean(priors)
    likelihood = sequence_log_likelihoods(corpus, mean.pi, mean.emissions).sum()
    assert float(draw["log_likelihood"]) == pytest.approx(likelihood, 1e-12)
    sizes = np.sort(np.bincount(draw["s"].values, minlength=3))[::-1]
    assert draw["occupancy"].values == pytest.approx(sizes / corpus.num_documents)
    np.testing.assert_equal(
        fit.posterior.stored[2].counts_and_priors(7), (counts._asdict(), priors._asdict())
    )


@pytest.mark.parametrize("sampler", ["blocked", "collapsed", "uncollapsed"])
def test_workers_and_resuming_change_no_draw(sampler, corpus, assert_same):
    run = partial(short_fit, MODEL, corpus, sampler=sampler, keep=("z", "theta"))
    assert_same(run(workers=1), run(workers=2))
    assert_same(run(), run(num_samples=5).resume(7))


def test_chains_and_seeds_differ_and_keep_changes_nothing(corpus):
    first, kept, second = (
        short_fit(MODEL, corpus, **options).to_arviz().posterior["log_joint"].values
        for options in ({}, {"keep": ("z", "phi")}, {"seed": 1})
    )
    np.testing.assert_array_equal(first, kept)
    assert len(np.unique(np.concatenate([first, second]), axis=0)) == 6


def test_resuming_past_a_doubling_of_the_stride_changes_no_draw(assert_same):
    run = partial(short_fit, MODEL, TINY, num_chains=1)
    start = run(num_samples=301)
    resumed = start.resume(400).resume(400)
    assert [series.stride for series in resumed.records[0].series.values()] == [1, 2, 4]
    assert_same(resumed, run(num_samples=1101))
    assert_same(start, run(num_samples=301))


@pytest.mark.parametrize(
    ("statuses", "options", "warmup", "samples"),
    [
        (["converged"], {}, 5, 500),
        (["different modes"], {}, 5, 500),
        (["too few draws", "converged"], {}, 5, 1000),
        (["drifting", "converged"], {}, 505, 500),
        (["too few draws"], {"max_samples": 700}, 5, 700),
        ([], {"max_seconds": 1e-6}, 5, 500),
        ([], {"num_samples": 600}, 5, 600),
    ],
)
def test_a_run_extends_itself_while_that_can_help(
    statuses, options, warmup, samples, fitted, monkeypatch
):
    verdicts = {500 << i: replace(fitted.diagnose(), status=s) for i, s in enumerate(statuses)}
    monkeypatch.setattr(sttm.Fit, "diagnose", lambda fit: verdicts[fit.recorder.plan.num_draws])
    fit = sttm.fit(MODEL, TINY, num_chains=1, num_warmup=5, **options)
    assert (fit.num_warmup, fit.num_samples) == (warmup, samples)
    unbroken = short_fit(MODEL, TINY, num_chains=1, num_samples=warmup - 5 + samples)
    np.testing.assert_array_equal(
        fit.to_arviz().posterior["log_joint"],
        unbroken.to_arviz().posterior["log_joint"][:, -samples:],
    )
    assert fit.to_arviz(log_likelihood=True).posterior["draw"].max() < samples
    assert Posterior(fit.recorder, fit.records).mixing.status == "not assessable"


def test_a_limit_on_time_outlives_a_save(fitted, tmp_path, monkeypatch):
    verdict = replace(fitted.diagnose(), status="too few draws")
    monkeypatch.setattr(sttm.Fit, "diagnose", lambda _: verdict)
    stopped = sttm.fit(MODEL, TINY, num_chains=2, num_warmup=5, max_seconds=1e-6)
    stopped.save(tmp_path / "fit.nc")
    assert sttm.load(tmp_path / "fit.nc").resume().num_samples == 500


@pytest.mark.parametrize("options", [{"num_samples": 5}, {"num_chains": 1}])
def test_five_draws_or_one_chain_never_pass(options, corpus):
    assert not sttm.fit(MODEL, corpus, num_warmup=100, **options).diagnose().converged


def test_a_tiny_beta_gives_finite_densities_and_the_right_log_phi():
    corpus = sttm.Corpus.from_ids([[[0, 1, 1]]], 1000)
    fit = short_fit(sttm.STTM(1, 1, beta=0.001), corpus, keep="log_phi")
    draws = fit.to_arviz().posterior
    assert np.isfinite(draws["log_joint"]).all() and np.isfinite(draws["log_likelihood"]).all()
    unseen = draws["log_phi"].values[..., 2:]
    error = np.sqrt(polygamma(1, 0.001) / unseen.size)
    # 4.5 standard errors: a false alarm once in 100,000.
    assert abs(unseen.mean() - (digamma(0.001) - digamma(4))) < 4.5 * error


def test_z_is_not_kept_by_default(fitted):
    assert set(fitted.to_arviz().posterior) == {
        "log_joint", "log_likelihood", "alpha", "beta", "gamma", "occupancy"
    }  # fmt: skip


def test_a_run_that_cannot_fit_in_memory_is_refused_with_the_figure(corpus):
    # 4 chains, 1,600 tokens of 4 bytes, and what a save copies.
    with pytest.raises(sttm.InputError, match=r"needs about 10,3\d\d\.\d GB.*leave some of z out"):
        sttm.fit(MODEL, corpus, num_samples=10**8, keep="z")


def test_the_estimate_covers_what_is_stored(fitted):
    stored = sum(
        array.nbytes
        for record in fitted.records
        for series in record.series.values()
        for array in series.arrays.values()
    )
    plan = replace(fitted.recorder.plan, max_draws=None)
    needs = memory.estimate(replace(fitted.recorder, plan=plan), workers=2)
    assert stored < needs["kept draws"] + needs["thinned draws"] < 5 * stored


@pytest.mark.parametrize(("states", "topics", "contexts"), [(50, 2, 1), (10, 2, 50), (10, 300, 1)])
def test_the_estimate_covers_the_verdict_and_the_tables(states, topics, contexts, fitted):
    fitted.diagnose()  # Importing and compiling are no part of the estimate.
    corpus = fitted.corpus.with_contexts(np.arange(fitted.corpus.num_documents) % contexts)
    tracemalloc.start()
    try:
        fit = short_fit(sttm.STTM(states, topics), corpus, num_warmup=0, num_samples=60, workers=1)
        fit.transitions(), fit.dwell_times(), fit.state_topics()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < sum(memory.estimate(fit.recorder, workers=1).values()) < 3 * peak


def test_many_words_and_states_do_not_mean_dense_tables_for_each_draw():
    corpus = sttm.Corpus.from_arrays(
        np.arange(100_000), np.arange(0, 100_001, 10), [0, 10_000], list(map(str, range(100_000)))
    )
    plan = Plan("blocked", 4, 500, 4000, 0)
    recorder = Recorder(sttm.STTM(100, 200), corpus, plan, Watchlist.of(corpus, 100))
    assert memory.estimate(recorder, workers=2)["thinned draws"] < 1.1e9
    assert len(recorder.watchlist.excerpt) < 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "nuts"}, "sampler must be one of"),
        ({"num_chains": 0}, "num_chains"),
        ({"num_warmup": -1}, "num_warmup"),
        ({"num_samples": 2.5}, "num_samples"),
        ({"max_samples": 0}, "max_samples"),
        ({"seed": -1}, "seed"),
        ({"keep": ("s", "w")}, "not 'w'"),
        ({"workers": 0}, "workers"),
        ({"max_seconds": float("nan")}, "max_seconds"),
        ({"num_samples": 9, "max_samples": 5}, "num_samples .* max_samples"),
        ({"num_samples": 9, "max_seconds": 5}, "num_samples .* max_seconds"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(sttm.InputError, match=message):
        sttm.fit(MODEL, TINY, **options)


def test_swapped_arguments_are_refused():
    with pytest.raises(sttm.InputError, match="and then a corpus"):
        sttm.fit(TINY, MODEL)


def test_the_bar_shows_only_when_asked_for_outside_a_terminal(capsys):
    short_fit(MODEL, TINY)
    assert capsys.readouterr().err == ""
    short_fit(MODEL, TINY, progress=True)
    assert "Sampling" in capsys.readouterr().err
