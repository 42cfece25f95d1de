"""Draws of s and z given pi, theta and phi, for the sequences of one shard, in JAX."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from .shards import Shard

# A GPU would otherwise multiply float32 matrices with 10-bit mantissas.
_einsum = partial(jnp.einsum, precision="highest")


def draw_sequences(
    key: jax.Array, log_pi: jax.Array, log_theta: jax.Array, log_phi: jax.Array, shard: Shard
) -> tuple[jax.Array, jax.Array, tuple[jax.Array, jax.Array, jax.Array]]:
    """Draw s with z summed out, then z. Return them in the shard's shapes, with their counts."""
    path_key, topic_key = jax.random.split(key)
    # A factor for each word cancels from both draws, and keeps rare words from underflowing.
    theta, phi = jnp.exp(log_theta), jnp.exp(log_phi - log_phi.max(axis=0)).T
    log_emitted = sum_over_documents(jnp.log(_einsum("wj,cj->wc", phi, theta)), shard)
    s = sample_backward(path_key, filter_forward(log_pi, log_emitted, shard), log_pi, shard)
    z, state_topics, word_topics = draw_topics(topic_key, s, theta, phi, shard)

    previous = jnp.where(shard.is_first, len(theta), jnp.roll(s, 1, axis=0))
    transitions = jnp.zeros(log_pi.shape, jnp.int32)
    transitions = transitions.at[shard.contexts, previous, s].add(shard.is_real.astype(jnp.int32))
    return s, z, (transitions, state_topics, word_topics.T)


def sum_over_documents(log_emissions: jax.Array, shard: Shard) -> jax.Array:
    """(steps, lanes, S) log p(document | state) up to a constant for each, from a (V, S) table."""

    def total(table: jax.Array) -> jax.Array:
        def add(sums: jax.Array, block: Any) -> tuple[jax.Array, None]:
            words, slots = block
            return sums.at[slots].add(table[words], mode="drop"), None

        zeros = jnp.zeros((shard.is_real.size, table.shape[1]))
        sums, _ = jax.lax.scan(add, zeros, (shard.words, shard.slots))
        return sums.reshape(*shard.is_real.shape, -1)

    if log_emissions.dtype == jnp.float64:
        return total(log_emissions)
    # In float32, adding 10,000 terms can be off by whole nats. Multiples of 1/16 add exactly, and
    # what they leave over is small.
    coarse = jnp.round(log_emissions * 16) / 16
    fine = jnp.where(jnp.isfinite(coarse), log_emissions - coarse, 0)
    coarse, fine = jnp.split(total(jnp.concatenate([coarse, fine], axis=1)), 2, axis=-1)
    return coarse - coarse.max(axis=-1, keepdims=True) + fine


def filter_forward(log_pi: jax.Array, log_emitted: jax.Array, shard: Shard) -> jax.Array:
    """(steps, lanes, S) log p(s[t] | the sequence's documents up to t), with a maximum of 0."""
    log_moves, log_start = log_pi[:, :-1], log_pi[:, -1]
    moves = jnp.exp(log_moves)

    def by_products(filtered: jax.Array, context: jax.Array) -> jax.Array:
        table = moves[context] if len(moves) > 1 else moves[0]
        return jnp.log(_einsum("...a,...ab->...b", jnp.exp(filtered), table))

    def by_logs(filtered: jax.Array, context: jax.Array) -> jax.Array:
        return jax.nn.logsumexp(filtered[:, :, None] + log_moves[context], axis=1)

    def run(predict: Any) -> jax.Array:
        def step(filtered: jax.Array, slot: Any) -> tuple[jax.Array, jax.Array]:
            is_first, context, log_emission = slot
            predicted = jnp.where(is_first[:, None], log_start[context], predict(filtered, context))
            joint = predicted + log_emission
            filtered = joint - joint.max(axis=-1, keepdims=True)
            return filtered, filtered

        slots = shard.is_first, shard.contexts, log_emitted
        return jax.lax.scan(step, jnp.zeros(log_emitted.shape[1:]), slots)[1]

    # Each prediction is at least the smallest transition. While that is far from underflow, a
    # product loses nothing, and saves S x S exponentials a document.
    is_safe = log_moves.min() > 0.7 * jnp.log(jnp.finfo(log_pi.dtype).tiny)
    return jax.lax.cond(is_safe, lambda: run(by_products), lambda: run(by_logs))


def sample_backward(
    key: jax.Array, filtered: jax.Array, log_pi: jax.Array, shard: Shard
) -> jax.Array:
    """(steps, lanes) s, from p(s[t] | s[t + 1], w) ∝ filtered[t] * pi[:, s[t + 1]]."""
    log_arrivals = log_pi[:, :-1].swapaxes(1, 2)

    def step(log_next: jax.Array, slot: Any) -> tuple[jax.Array, jax.Array]:
        is_first, context, perturbed = slot
        state = jnp.argmax(perturbed + log_next, axis=-1).astype(jnp.int32)
        return jnp.where(is_first[:, None], 0, log_arrivals[context, state]), state

    slots = shard.is_first, shard.contexts, filtered + jax.random.gumbel(key, filtered.shape)
    return jax.lax.scan(step, jnp.zeros(filtered.shape[1:]), slots, reverse=True)[1]


def draw_topics(
    key: jax.Array, s: jax.Array, theta: jax.Array, phi: jax.Array, shard: Shard
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """z from p(z = j | s, w) ∝ theta[s, j] * phi[w, j], and its (S, K) and (V, K) counts."""
    theta_by_topic, phi_by_topic = theta.T, phi.T

    def draw_block(counts: Any, block: Any) -> tuple[Any, jax.Array]:
        words, slots, uniform = block
        states = s.ravel().at[slots].get(mode="clip")

        # Unlike `cumsum`, a sum taken in order never steps up at a topic whose weight is 0.
        def accumulate(total: jax.Array, topic: Any) -> tuple[jax.Array, jax.Array]:
            total += topic[0][states] * topic[1][words]
            return total, total

        total, sums = jax.lax.scan(
            accumulate, jnp.zeros(len(words)), (theta_by_topic, phi_by_topic)
        )
        z = jnp.sum(sums[:-1] <= uniform * total, axis=0, dtype=jnp.int32)
        is_real = (slots < s.size).astype(jnp.int32)
        return (counts[0].at[states, z].add(is_real), counts[1].at[words, z].add(is_real)), z

    zeros = jnp.zeros(theta.shape, jnp.int32), jnp.zeros(phi.shape, jnp.int32)
    blocks = shard.words, shard.slots, jax.random.uniform(key, shard.words.shape)
    (state_topics, word_topics), z = jax.lax.scan(draw_block, zeros, blocks)
    return z, state_topics, word_topics
