"""The one log evidence that chains, the recorder and `Counts` share, against plain sums of logs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from sttm.model.numerics.dirichlet import log_evidence, tally

counts = st.one_of(st.just(0), st.integers(0, 3), st.integers(250, 600))


def log_rising(x, count):
    return np.log(x + np.arange(count)).sum()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    arrays(np.int32, array_shapes(min_dims=2, max_dims=3, max_side=4), elements=counts),
    st.sampled_from([1e-9, 0.3, 7.0, 1e6]),
)
def test_the_evidence_is_a_ratio_of_rising_factorials_however_the_table_lies(table, prior):
    above = sum(log_rising(prior, count) for count in table.flat)
    below = sum(log_rising(table.shape[-1] * prior, total) for total in table.sum(axis=-1).flat)
    padded = np.pad(table.T, [(0, 3)], constant_values=9)[tuple(map(slice, table.T.shape))].T
    for view in (table, np.asfortranarray(table), padded):
        assert log_evidence(tally(view), prior) == pytest.approx(above - below, abs=1e-8)
