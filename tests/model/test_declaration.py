import jax
import numpy as np
import numpyro
import pytest
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import digamma, polygamma

from sttm import STTM, Corpus, InputError, simulate
from sttm.model import Counts, Priors
from sttm.model.counts import count, log_dirichlet
from sttm.model.distributions import CategoricalRow

FALSE_ALARM_RATE = 1e-5
RAGGED = [[[0, 1], [], [2, 2]], [[0]]]


@pytest.mark.parametrize("contexts", [None, [["a", "b", "a"], ["b"]]])
def test_the_log_density_is_the_priors_and_the_counts(contexts):
    corpus, model = Corpus.from_ids(RAGGED, 3, contexts=contexts), STTM(3, 2, 1.5, 2.0, 2.5)
    with jax.enable_x64():
        draws = Predictive(model, num_samples=1)(jax.random.key(0), corpus)
        values = {name: np.asarray(value[0]) for name, value in draws.items()}
        density = float(log_density(model, (corpus,), {}, values | {"s": draws["s"][0]})[0])
    assert set(values) == {"pi", "theta", "phi", "s", "z", "w"}
    assert values["pi"].shape == model.pi_shape(corpus)
    counts, expected = count(corpus, values["s"], values["z"], 3, 2), 0.0
    for name, (table, prior) in zip(
        ("pi", "theta", "phi"), counts.with_priors(Priors(1.5, 2.0, 2.5)), strict=True
    ):
        rows = values[name].reshape(-1, table.shape[-1])
        expected += (table * np.log(values[name])).sum()
        expected += stats.dirichlet.logpdf(rows.T, np.full(rows.shape[1], prior)).sum()
    assert density == pytest.approx(expected, rel=1e-12)


def test_priors_that_are_left_out_become_sites():
    draws = Predictive(STTM(2, 2, beta=0.5), num_samples=2)(
        jax.random.key(0), Corpus.from_ids(RAGGED, 3)
    )
    assert {"alpha", "beta", "gamma"} & set(draws) == {"alpha", "gamma"}


def test_the_model_renders():
    source = numpyro.render_model(STTM(2, 2), model_args=(Corpus.from_ids(RAGGED, 3),)).source
    for edge in ("pi -> s", "s -> z", "theta -> z", "z -> w", "phi -> w", "beta -> phi"):
        assert edge in source


@pytest.mark.parametrize(
    "arguments",
    [(0, 2), (2, 1.5), (True, 2), (2000, 2), (2, 2, 0), (2, 2, 1, np.nan), (2, 2, 1, 1, "1")],
)
def test_bad_sizes_and_priors_are_refused(arguments):
    with pytest.raises(InputError, match="num_states|num_topics|alpha|beta|gamma"):
        STTM(*arguments)


def test_a_categorical_row_draws_from_its_row():
    table = np.array([[0.0, 0.2, 0.0, 0.5, 0.3], [0.6, 0.0, 0.4, 0.0, 0.0]])
    draws = np.asarray(CategoricalRow(table, np.array([0, 1])).sample(jax.random.key(0), (20_000,)))
    for row, column in zip(table, draws.T, strict=True):
        observed = np.bincount(column, minlength=5)
        assert not observed[row == 0].any()
        assert stats.chisquare(observed[row > 0], 20_000 * row[row > 0]).pvalue > FALSE_ALARM_RATE


def test_a_simulation_follows_its_parameters():
    lengths = np.resize([1, 2, 9], 6000)
    truth = simulate(
        STTM(3, 2, 5, 5, 5),
        num_words=4,
        num_sequences=6000,
        sequence_length=lengths,
        document_length=2,
    )
    for table, probabilities in zip(
        count(truth.corpus, truth.s, truth.z, 3, 2), truth.parameters, strict=True
    ):
        expected = table.sum(axis=-1, keepdims=True) * probabilities
        rows = table.size // table.shape[-1]
        assert (
            stats.chisquare(table.ravel(), expected.ravel(), ddof=rows - 1).pvalue
            > FALSE_ALARM_RATE
        )


def test_tiny_priors_give_finite_logs_with_the_right_mean():
    logs = log_dirichlet(np.full((200, 1000), 0.001), np.random.default_rng(0))
    assert np.isfinite(logs).all()
    error = np.sqrt(polygamma(1, 0.001) / logs.size)
    assert (
        abs(logs.mean() - (digamma(0.001) - digamma(1.0)))
        < stats.norm.isf(FALSE_ALARM_RATE / 2) * error
    )


def test_a_word_that_never_occurs_keeps_some_probability():
    counts = Counts(np.zeros((1, 2, 1), np.int32), np.array([[3]]), np.array([[3, 0]]))
    np.testing.assert_allclose(counts.posterior_mean(Priors(1, 0.5, 1)).phi, [[0.875, 0.125]])


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        (([1, 2, 3], 2), "sequence_length .* each of the 2 sequences"),
        (([1, 2], [4, 5]), "document_length .* each of the 3 documents"),
        ((0, 2), "sequence_length .* at least 1, not 0"),
        ((2, -1), "document_length .* at least 0, not -1"),
        ((2, 2.5), "document_length takes integers"),
    ],
)
def test_simulate_names_a_bad_length(lengths, message):
    given = dict(zip(("sequence_length", "document_length"), lengths, strict=True))
    with pytest.raises(InputError, match=message):
        simulate(STTM(2, 2), num_words=3, num_sequences=2, **given)


@pytest.mark.parametrize("seed", [-1, 0.5, "7"])
def test_simulate_names_a_bad_seed(seed):
    sizes = {"num_words": 3, "num_sequences": 2, "sequence_length": 2, "document_length": 2}
    with pytest.raises(InputError, match="seed must be a whole number"):
        simulate(STTM(2, 2), **sizes, seed=seed)
