"""Which labels are exchangeable, and the posterior over their partitions."""

from math import factorial, prod

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy.special import beta

from sttm import STTM, Corpus
from sttm.validation.exact.collapsing import CollapsedJoint
from sttm.validation.exact.partitions import find_partitions

Y = np.array([1, 0, 1, 1])


def restaurant(y, spelling="full", prior=1.0):
    rates = numpyro.sample("rates", dist.Beta(prior * jnp.ones(len(y)), 2.0).to_event(1))
    sizes = jnp.zeros(len(y))
    for i in range(len(y)):
        weights = sizes.at[(sizes > 0).sum()].set(0.7)
        if spelling == "growing":
            weights = weights[: i + 1] + (weights[: i + 1].sum() == 0)
        z = 0
        if i or spelling != "first seated":
            z = numpyro.sample(f"z{i}", dist.Categorical(weights / weights.sum()))
        sizes = sizes.at[z].add(1)
        numpyro.sample(f"y{i}", dist.Bernoulli(rates[z]), obs=y[i])


def mixture(y, alpha, prior):
    shares = numpyro.sample("shares", dist.Dirichlet(jnp.array(alpha)))
    rates = numpyro.sample("rates", dist.Beta(jnp.array(prior), 2.0))
    with numpyro.plate("item", len(y)):
        z = numpyro.sample("z", dist.Categorical(shares))
        numpyro.sample("y", dist.Bernoulli(rates[z]), obs=y)


def partitions(model, *args, **options):
    return find_partitions(CollapsedJoint(model, args), **options)


@pytest.mark.parametrize("spelling", ["full", "growing", "first seated"])
def test_a_restaurant_has_ewens_posterior(spelling):
    found = partitions(restaurant, Y, spelling)
    weights = []
    for z in found.space.configurations(found.representatives):
        z = np.append([0] * (len(Y) - len(z)), z)
        tables = [Y[z == k] for k in set(z)]
        evidence = prod(beta(1 + y.sum(), 2 + (1 - y).sum()) / beta(1, 2) for y in tables)
        weights.append(evidence * prod(0.7 * factorial(len(y) - 1) for y in tables))
    assert len(weights) == 15
    assert not found.symmetric
    np.testing.assert_allclose(found.probabilities, np.array(weights) / sum(weights), 1e-12)


def test_any_integers_may_name_the_clusters():
    found = partitions(mixture, Y, [0.5] * 2, [1.0] * 2)
    assert found.symmetric
    assert found.canonical(np.array([7, -1, 7, 7])).tolist() == [0, 1, 0, 0]
    assert found.index(np.array([[9, 9, 9, 9], [1, 1, 1, 0], [0, 1, 2, 0]])).tolist() == [0, 1, -1]


def test_states_and_topics_are_relabelled_apart():
    found = partitions(STTM(2, 2, 0.5, 0.25, 0.75), Corpus.from_ids([[[0, 1], [1]]], 2))
    assert [group.sites for group in found.labels] == [("s",), ("z",)]
    assert len(found.probabilities) == 2 * 4


def test_a_background_cluster_keeps_its_label():
    found = partitions(mixture, Y, [0.5] * 3, [3.0, 1.0, 1.0])
    assert found.canonical(np.array([2, 0, 1, 2])).tolist() == [1, 0, 2, 1]


@pytest.mark.parametrize(
    ("model", "args"),
    [
        (mixture, (Y, [0.5, 0.6], [1.0, 1.0])),
        (mixture, (Y, [0.5, 0.5], [1.0, 1.001])),
        (restaurant, (Y, "full", np.array([1.0, 2.0, 3.0, 4.0]))),
    ],
)
def test_labels_with_a_meaning_are_not_exchangeable(model, args):
    assert partitions(model, *args) is None


def test_one_partition_counts_only_when_asked_for():
    args = Y[:1], [0.5] * 2, [1.0] * 2
    assert partitions(mixture, *args) is None
    assert partitions(mixture, *args, trivial=True).probabilities.tolist() == [1]


def test_a_value_that_is_ruled_out_is_no_other_name_for_one_that_is_not():
    def model():
        numpyro.sample("z", dist.Categorical(jnp.array([0.4, 0.6, 0])).expand([2]))

    assert partitions(model) is None
