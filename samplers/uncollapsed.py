"""Gibbs sampling with explicit parameters, in pure JAX: a witness for the collapsed kernels."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from sttm.model.corpus import Corpus
from sttm.model.declaration import STTM
from sttm.model.errors import InputError
from sttm.model.parameters import HYPERPRIOR_LOCATION, Parameters, Priors
from sttm.samplers.chain import Configuration, Snapshot
from sttm.samplers.mcmc import GibbsKernel, GibbsState, for_each_chain
from sttm.samplers.uncollapsed_chain import UncollapsedChain
from sttm.samplers.uncollapsed_layout import lay_out
from sttm.samplers.uncollapsed_sweep import AXIS, TABLE_PRIORS, Plan, evidence, is_learning, sweep


class UncollapsedGibbs(GibbsKernel):
    """Each sweep draws pi, theta and phi, then whole paths of s with z summed out, then z.

    Paths come from forward filtering and backward sampling. It shares no conditional with the
    collapsed kernels, and runs wherever JAX does. Under `MCMC` it computes in JAX's current
    precision; chains from `start`, which `sttm.fit` uses, always compute in float64.

    Args:
        model: The model to sample.
        keep: The sites that MCMC stores, from s, z, pi, theta and phi. Learned priors are always
            stored.
        devices: Devices to split each chain's sequences over, such as `jax.devices()`. They may
            be on several hosts. By default a chain runs on JAX's default device.
    """

    def __init__(
        self, model: STTM, keep: Iterable[str] = ("s",), *, devices: Sequence[Any] | None = None
    ) -> None:
        super().__init__(model, keep)
        if devices is not None and not (
            isinstance(devices, Sequence)
            and all(isinstance(device, jax.Device) for device in devices)
            and 0 < len(devices) == len(set(devices))
        ):
            raise InputError(
                f"devices must list distinct devices, as jax.devices() does, not {devices!r}."
            )
        self.mesh = None if devices is None else Mesh(np.array(devices), (AXIS,))

    def start(
        self, corpus: Corpus, seed: int, num_warmup: int, initial: Configuration | None = None
    ) -> UncollapsedChain:
        self.model.check(corpus)
        generator = np.random.default_rng(seed)
        key = generator.integers(2**32, size=2, dtype=np.uint32)
        if initial is None:
            s = generator.integers(self.model.num_states, size=corpus.num_documents)
            z = generator.integers(self.model.num_topics, size=corpus.num_tokens)
        else:
            s, z = initial.s, initial.z
        priors = self._first_priors(None if initial is None else initial.priors)
        progress = np.array([0, num_warmup])
        snapshot = {"key": key, "progress": progress, "priors": np.array(priors), "s": s, "z": z}
        return self.restore(corpus, snapshot)

    def restore(self, corpus: Corpus, snapshot: Snapshot) -> UncollapsedChain:
        for name, size, values in (
            ("s", corpus.num_documents, self.model.num_states),
            ("z", corpus.num_tokens, self.model.num_topics),
        ):
            given = np.asarray(snapshot[name])
            if given.shape != (size,) or ((given < 0) | (given >= values)).any():
                raise InputError(f"{name} must hold {size:,} numbers from 0 to {values - 1}.")
        priors = np.asarray(snapshot["priors"])
        if not (np.isfinite(priors) & (priors > 0)).all():
            raise InputError(f"Priors must be positive numbers, not {priors.tolist()}.")
        return UncollapsedChain(self.model, corpus, self.mesh, snapshot)

    def init(
        self,
        rng_key: jax.Array,
        num_warmup: int,
        init_params: Any,
        model_args: Any,
        model_kwargs: Any,
    ) -> GibbsState:
        corpus = self.corpus_of(model_args, model_kwargs, init_params)
        states, topics = self.model.num_states, self.model.num_topics
        if self.mesh is not None and self.mesh.is_multi_process:
            raise InputError("MCMC runs on one host. Over several, step a chain from start().")
        first_priors = self._first_priors(None)

        def begin(key: jax.Array) -> GibbsState:
            key, state_key, topic_key = jax.random.split(key, 3)
            s = jax.random.randint(state_key, corpus.num_documents, 0, states, jnp.int32)
            z = jax.random.randint(topic_key, corpus.num_tokens, 0, topics, jnp.int32)
            previous = jnp.where(corpus.is_first, states, jnp.roll(s, 1))
            counts = tuple(
                jnp.zeros(shape, jnp.int32).at[cells].add(1)
                for shape, cells in (
                    ((corpus.num_contexts, states + 1, states), (corpus.contexts, previous, s)),
                    ((states, topics), (s[corpus.token_documents], z)),
                    ((topics, corpus.num_words), (z, corpus.words)),
                )
            )
            priors = jnp.array([getattr(first_priors, name) for name in TABLE_PRIORS])
            logs = [jax.nn.log_softmax(jnp.log(table + 1.0)) for table in counts]
            snapshot = {"counts": counts, "priors": priors, "num_warmup": jnp.asarray(num_warmup)}
            return self._state(corpus, jnp.zeros((), int), snapshot, key, logs, s, z)

        return for_each_chain(jax.jit(begin), rng_key)

    def sample(self, state: GibbsState, model_args: Any, model_kwargs: Any) -> GibbsState:
        corpus = self.corpus_of(model_args, model_kwargs)
        plan = Plan.of(self.model, corpus, self.mesh)
        layout = lay_out(corpus, self.model.num_states, 1 if self.mesh is None else self.mesh.size)

        def advance(key: jax.Array, i: jax.Array, snapshot: dict[str, Any]) -> GibbsState:
            key, used = jax.random.split(key)
            # XLA would spend minutes folding a corpus that it saw as a constant.
            shards, documents, tokens = jax.lax.optimization_barrier(layout)
            learning = is_learning(i, snapshot["num_warmup"])
            draw = sweep(plan, used, snapshot["counts"], snapshot["priors"], learning, shards)
            snapshot = snapshot | {"counts": draw.counts, "priors": draw.priors}
            s, z = draw.s.ravel()[documents], draw.z.ravel()[tokens]
            return self._state(corpus, i + 1, snapshot, key, draw.log_parameters, s, z)

        return for_each_chain(advance, state.rng_key, state.i, state.snapshot)

    def _state(
        self,
        corpus: Corpus,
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
        sites["pi"] = sites["pi"].reshape(self.model.pi_shape(corpus))
        tables = evidence(Plan.of(self.model, corpus, self.mesh), snapshot["counts"])
        log_joint = sum(table.log_density(a) for table, a in zip(tables, priors, strict=True))
        kept = {name: sites[name] for name in self.keep + self.model.learned_priors}
        return GibbsState(i, kept, jnp.asarray(log_joint), snapshot, key)

    def _first_priors(self, given: Priors | None) -> Priors:
        """The model's own values, and for learned priors those given or the hyperprior's median."""
        others = given or Priors(*[float(np.exp(HYPERPRIOR_LOCATION))] * 3)
        return Priors(
            *(getattr(self.model, name) or getattr(others, name) for name in Priors._fields)
        )
