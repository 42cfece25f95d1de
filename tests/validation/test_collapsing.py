"""Models inside the class match quadrature of NumPyro's own density. The rest are refused."""

from fractions import Fraction
from functools import partial
from itertools import product
from math import comb, fsum, log

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers, plate, sample
from numpyro.contrib.control_flow import cond, scan
from numpyro.infer.util import log_density

from sttm import InputError
from sttm.validation import UnsupportedModelError, exact_posterior
from sttm.validation.exact.families.dirichlet import table_shape

DATA = np.array([0, 1, 1])
FLOAT32_PRIOR = jnp.array([0.1, 0.7])


def table():
    return sample("phi", dist.Dirichlet(jnp.array([[1.0, 2.0], [3.0, 1.0]])))


def labels(size=3):
    with plate("item", size):
        return sample("z", dist.Categorical(jnp.array([0.25, 0.75])))


def observing(make, data=DATA):
    def model():
        sample("x", make(table(), labels()), obs=data)

    return model


def beta_switch():
    p, q = sample("p", dist.Beta(2, 3)), sample("q", dist.Beta(1.0, 2.0))
    with plate("item", 3):
        on = sample("on", dist.Bernoulli(1 - p))
        rows = jnp.where(on[:, None], jnp.stack([q, 1 - q]), jnp.array([0.9, 0.1]))
        sample("x", dist.Categorical(rows), obs=DATA)


def prior_from_a_latent():
    c = sample("c", dist.Bernoulli(logits=0.3))
    theta = sample("theta", dist.Dirichlet(jnp.array([[1.0, 4.0], [2.0, 1.0]])[c]))
    sample("x", dist.Categorical(theta), obs=DATA)


def masked_scan():
    phi = table()

    def step(previous, seen):
        state = sample("s", dist.Categorical(phi[previous]))
        sample("x", dist.Bernoulli(jnp.array([0.2, 0.7])[state]).mask(seen >= 0), obs=abs(seen))
        return state, None

    scan(step, jnp.int32(0), jnp.array([0, -1, 1]))


def parameters_inside_scan(reverse=False):
    def step(previous, seen):
        p = sample("p", dist.Beta(1.0 + previous, 2.0))
        sample("x", dist.Bernoulli(p), obs=seen)
        return sample("s", dist.Bernoulli(p)), None

    scan(step, 0, jnp.array([0, 1]), reverse=reverse)


def branches():
    phi, c = table(), sample("c", dist.Bernoulli(0.4))
    cond(
        c == 1,
        lambda _: sample("z", dist.Categorical(phi[0])),
        lambda _: sample("z", dist.Categorical(phi[1, ::-1])),
        None,
    )


def mask_from_a_latent():
    phi, z = table(), labels()
    with handlers.mask(mask=z == 1):
        sample("x", dist.Categorical(phi[0]), obs=DATA)


def factor_on_latents():
    z = labels()
    sample("x", dist.Categorical(table()[z]), obs=DATA)
    numpyro.factor("coupling", 0.7 * (z[0] == z[1]))


def observed_dirichlet():
    z = labels(1)
    phi = sample("phi", dist.Dirichlet(jnp.ones(2) + z[0]), obs=jnp.array([0.3, 0.7]))
    sample("x", dist.Categorical(phi), obs=DATA)


def fixed_by_the_user():
    handlers.substitute(observing(lambda phi, z: dist.Categorical(phi[z])), {"z": DATA})()


def constants_used_in_python():
    phi = sample("phi", dist.Dirichlet(jnp.ones(int(jnp.max(jnp.asarray(DATA))) + 1)))
    for i, seen in enumerate(jnp.asarray(DATA)):
        sample(f"x{i}", dist.Categorical(phi), obs=seen if seen > 0 else None)


def plate_and_mask_inside_scan():
    phi = table()

    def step(previous, seen):
        with plate("item", 2), handlers.mask(mask=seen >= 0):
            sample("x", dist.Categorical(phi[previous]), obs=abs(seen))
        with handlers.mask(mask=seen[0] == 0):
            sample("y", dist.Categorical(phi[1 - previous]).expand([2]), obs=jnp.array([0, 1]))
        return sample("s", dist.Categorical(phi[previous])), None

    scan(step, jnp.int32(1), jnp.array([[0, -1], [1, 0]]))


def left_to_right():
    moves = jnp.zeros((2, 3)).at[jnp.array([[0], [1]]), jnp.array([[0, 1], [1, 2]])].set(table())
    first = sample("first", dist.Categorical(moves[0]))
    sample("second", dist.Categorical(moves[jnp.minimum(first, 1)]))


def latent_binomial():
    n = sample("n", dist.Binomial(3, sample("p", dist.Beta(2, 2))))
    sample("x", dist.Poisson(1.0 + n), obs=2)


SUPPORTED = {
    "indexed": observing(lambda phi, z: dist.Categorical(phi[z])),
    "logits": observing(lambda phi, z: dist.Categorical(logits=jnp.log(phi)[z])),
    "one hot": observing(lambda phi, z: dist.Categorical(jax.nn.one_hot(z, 2) @ phi)),
    "arithmetic switch": observing(
        lambda phi, z: dist.Categorical(z[:, None] * phi[0] + (1 - z[:, None]) * phi[1])
    ),
    "a zero added": observing(lambda phi, z: dist.Categorical(jnp.pad(phi, ((0, 0), (0, 1)))[z])),
    "a column as Bernoulli": observing(lambda phi, z: dist.Bernoulli(phi[z, 0])),
    "multinomial": observing(
        lambda phi, z: dist.Multinomial(3, phi[z]), np.array([[1, 2], [3, 0], [2, 1]])
    ),
    "binomial": observing(lambda phi, z: dist.Binomial(2, phi[z, 1]), np.array([0, 1, 2])),
    "broadcast data": observing(lambda phi, z: dist.Categorical(phi[z]), np.array(1)),
    "masked event": observing(
        lambda phi, z: dist.Categorical(phi[z]).expand([2, 3]).to_event(1).mask(DATA[:2] == 1),
        np.array([[0, 0, 1], [1, 1, 0]]),
    ),
    "known means": observing(lambda phi, z: dist.Normal(2.0 * z, 1), np.array([0.1, 1.7, -1])),
    "fixed logits": observing(lambda phi, z: dist.Categorical(logits=jnp.eye(2)[z] * 3)),
} | {
    model.__name__: model
    for model in (
        *(
            beta_switch,
            prior_from_a_latent,
            masked_scan,
            parameters_inside_scan,
            branches,
            left_to_right,
        ),
        *(mask_from_a_latent, factor_on_latents, observed_dirichlet),
        *(constants_used_in_python, latent_binomial, plate_and_mask_inside_scan),
    )
}


def integrate(model, posterior):
    """Gauss-Legendre is exact here: every row has two cells, and the priors are whole numbers."""
    nodes, weights = np.polynomial.legendre.leggauss(8)
    sites = posterior.joint.parameters
    rows = [int(np.prod(table_shape(site)[:-1])) for site in sites.values()]
    grid = np.array(list(product(range(8), repeat=sum(rows))), int)
    points = {}
    for (name, site), p in zip(
        sites.items(), np.split((nodes[grid] + 1) / 2, np.cumsum(rows), axis=1), strict=False
    ):
        p = p if site.kind == "beta" else np.stack([p, 1 - p], axis=-1)
        points[name] = p.reshape(-1, *site.shape)

    def density(latents, parameters, weight):
        with jax.ensure_compile_time_eval():
            return weight * jnp.exp(log_density(model, (), {}, latents | parameters)[0])

    latents = {name: x.astype(np.int32) for name, x in posterior.configurations().items()}
    if getattr(model, "func", model) is parameters_inside_scan:
        latents = posterior.configurations()
    with jax.enable_x64():
        everywhere = jax.jit(jax.vmap(jax.vmap(density, (None, 0, 0)), (0, None, None)))
        return np.sum(np.asarray(everywhere(latents, points, (weights[grid] / 2).prod(1))), axis=1)


@pytest.mark.parametrize("name", SUPPORTED)
def test_joint_matches_quadrature(name):
    posterior = exact_posterior(SUPPORTED[name])
    joint = posterior.probabilities * np.exp(posterior.log_evidence)
    assert np.allclose(joint, integrate(SUPPORTED[name], posterior), rtol=1e-11, atol=0)


@pytest.mark.filterwarnings("ignore:scan.reverse=True")
def test_a_reversed_scan_has_its_sites_in_the_order_of_its_steps():
    backwards = exact_posterior(parameters_inside_scan, True)
    joint = backwards.probabilities * np.exp(backwards.log_evidence)
    integrated = integrate(partial(parameters_inside_scan, True), backwards)
    assert np.allclose(joint, integrated, rtol=1e-11, atol=0)


def test_a_site_fixed_by_the_user_is_observed():
    posterior = exact_posterior(fixed_by_the_user)
    assert posterior.num_configurations == 1
    assert posterior.exact_joint({}) == Fraction(9, 64) * Fraction(1, 3) * Fraction(1, 10)


def test_a_latent_total_below_the_observation_has_probability_zero():
    def model(seen):
        n = sample("n", dist.Categorical(jnp.full(4, 0.25)))
        p = sample("p", dist.Beta(1.0, 1.0))
        sample("k", dist.Binomial(n, p).mask(np.array([True, False])), obs=np.array([seen, 9]))

    # Under a uniform p, each of 0, ..., n successes has probability 1 / (n + 1).
    posterior = exact_posterior(model, 2)
    assert np.allclose(posterior.probabilities, [0, 0, 4 / 7, 3 / 7], rtol=1e-12, atol=0)
    joints = [posterior.exact_joint({"n": n}) for n in range(4)]
    assert joints == [0, 0, Fraction(1, 12), Fraction(1, 16)]
    with pytest.raises(InputError, match="probability 0"):
        exact_posterior(model, 4)
    for seen in (-1, 3.5):
        with pytest.raises(UnsupportedModelError, match="support"):
            exact_posterior(model, seen)


def test_padding_adds_no_variables_and_no_evidence():
    def model(data):
        phi = table()
        with plate("item", len(data)), handlers.mask(mask=data >= 0):
            sample("x", dist.Categorical(phi[sample("z", dist.Categorical(phi[0]))]), obs=data)

    plain = exact_posterior(model, DATA)
    padded = exact_posterior(model, np.array([0, -1, 1, 1] + [-1] * 40))
    assert padded.log_evidence == pytest.approx(plain.log_evidence, abs=1e-13)
    assert np.allclose(padded.marginals["z"][[0, 2, 3]], plain.marginals["z"], rtol=1e-13)
    assert np.isnan(padded.marginals["z"][1]).all()


def test_partly_missing_data():
    def model():
        p = sample("p", dist.Beta(1, 1))
        with plate("item", 3):
            sample("x", dist.Bernoulli(p), obs=DATA, obs_mask=np.array([False, True, True]))

    assert exact_posterior(model).marginals["x_unobserved"][0] == pytest.approx([1 / 4, 3 / 4])


def test_float32_constants_are_noticed_and_still_give_fractions():
    def model(prior):
        sample("z", dist.Categorical(sample("theta", dist.Dirichlet(prior))))

    posterior = exact_posterior(model, FLOAT32_PRIOR)
    assert posterior.joint.low_precision
    assert posterior.exact_joint({"z": 0}) == Fraction(1, 8)
    irrational = exact_posterior(model, np.array([np.pi, 1]))
    assert not irrational.joint.low_precision
    assert irrational.exact_joint({"z": 0}) is None


@pytest.mark.parametrize("shift", [-1000, -740, 800])
def test_fixed_logits_need_not_be_near_zero(shift):
    posterior = exact_posterior(
        lambda: sample("z", dist.Categorical(logits=np.log([1, 3]) + shift))
    )
    assert posterior.probabilities == pytest.approx([1 / 4, 3 / 4], rel=1e-12)
    assert posterior.log_evidence == pytest.approx(0, abs=1e-12)


def test_an_observation_may_be_too_improbable_for_a_float():
    model = observing(lambda phi, z: dist.Categorical(logits=np.array([0.0, -900.0])), 1)
    assert exact_posterior(model).log_evidence == pytest.approx(-900, abs=1e-12)


@pytest.mark.parametrize("log_factor", [-2000.0, 50.0, 800.0])
def test_an_extreme_density_is_not_passed_off_as_a_fraction(log_factor):
    assert exact_posterior(lambda: numpyro.factor("f", log_factor)).exact_joint({}) is None


def test_word_ids_may_be_narrower_than_the_vocabulary():
    def model(words):
        sample("w", dist.Categorical(sample("phi", dist.Dirichlet(np.ones(300)))), obs=words)

    assert exact_posterior(model, np.array([200], np.uint8)).exact_joint({}) == Fraction(1, 300)


@pytest.mark.parametrize("prior", [0.5, 1e9])
def test_large_counts_keep_their_digits(prior):
    yes, no = 30_000, 70_000

    def model():
        sample("k", dist.Binomial(yes + no, sample("p", dist.Beta(prior, prior))), obs=yes)

    above, below = prior + np.r_[:yes, :no], 2 * prior + np.arange(yes + no)
    expected = fsum([log(comb(yes + no, yes)), *np.log(above / below)])
    assert exact_posterior(model).log_evidence == pytest.approx(expected, rel=0, abs=1e-9)


def with_probs(change):
    return observing(lambda phi, z: dist.Categorical(change(phi, z), validate_args=False))


def sliced():
    theta = sample("theta", dist.Dirichlet(jnp.ones(3)))
    sample("x", dist.Categorical(theta[:2], validate_args=False), obs=DATA)


def hierarchical():
    sample("x", dist.Categorical(sample("child", dist.Dirichlet(3 * table()[0]))), obs=DATA)


def changed_in_a_later_step():
    def step(carry, seen):
        now, later = carry
        sample("x", dist.Categorical(now), obs=seen)
        return (later, jnp.clip(later, 1e-30)), None

    phi = table()
    scan(step, (phi[0], phi[1]), DATA)


def python_branch():
    phi = table()
    labels()
    sample("x", dist.Categorical(phi[0] if sample("c", dist.Bernoulli(0.5)) else phi[1]), obs=0)


def masked_by_a_latent():
    c = sample("c", dist.Bernoulli(0.5))
    sample("z", dist.Categorical(table()[0]).mask(c == 1))


def padding_in_use():
    phi = table()
    z = sample("z", dist.Categorical(phi[0]).expand([3]).mask(DATA == 1))
    sample("x", dist.Categorical(phi[z]), obs=DATA)


def subsampled():
    phi = table()
    with plate("item", 6), handlers.scale(scale=0.5):
        sample("x", dist.Categorical(phi[0]), obs=np.tile(DATA, 2))


def range_from_a_latent():
    sample("k", dist.Binomial(1 + sample("n", dist.Bernoulli(0.5)), 0.5))


def in_a_scan(draw, **options):
    """Two steps, so that an axis of length 2 can be mistaken for time."""
    return lambda: scan(lambda _, t: (None, draw(t)), None, jnp.arange(2), **options)


def prior_for_each_step(t, **options):
    rows = sample("t", dist.Dirichlet(jnp.array([1.0, 2.0]) + t), **options)
    sample("x", dist.Categorical(rows), obs=jnp.zeros(rows.shape[:-1], int))


class Sharpened(dist.CategoricalProbs):
    def log_prob(self, value):
        return 2 * super().log_prob(value)


REFUSED = {
    "mixed": (with_probs(lambda phi, z: (phi[0] + phi[1]) / 2), "x", "whole, unchanged"),
    "mixed at one configuration": (
        with_probs(lambda phi, z: jnp.where(z.all(), phi.mean(0), phi[z])),
        *("x", "whole, unchanged"),
    ),
    "smoothed": (with_probs(lambda phi, z: phi[z] * (1 - 2e-9) + 1e-9), "x", "whole, unchanged"),
    "nearly constant": (
        with_probs(lambda phi, z: 0.5 + 1e-6 * (phi[z] - phi[z, ::-1])),
        *("x", "whole, unchanged"),
    ),
    "transposed": (with_probs(lambda phi, z: phi.T[z]), "x", "whole, unchanged"),
    "sliced": (sliced, "x", "whole, unchanged"),
    "squared": (with_probs(lambda phi, z: phi[z] ** 2), "x", "integer_pow"),
    "product": (with_probs(lambda phi, z: phi[0] * phi[1]), "x", "mul"),
    "renormalised": (with_probs(lambda phi, z: phi[z] / phi[0].sum()), "x", "div"),
    "clipped": (with_probs(lambda phi, z: jnp.clip(phi[z], 1e-30)), "x", "max"),
    "sorted": (with_probs(lambda phi, z: jnp.sort(phi[z])), "x", "sort"),
    "chosen by value": (with_probs(lambda phi, z: phi[(phi[0, 0] > 0.99) * 1]), "x", "gt"),
    "later step": (changed_in_a_later_step, "x", "max"),
    "probs as logits": (observing(lambda phi, z: dist.Categorical(logits=phi[z])), "x", "logits"),
    "tempered": (
        observing(lambda phi, z: dist.Categorical(logits=2 * jnp.log(phi[z]))),
        *("x", "mul"),
    ),
    "as a mean": (observing(lambda phi, z: dist.Normal(phi[z, 0])), "x", "its density"),
    "subclass": (observing(lambda phi, z: Sharpened(phi[z])), "x", "its density"),
    "factor": (lambda: numpyro.factor("f", jnp.log(table()[0, 0])), "f", "its density"),
    "hierarchical": (hierarchical, "child", "its prior"),
    "scaled": (subsampled, "x", "scaled"),
    "continuous": (lambda: sample("mu", dist.Cauchy()), "mu", "continuous"),
    "unbounded": (lambda: sample("n", dist.Poisson(1.0)), "n", "Poisson"),
    "python branch": (python_branch, "c", "Python value"),
    "range from a latent": (range_from_a_latent, "n", "range of"),
    "subsampled": (lambda: plate("item", 6, subsample_size=2), "item", "subsamples"),
    "renamed": (handlers.scope(handlers.seed(masked_scan, 0), "outer"), "s", "renamed"),
    "sample_shape in a scan": (
        in_a_scan(lambda t: prior_for_each_step(t, sample_shape=(2,))),
        *("t", "more axes"),
    ),
    "data broadcast in a scan": (
        in_a_scan(lambda t: sample("x", dist.Bernoulli(0.2 + t / 2), obs=jnp.full(2, t))),
        *("x", "more axes"),
    ),
    "total computed in a scan": (
        in_a_scan(lambda t: sample("x", dist.Multinomial(2 * t, table()[0]), obs=jnp.full(2, t))),
        *("x", "total_count"),
    ),
    "numpy index": (with_probs(lambda phi, z: np.eye(2)[z]), "z", "NumPy array"),
    "masked by a latent": (masked_by_a_latent, "z", "mask depends"),
    "padding in use": (padding_in_use, "z", "masked elements"),
    "out of range": (observing(lambda phi, z: dist.Categorical(phi[z]), DATA + 1), "x", "support"),
    "negative": (observing(lambda phi, z: dist.Categorical(phi[z]), DATA - 1), "x", "support"),
    "wrong total": (
        observing(lambda phi, z: dist.Multinomial(2, phi[z]), np.array([1, 2])),
        *("x", "support"),
    ),
    "over a fixed total": (
        observing(lambda phi, z: dist.Binomial(2, phi[z, 0]), DATA + 2),
        *("x", "support"),
    ),
    "unnormalised": (with_probs(lambda phi, z: jnp.ones(2)), "x", "sum to 1"),
    "huge density": (lambda: numpyro.factor("f", 1e30), "f", "over 100,000,000"),
    "zero prior": (
        lambda: sample("z", dist.Categorical(sample("t", dist.Dirichlet(jnp.zeros(2))))),
        *("t", "positive"),
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_model_outside_the_class_is_refused_with_site_and_reason(name):
    model, site, reason = REFUSED[name]
    with pytest.raises(UnsupportedModelError, match=reason) as refusal:
        exact_posterior(model)
    assert refusal.value.site == site


def test_impossible_data_and_a_broken_model_are_bad_input():
    with pytest.raises(InputError, match="probability 0"):
        exact_posterior(with_probs(lambda phi, z: jnp.array([1.0, 0.0])))
    with pytest.raises(InputError, match="The model raised TypeError"):
        exact_posterior(beta_switch, "an argument too many")
