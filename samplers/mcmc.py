"""What all our kernels have in common under `numpyro.infer.MCMC`."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NamedTuple

import jax
import numpyro
from numpyro.infer.mcmc import MCMCKernel

from sttm.model.corpus import Corpus
from sttm.model.declaration import STTM
from sttm.model.errors import InputError


class GibbsState(NamedTuple):
    """Any field can be asked for in `extra_fields`."""

    i: jax.Array
    sites: dict[str, jax.Array]  # those kept, and the learned priors
    log_joint: jax.Array  # log p(s, z, w | priors)
    snapshot: dict[str, Any]  # what the next sweep starts from
    rng_key: jax.Array


class GibbsKernel(MCMCKernel):
    """A kernel for `numpyro.infer.MCMC`.

    Args:
        model: The model to sample.
        keep: The sites that MCMC stores, from s, z, pi, theta and phi, and the parameters of any
            other parts. Learned priors are always stored.
    """

    sample_field = "sites"
    default_fields = ("sites",)
    takes_all_parts = False

    def __init__(self, model: STTM, keep: Iterable[str] = ("s",)) -> None:
        if not isinstance(model, STTM):
            raise InputError(f"{type(self).__name__} takes an STTM, not {type(model).__name__}.")
        if not self.takes_all_parts:
            model.require_plain(type(self).__name__)
        self.model = model
        self.keep = (keep,) if isinstance(keep, str) else tuple(keep)
        # Which numbered sites there are depends on the corpus, so `bind` checks those.
        self._check_keep(model, [name for name in self.keep if not str(name)[-1:].isdigit()])
        restore_lost_submodule()

    def _check_keep(self, model: STTM, names: Iterable[str]) -> None:
        sites = ("s", "z", *(table.parameter for table in model.tables))
        if unknown := set(names) - set(sites):
            raise InputError(f"Cannot keep {sorted(unknown)}: choose from {', '.join(sites)}.")

    def bind(self, corpus: Corpus) -> STTM:
        """The model with this corpus's parts, unless this kernel lacks one of them."""
        model = self.model.on(corpus)
        if not self.takes_all_parts:
            model.require_plain(type(self).__name__)
        self._check_keep(model, self.keep)
        return model

    def init(
        self, rng_key: Any, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> GibbsState:
        if init_params is not None:
            raise InputError("This kernel takes no init_params. Use post_warmup_state instead.")
        corpus = self._corpus_of(model_args, model_kwargs)
        return for_each_chain(self._first_step(corpus, num_warmup), rng_key)

    @abstractmethod
    def _first_step(self, corpus: Corpus, num_warmup: int) -> Callable[[jax.Array], GibbsState]:
        """A function from one chain's key to its first state."""

    def _corpus_of(self, model_args: Any, model_kwargs: Any) -> Corpus:
        """The corpus among the arguments of `MCMC.run`, which may hold nothing else."""
        given = [*model_args, *(model_kwargs or {}).values()]
        if len(given) != 1:
            raise InputError("The model takes one argument, the corpus: mcmc.run(key, corpus).")
        self.bind(given[0])
        return given[0]

    def check_state(self, state: GibbsState, corpus: Corpus, snapshot_fits: bool) -> None:
        """Refuse a state of another size, such as `MCMC` keeps from warm-up on another corpus."""
        sizes = {"s": corpus.num_documents, "z": corpus.num_tokens, "phi": corpus.num_words}
        kept = sizes.keys() & state.sites.keys()
        if not snapshot_fits or any(state.sites[name].shape[-1] != sizes[name] for name in kept):
            raise InputError(
                "The chain's state comes from a corpus or a model of another size. "
                "Call mcmc.warmup on this corpus first, or make a new MCMC."
            )


def for_each_chain(step: Callable[..., Any], key: jax.Array, *rest: Any) -> Any:
    """With chain_method="vectorized", NumPyro passes a batch of keys and leaves the rest to us."""
    is_batch = jax.random.key_data(key).ndim > 1
    return (jax.vmap(step) if is_batch else step)(key, *rest)


def restore_lost_submodule() -> None:
    """Undo a fault of ArviZ 1.x, which breaks `arviz.from_numpyro` for every kernel.

    It loads NumPyro lazily, so that `import arviz; from numpyro.infer import MCMC` runs
    `numpyro.infer` twice. The second copy lacks an attribute that ArviZ then asks for.
    """
    if not hasattr(numpyro.infer, "initialization"):
        numpyro.infer.initialization = import_module("numpyro.infer.initialization")
