"""Conditionals of exchangeable labels are judged on partitions, and no others are."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

from benchmarks.planted_claims import restaurant_model, table
from sttm import InputError
from sttm.validation import check_conditionals

check = partial(check_conditionals, shrink=None)
Y = np.array([1, 0, 1])


def test_a_restaurant_may_leave_off_unused_tables_and_its_sweep_is_exact():
    def short(i, values, _, y):
        weights = np.prod(list(table(None, i, values, _, y).values()), axis=0)
        return np.trim_zeros(weights, "b")

    conditionals = {f"z{i}": partial(short, i) for i in range(3)}
    report = check(restaurant_model, conditionals, [Y[:1], Y], order=list(conditionals))
    assert report.ok
    assert report.partition_sites == ("z0", "z1", "z2")
    assert [case.num_configurations for case in report.coverage] == [1, 5]
    assert report.sweep.distance < 1e-14


def test_a_restaurant_may_keep_its_concentration():
    def model(y):
        restaurant_model(y, sample("alpha", dist.Gamma(2.0, 3.0)))

    def seat(i, values, _, y, times=1):
        return table(None, i, values, _, y, times * values["alpha"])

    assert check(model, {"z1": partial(seat, 1)}, [Y]).ok
    assert check(model, {"z1": partial(seat, 1, times=2)}, [Y]).faults == {"z1": ("seating",)}


def test_empty_clusters_may_be_pooled_only_if_they_are_alike_and_at_every_labelling():
    def urn(prior):
        sample("z", dist.Categorical(sample("theta", dist.Dirichlet(jnp.array(prior)))).expand([3]))

    def pooled(values, i, prior):
        sizes = np.bincount(np.delete(values["z"], i), minlength=3)
        weights = np.where(sizes > 0, sizes + prior, 0)
        weights[sizes.argmin()] = prior[sizes == 0].sum()
        return weights

    def wrong_once(values, i, prior):
        return pooled(values, i, prior) + (values["z"].tolist() == [2, 2, 2])

    assert check(urn, {"z": pooled}, [np.full(3, 0.5)]).partition_sites == ("z",)
    assert not check(urn, {"z": pooled}, [np.array([0.5, 1, 2])]).ok
    assert not check(urn, {"z": wrong_once}, [np.full(3, 0.5)]).ok


def test_a_restaurant_too_large_for_partitions_is_refused_and_not_condemned():
    with pytest.raises(InputError, match="Too large to judge on partitions"):
        check_conditionals(restaurant_model, {"z1": partial(table, None, 1)}, [np.arange(8) % 2])
