"""The first state and the step of `UncollapsedGibbs` under NumPyro's `MCMC`, as pure functions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from sttm.model.parameters import Parameters

from ..mcmc import GibbsState
from .shards import ShardedCorpus
from .sweep import TABLE_PRIORS, SweepSpec, evidence, is_learning, sweep


class Run(NamedTuple):
    """What a run is compiled for."""

    spec: SweepSpec
    table_shapes: tuple[tuple[int, ...], ...]
    pi_shape: tuple[int, ...]
    sites: tuple[str, ...]


@jax.jit(static_argnums=0)
def begin(run: Run, text: Any, priors: Any, num_warmup: Any, key: jax.Array) -> GibbsState:
    """Start from uniformly random s and z."""
    is_first, contexts, token_documents, words = jax.lax.optimization_barrier(text)
    states, topics = run.table_shapes[1]
    key, state_key, topic_key = jax.random.split(key, 3)
    s = jax.random.randint(state_key, is_first.shape, 0, states, jnp.int32)
    z = jax.random.randint(topic_key, words.shape, 0, topics, jnp.int32)
    previous = jnp.where(is_first, states, jnp.roll(s, 1))
    cells = (contexts, previous, s), (s[token_documents], z), (z, words)
    counts = tuple(
        jnp.zeros(shape, jnp.int32).at[cell].add(1)
        for shape, cell in zip(run.table_shapes, cells, strict=True)
    )
    logs = [jax.nn.log_softmax(jnp.log(table + 1.0)) for table in counts]
    snapshot = {"counts": counts, "priors": priors, "num_warmup": jnp.asarray(num_warmup, int)}
    return _state(run, jnp.zeros((), int), snapshot, key, logs, s, z)


@jax.jit(static_argnums=0)
def advance(run: Run, sharded: ShardedCorpus, key: jax.Array, i: Any, snapshot: Any) -> GibbsState:
    """One sweep."""
    key, used = jax.random.split(key)
    # MCMC closes over the corpus, and XLA would spend long folding it as a constant.
    shards, documents, tokens = jax.lax.optimization_barrier(sharded)
    learning = is_learning(i, snapshot["num_warmup"])
    draw = sweep(run.spec, used, snapshot["counts"], snapshot["priors"], learning, shards)
    snapshot = snapshot | {"counts": draw.counts, "priors": draw.priors}
    s, z = draw.s.ravel()[documents], draw.z.ravel()[tokens]
    return _state(run, i + 1, snapshot, key, draw.log_parameters, s, z)


def _state(
    run: Run,
    i: jax.Array,
    snapshot: dict[str, Any],
    key: jax.Array,
    log_parameters: Sequence[jax.Array],
    s: jax.Array,
    z: jax.Array,
) -> GibbsState:
    priors = snapshot["priors"]
    sites = {"s": s, "z": z, **dict(zip(TABLE_PRIORS, priors, strict=True))}
    for name, logs in zip(Parameters._fields, log_parameters, strict=True):
        # An exact 0 would lie outside the support of the model's Dirichlet.
        sites[name] = jnp.maximum(jnp.exp(logs), jnp.finfo(logs.dtype).tiny)
    sites["pi"] = sites["pi"].reshape(run.pi_shape)
    tables = evidence(run.spec, snapshot["counts"])
    log_joint = sum(table.log_density(prior) for table, prior in zip(tables, priors, strict=True))
    kept = {name: sites[name] for name in run.sites}
    return GibbsState(i, kept, jnp.asarray(log_joint), snapshot, key)
