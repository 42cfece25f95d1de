"""One sweep of `UncollapsedGibbs`: a pure function from count tables to count tables."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.counts import PLAIN_TABLES
from sttm.model.declaration import STTM
from sttm.model.parameters import Priors

from .parameters import Evidence, draw_log_dirichlets, summarise, update_priors
from .sequences import draw_sequences
from .shards import Shard

AXIS = "sequences"
# The prior of each count table, in the order of `Counts`.
TABLE_PRIORS = tuple(table.prior for table in PLAIN_TABLES)

CountArrays = tuple[jax.Array, jax.Array, jax.Array]


class SweepSpec(NamedTuple):
    """What a sweep is compiled for, besides the shapes of its arrays."""

    learned: tuple[int, ...]  # positions in TABLE_PRIORS
    totals: tuple[int, int, int]  # what each count table sums to
    mesh: Mesh | None

    @classmethod
    def of(cls, model: STTM, corpus: Corpus, mesh: Mesh | None) -> SweepSpec:
        learned = tuple(i for i, name in enumerate(TABLE_PRIORS) if name in model.learned_priors)
        return cls(learned, (corpus.num_documents, corpus.num_tokens, corpus.num_tokens), mesh)


class Draw(NamedTuple):
    """The outcome of a sweep. s and z keep the shapes of the shards, and stay on their devices."""

    priors: jax.Array
    log_parameters: list[jax.Array]
    s: jax.Array
    z: jax.Array
    counts: CountArrays


def sweep(
    spec: SweepSpec, key: jax.Array, counts: Any, priors: jax.Array, learning: Any, shards: Shard
) -> Draw:
    """Draw learned priors | s, z; then pi, theta, phi | priors, s, z; then s, z | parameters."""

    def on_one_device(key: jax.Array, counts: Any, priors: Any, learning: Any, shards: Any) -> Draw:
        prior_key, parameter_key, sequence_key = jax.random.split(key, 3)
        if spec.learned:
            learned, tables = jnp.array(spec.learned), evidence(spec, counts)
            moved = update_priors(prior_key, priors[learned], [tables[i] for i in spec.learned])
            priors = jnp.where(learning, priors.at[learned].set(moved), priors)
        # Every device has the same key and counts, so each draws the same parameters for itself.
        concentrations = [table + prior for table, prior in zip(counts, priors, strict=True)]
        log_parameters = draw_log_dirichlets(parameter_key, concentrations)

        if spec.mesh is not None:
            sequence_key = jax.random.fold_in(sequence_key, jax.lax.axis_index(AXIS))
        log_pi, log_theta, log_phi = log_parameters
        shard = Shard(*(array[0] for array in shards))
        s, z, counts = draw_sequences(sequence_key, log_pi, log_theta, log_phi, shard)
        if spec.mesh is not None:
            counts = jax.lax.psum(counts, AXIS)
        return Draw(priors, log_parameters, s[None], z[None], counts)

    if spec.mesh is None:
        return on_one_device(key, counts, priors, learning, shards)
    shared: Any = PartitionSpec()
    split: Any = PartitionSpec(AXIS)
    return jax.shard_map(
        on_one_device,
        mesh=spec.mesh,
        in_specs=(shared, shared, shared, shared, split),
        out_specs=Draw(shared, shared, split, split, shared),
        check_vma=False,
    )(key, counts, priors, learning, shards)


def evidence(spec: SweepSpec, counts: CountArrays) -> list[Evidence]:
    """Each table's probability as a function of its prior."""
    return [summarise(table, total) for table, total in zip(counts, spec.totals, strict=True)]


def is_learning(sweeps: Any, num_warmup: Any) -> Any:
    """Priors wait out half of warm-up: a random start looks uniform, which would inflate them."""
    return sweeps >= num_warmup // 2


def by_table(priors: Priors) -> NDArray[np.float64]:
    """The priors in the order of the count tables."""
    return np.array([getattr(priors, name) for name in TABLE_PRIORS], float)
