"""A counted chain as a NumPyro `MCMCKernel`: one callback out of JAX for each sweep."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from sttm.model.corpus import Corpus
from sttm.model.counts import draw_parameters
from sttm.model.declaration import STTM
from sttm.model.numerics.variates import new_stream

from ..callback import call_out
from ..chain import Configuration, Snapshot
from ..mcmc import GibbsKernel, GibbsState, for_each_chain
from .chain import CountedChain, Move, snapshot_dtype


class CountedKernel(GibbsKernel):
    """A `Sampler` for `sttm.fit`, and a kernel for MCMC. Kept parameters come from counts."""

    moves: ClassVar[tuple[Move, ...]]

    def __init__(self, model: STTM, keep: Iterable[str] = ("s",)) -> None:
        super().__init__(model, keep)
        # Chains as the last sweeps left them, which spares recounting from the snapshot.
        self._live: dict[bytes, CountedChain] = {}

    def start(
        self, corpus: Corpus, seed: Any, num_warmup: int, initial: Configuration | None = None
    ) -> CountedChain:
        chain = CountedChain(self.bind(corpus), corpus, self.moves, new_stream(seed), num_warmup)
        chain.move_to(chain.scattered() if initial is None else initial)
        return chain

    def restore(self, corpus: Corpus, snapshot: Snapshot) -> CountedChain:
        chain = CountedChain(self.bind(corpus), corpus, self.moves, new_stream(0))
        chain.restore(snapshot)
        return chain

    def _first_step(self, corpus: Corpus, num_warmup: int) -> Callable[[jax.Array], GibbsState]:
        self._live.clear()

        def begin(bits: NDArray[np.uint32]) -> CountedChain:
            return self.start(corpus, np.asarray(bits), num_warmup)

        return partial(self._call, begin, corpus)

    def sample(self, state: GibbsState, model_args: Any, model_kwargs: Any) -> GibbsState:
        corpus = self._corpus_of(model_args, model_kwargs)
        dtype = snapshot_dtype(self.model, corpus)
        self.check_state(state, corpus, state.snapshot["bytes"].shape[-1] == dtype.itemsize)

        def sweep(bits: NDArray[np.uint32], packed: dict[str, NDArray[np.uint8]]) -> CountedChain:
            record = np.asarray(packed["bytes"]).view(dtype)[0]
            snapshot = {name: record[name] for name in record.dtype.names}
            chain = self._live.pop(snapshot["stream"].tobytes(), None)
            if chain is None or chain.corpus is not corpus or not _same(chain.snapshot(), snapshot):
                chain = self.restore(corpus, snapshot)
            chain.stream[:] = new_stream(np.asarray(bits))
            chain.sweep()
            return chain

        advanced = for_each_chain(partial(self._call, sweep, corpus), state.rng_key, state.snapshot)
        return advanced._replace(i=state.i + 1)

    def _call(
        self, step: Callable[..., CountedChain], corpus: Corpus, key: jax.Array, *rest: Any
    ) -> GibbsState:
        key, used = jax.random.split(key)
        model, real = self.bind(corpus), jnp.result_type(float)
        shapes = model.site_shapes(corpus)
        dtype = snapshot_dtype(model, corpus)
        results: dict[str, Any] = {
            name: (shapes.get(name, ()), np.int32 if name in ("s", "z") else real)
            for name in (*self.keep, *model.learned_priors, "joint")
        }
        results["bytes"] = (dtype.itemsize,), np.uint8  # The snapshot, as one record.

        def callback(*arguments: Any) -> dict[str, Any]:
            chain, record = step(*arguments), np.empty(1, dtype)
            for name, array in chain.snapshot().items():
                record[name] = array
            values = self._values(chain, np.finfo(real).tiny) | {"bytes": record.view(np.uint8)}
            self._live[chain.stream.tobytes()] = chain
            return values

        sites = call_out(callback, results, jax.random.bits(used, (4,), jnp.uint32), *rest)
        log_joint, snapshot = sites.pop("joint"), {"bytes": sites.pop("bytes")}
        return GibbsState(jnp.zeros((), int), sites, log_joint, snapshot, key)

    def _values(self, chain: CountedChain, tiny: float) -> dict[str, Any]:
        """The kept sites, the priors and the log joint."""
        values: dict[str, Any] = {"s": chain.s, "joint": chain.log_joint(), **chain.concentrations}
        if "z" in self.keep:
            values["z"] = chain.topics()
        if kept := [table for table in chain.model.tables if table.parameter in self.keep]:
            # The stream is only read, so what is kept does not change the chain.
            generator = np.random.default_rng(chain.stream)
            drawn = draw_parameters(kept, chain.tables(), chain.concentrations, generator)
            values |= {name: np.maximum(x, tiny) for name, x in drawn.items()}
        return values

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_live": {}}


def _same(first: Snapshot, second: Snapshot) -> bool:
    return all(np.array_equal(first[name], second[name]) for name in first)
