"""A chain of `UncollapsedGibbs`, stepped from Python and always in float64."""

from contextlib import nullcontext
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.counts import Counts, count
from sttm.model.declaration import STTM
from sttm.model.parameters import Priors
from sttm.model.parts.part import Arrays

from ..chain import Snapshot, TabledChain
from .shards import Shard, ShardedCorpus, shard_corpus
from .sweep import AXIS, TABLE_PRIORS, SweepSpec, by_table, is_learning, sweep

# Two threads that launch collective programs at once can each wait for the other's devices.
_ONE_COLLECTIVE_AT_A_TIME = Lock()
_PLACED: WeakKeyDictionary[Corpus, dict[Any, ShardedCorpus]] = WeakKeyDictionary()


class UncollapsedChain(TabledChain):
    """Over several hosts, every host must make the same calls in the same order."""

    def __init__(self, model: STTM, corpus: Corpus, mesh: Mesh | None, snapshot: Snapshot) -> None:
        self.model, self._spec = model, SweepSpec.of(model, corpus, mesh)
        self._sharded = _place(corpus, model.num_states, mesh)
        self._alone = nullcontext() if mesh is None else _ONE_COLLECTIVE_AT_A_TIME
        self._key = np.array(snapshot["key"], np.uint32)
        self._sweeps, self._num_warmup = (int(number) for number in snapshot["progress"])
        self._priors: Any = by_table(Priors(*snapshot["priors"]))
        # NumPy arrays in the order of the corpus at first, and sharded JAX arrays after a sweep.
        self._s: Any = np.array(snapshot["s"], np.int32)
        self._z: Any = np.array(snapshot["z"], np.int32)
        self._counts: Any = tuple(
            count(corpus, self._s, self._z, model.num_states, model.num_topics)
        )

    def sweep(self) -> None:
        counter = np.append(self._key, np.uint32(self._sweeps))
        learning = is_learning(self._sweeps, self._num_warmup)
        # This setting holds for the current thread only.
        with self._alone, jax.enable_x64(True):
            self._counts, self._priors, self._s, self._z = jax.block_until_ready(
                _advance(
                    self._spec, counter, self._counts, self._priors, learning, self._sharded.shards
                )
            )
        self._sweeps += 1

    def states(self) -> NDArray[np.int32]:
        return self._gather(self._s, self._sharded.document_places)

    def topics(self) -> NDArray[np.int32]:
        return self._gather(self._z, self._sharded.token_places)

    @property
    def concentrations(self) -> dict[str, float]:  # type: ignore[override]
        return dict(zip(TABLE_PRIORS, np.asarray(self._priors).tolist(), strict=True))

    def tables(self) -> Arrays:
        return dict(zip(Counts._fields, map(np.array, self._counts), strict=True))

    def snapshot(self) -> Snapshot:
        return {
            "key": self._key.copy(),
            "progress": np.array([self._sweeps, self._num_warmup]),
            "priors": np.array(self.priors()),
            "s": self.states().astype(np.uint16),
            "z": self.topics().astype(np.uint16),
        }

    def _gather(self, values: Any, places: NDArray[np.int64]) -> NDArray[np.int32]:
        if isinstance(values, np.ndarray):
            return values.copy()
        if not values.is_fully_addressable:
            with self._alone:
                values = process_allgather(values, tiled=True)
        return np.asarray(values).ravel()[places]


@jax.jit(static_argnums=0)
def _advance(
    spec: SweepSpec, counter: Any, counts: Any, priors: Any, learning: Any, shards: Shard
) -> tuple[Any, ...]:
    key = jax.random.fold_in(jax.random.wrap_key_data(counter[:2], impl="threefry2x32"), counter[2])
    draw = sweep(spec, key, counts, priors, learning, shards)
    return draw.counts, draw.priors, draw.s, draw.z


def _place(corpus: Corpus, num_states: int, mesh: Mesh | None) -> ShardedCorpus:
    """The corpus on its devices. All chains on it share one copy."""

    def put(array: NDArray[Any]) -> jax.Array:
        if mesh is None:
            return jax.device_put(array)
        sharding = NamedSharding(mesh, PartitionSpec(AXIS))
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    placed = _PLACED.setdefault(corpus, {})
    if (num_states, mesh) not in placed:
        sharded = shard_corpus(corpus, num_states, 1 if mesh is None else mesh.size)
        placed[num_states, mesh] = sharded._replace(shards=Shard(*map(put, sharded.shards)))
    return placed[num_states, mesh]
