"""A compiled chain as a NumPyro `MCMCKernel`: one callback into Numba for each sweep."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.declaration import STTM
from sttm.model.parameters import Parameters
from sttm.samplers.chain import Configuration, Snapshot
from sttm.samplers.counted_chain import CountedChain
from sttm.samplers.mcmc import GibbsKernel, GibbsState, for_each_chain
from sttm.samplers.variates import new_stream


class CompiledKernel(GibbsKernel):
    """A `Sampler` for `sttm.fit`, and a kernel for MCMC. Kept parameters come from counts."""

    chain_type: ClassVar[type[CountedChain]]

    def __init__(self, model: STTM, keep: Iterable[str] = ("s",)) -> None:
        super().__init__(model, keep)
        # Chains as the last sweeps left them, which spares recounting from the snapshot.
        self._live: dict[bytes, CountedChain] = {}

    def start(
        self, corpus: Corpus, seed: int, num_warmup: int, initial: Configuration | None = None
    ) -> CountedChain:
        return self.chain_type.start(self.model, corpus, seed, num_warmup, initial)

    def restore(self, corpus: Corpus, snapshot: Snapshot) -> CountedChain:
        return self.chain_type.restore(self.model, corpus, snapshot)

    def init(
        self,
        rng_key: jax.Array,
        num_warmup: int,
        init_params: Any,
        model_args: Any,
        model_kwargs: Any,
    ) -> GibbsState:
        corpus = self.corpus_of(model_args, model_kwargs, init_params)
        self._live.clear()

        def begin(bits: NDArray[np.uint32]) -> Any:
            return self._report(
                self.chain_type.start(self.model, corpus, np.asarray(bits), num_warmup, None)
            )

        return for_each_chain(partial(self._call, begin, corpus), rng_key)

    def sample(self, state: GibbsState, model_args: Any, model_kwargs: Any) -> GibbsState:
        corpus = self.corpus_of(model_args, model_kwargs)
        layout = self.chain_type.snapshot_layout(corpus)
        self.check_state(state, corpus, state.snapshot["bytes"].shape[-1] == layout.itemsize)

        def sweep(bits: NDArray[np.uint32], packed: dict[str, NDArray[np.uint8]]) -> Any:
            record = np.asarray(packed["bytes"]).view(layout)[0]
            snapshot = {name: record[name] for name in record.dtype.names}
            chain = self._live.pop(snapshot["stream"].tobytes(), None)
            if chain is None or chain.corpus is not corpus or not _same(chain.snapshot(), snapshot):
                chain = self.restore(corpus, snapshot)
            chain.stream[:] = new_stream(np.asarray(bits))
            chain.sweep()
            return self._report(chain)

        advanced = for_each_chain(partial(self._call, sweep, corpus), state.rng_key, state.snapshot)
        return advanced._replace(i=state.i + 1)

    def _call(
        self, callback: Callable[..., Any], corpus: Corpus, key: jax.Array, *rest: Any
    ) -> GibbsState:
        key, used = jax.random.split(key)
        bits = jax.random.bits(used, (4,), jnp.uint32)
        shapes = self._report_shapes(corpus)
        sites, log_joint, snapshot = jax.pure_callback(
            callback, shapes, bits, *rest, vmap_method="sequential"
        )
        return GibbsState(jnp.zeros((), int), sites, log_joint, snapshot, key)

    def _report(self, chain: CountedChain) -> Any:
        sites: dict[str, Any] = {
            name: getattr(chain.priors(), name) for name in self.model.learned_priors
        }
        if "s" in self.keep:
            sites["s"] = chain.states()
        if "z" in self.keep:
            sites["z"] = chain.topics()
        if kept := set(self.keep) & set(Parameters._fields):
            # The stream is only read, so what is kept does not change the chain.
            generator = np.random.default_rng(chain.stream)
            logs = chain.counts().draw_log_parameters(chain.priors(), generator)
            logs = logs._replace(pi=logs.pi.reshape(self.model.pi_shape(chain.corpus)))
            sites |= {name: np.maximum(np.exp(getattr(logs, name)), self._tiny) for name in kept}
        # Bytes keep float64 whole in JAX's 32-bit mode, and each array passed costs time.
        record = np.empty(1, chain.snapshot_layout(chain.corpus))
        for name, array in chain.snapshot().items():
            record[name] = array
        report = sites, chain.log_joint(), {"bytes": record.view(np.uint8)}
        self._live[chain.stream.tobytes()] = chain
        return report

    def _report_shapes(self, corpus: Corpus) -> Any:
        model, real = self.model, jnp.result_type(float)
        self._tiny = np.finfo(real).tiny
        sites = {
            "s": ((corpus.num_documents,), np.int32),
            "z": ((corpus.num_tokens,), np.int32),
            "pi": (model.pi_shape(corpus), real),
            "theta": ((model.num_states, model.num_topics), real),
            "phi": ((model.num_topics, corpus.num_words), real),
        } | dict.fromkeys(model.learned_priors, ((), real))
        layout = self.chain_type.snapshot_layout(corpus)
        return (
            {name: jax.ShapeDtypeStruct(*sites[name]) for name in self.keep + model.learned_priors},
            jax.ShapeDtypeStruct((), real),
            {"bytes": jax.ShapeDtypeStruct((layout.itemsize,), np.uint8)},
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_live": {}}


def _same(first: Snapshot, second: Snapshot) -> bool:
    return all(np.array_equal(first[name], second[name]) for name in first)
