"""A categorical distribution for NumPyro that scales to a real corpus."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.typing import ArrayLike


class CategoricalRow(dist.Distribution):
    """`Categorical(table[row])`, without building a copy of the row for each token.

    For words, that copy would hold tokens x vocabulary numbers: 100 GB on a million tokens.
    """

    arg_constraints: dict[str, Any] = {}
    pytree_data_fields = ("table", "row")
    has_enumerate_support = True

    def __init__(self, table: ArrayLike, row: ArrayLike) -> None:
        self.table, self.row = jnp.asarray(table), jnp.asarray(row)
        super().__init__(batch_shape=jnp.shape(row))

    @property
    def support(self) -> Any:
        return dist.constraints.integer_interval(0, self.table.shape[-1] - 1)

    @property
    def probs(self) -> jax.Array:
        return self.table[self.row]

    def table_and_row(self) -> tuple[jax.Array, jax.Array]:
        """Lets the derivation checker read the draws without `probs`."""
        return self.table, self.row

    def log_prob(self, value: Any, intermediates: Any = None) -> jax.Array:
        return jnp.log(self.table[self.row, value])

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        cumulative = jnp.cumsum(self.table, axis=-1)
        size = self.table.shape[-1]
        target = jax.random.uniform(key, sample_shape + self.batch_shape) * cumulative[self.row, -1]
        low, high = jnp.zeros(target.shape, int), jnp.full(target.shape, size - 1)
        for _ in range((size - 1).bit_length()):
            middle = (low + high) // 2
            above = (cumulative[self.row, middle] <= target) & (middle < high)
            low, high = jnp.where(above, middle + 1, low), jnp.where(above, high, middle)
        return low

    def enumerate_support(self, expand: bool = True) -> jax.Array:
        values = jnp.arange(self.table.shape[-1]).reshape((-1,) + (1,) * len(self.batch_shape))
        return jnp.broadcast_to(values, values.shape[:1] + self.batch_shape) if expand else values
