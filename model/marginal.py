"""The same model with s and z summed out, so that samplers which need gradients run on it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro

from .corpus import Corpus
from .declaration import STTM
from .hmm.packing import pack


def marginal_model(model: STTM) -> Callable[[Corpus], None]:
    """A NumPyro model of a corpus whose only latent sites are pi, theta, phi and learned priors.

    `MCMC(NUTS(marginal_model(model)), ...).run(key, corpus)` samples it. The factor `w` holds
    log p(w | pi, theta, phi). Call `numpyro.enable_x64()` first: NUTS compares energies, and
    float32 rounds those of a real corpus too coarsely. Priors as small as 0.001 make NUTS diverge,
    so use a Gibbs kernel for those.
    """
    model.require_plain("marginal_model")

    def marginal(corpus: Corpus) -> None:
        model.on(corpus).require_plain("marginal_model")
        pi, theta, phi = model.sample_parameters(corpus)
        numpyro.factor("w", log_likelihood(corpus, pi, theta @ phi))

    return marginal


def log_likelihood(corpus: Corpus, pi: jax.Array, emissions: jax.Array) -> jax.Array:
    """log p(w | pi, emissions) by the forward algorithm, for pi (C, S + 1, S), emissions (S, V)."""
    num_states = pi.shape[-1]
    # An entry that has underflowed to 0 would make the gradient NaN.
    tiny = jnp.finfo(pi.dtype).tiny
    log_emitted = jax.ops.segment_sum(
        jnp.log(jnp.maximum(emissions, tiny)).T[corpus.words],
        corpus.token_documents,
        corpus.num_documents,
        indices_are_sorted=True,
    )

    def step(filtered: jax.Array, slot: Any) -> tuple[jax.Array, jax.Array]:
        is_first, context, log_emission = slot
        table = pi[context] if corpus.num_contexts > 1 else pi[0]
        following = jnp.einsum("...a,...ab->...b", filtered, table[..., :num_states, :])
        predicted = jnp.where(is_first[:, None], table[..., num_states, :], following)
        log_joint = jnp.log(jnp.maximum(predicted, tiny)) + log_emission
        log_total = jax.nn.logsumexp(log_joint, axis=-1)
        return jnp.exp(log_joint - log_total[:, None]), log_total

    documents = pack(corpus, num_states)
    slots = corpus.is_first[documents], corpus.contexts[documents], log_emitted[documents]
    _, log_totals = jax.lax.scan(step, jnp.zeros((documents.shape[1], num_states), pi.dtype), slots)
    return jnp.sum(log_totals, where=documents >= 0)
