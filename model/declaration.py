"""The state transition topic model, declared in NumPyro."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.contrib.control_flow import scan

from .corpus import Corpus
from .distributions import CategoricalRow
from .errors import InputError, require_count
from .parameters import HYPERPRIOR_LOCATION, HYPERPRIOR_SCALE, Priors
from .parts.part import AddedPart, CountTable, Part
from .parts.text import TextPart
from .parts.transitions import TransitionPart

MAX_STATES = 1_000
MAX_TOPICS = 2_000
SMALLEST_PRIOR, LARGEST_PRIOR = 1e-9, 1e6

# A corpus sets the shape of the model, so `jit` and `jit_model_args` must compile for each one.
jax.tree_util.register_static(Corpus)


@dataclass(frozen=True)
class STTM:
    """A hidden Markov chain over documents, in which each state has its own mixture of topics.

        pi[c] ~ Dirichlet(gamma)     the state after c; the last row is the first state
        theta[c] ~ Dirichlet(alpha)  the topics of state c
        phi[j] ~ Dirichlet(beta)     the words of topic j
        s[t] ~ pi[s[t - 1]],  z[i] ~ theta[s[t]],  w[i] ~ phi[z[i]]

    `model(corpus)` is the NumPyro model. A prior that is left out is learned. If the corpus has
    contexts, pi has a table for each, and the context of document t picks the table for s[t].
    """

    num_states: int
    num_topics: int
    alpha: float | None = None
    beta: float | None = None
    gamma: float | None = None

    def __post_init__(self) -> None:
        for name, most in (("num_states", MAX_STATES), ("num_topics", MAX_TOPICS)):
            object.__setattr__(self, name, require_count(name, getattr(self, name), most=most))
        for name in self.prior_names:
            if (value := getattr(self, name, None)) is None:
                continue
            if not isinstance(value, Real) or not SMALLEST_PRIOR <= float(value) <= LARGEST_PRIOR:
                raise InputError(
                    f"{name} must be a positive number from {SMALLEST_PRIOR:g} to "
                    f"{LARGEST_PRIOR:g}, not {value!r}. Leave it out to have it learned."
                )
            object.__setattr__(self, name, float(value))

    def __call__(self, corpus: Corpus) -> None:
        pi, theta, phi = self.sample_parameters(corpus)
        start = self.num_states

        def transition(previous: jax.Array, document: Any) -> tuple[jax.Array, jax.Array]:
            is_first, context = document
            row = jnp.where(is_first, start, previous)
            state = numpyro.sample("s", dist.Categorical(pi[context, row]))
            return jnp.asarray(state, int), state

        _, s = scan(transition, jnp.asarray(start), (corpus.is_first, corpus.contexts))

        if corpus.num_tokens:  # NumPyro refuses a plate of size 0.
            with numpyro.plate("token", corpus.num_tokens):
                z = numpyro.sample("z", CategoricalRow(theta, s[corpus.token_documents]))
                numpyro.sample("w", CategoricalRow(phi, z), obs=corpus.words)

        for part in self.added_parts:
            priors = {table.prior: self._prior(table.prior) for table in part.tables}
            part.declare(corpus, s, self.num_states, priors)

    def sample_parameters(self, corpus: Corpus) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Declare pi, theta and phi. They return as (C, S + 1, S), (S, K) and (K, V)."""
        self.check(corpus)
        states, topics, words = self.num_states, self.num_topics, corpus.num_words
        alpha, beta, gamma = (self._prior(name) for name in Priors._fields)

        contexts = (
            numpyro.plate("context", corpus.num_contexts, dim=-2)
            if corpus.context_names
            else nullcontext()
        )
        with contexts, numpyro.plate("previous_state", states + 1, dim=-1):
            pi = numpyro.sample("pi", dist.Dirichlet(jnp.full(states, gamma)))
        with numpyro.plate("state", states):
            theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(topics, alpha)))
        with numpyro.plate("topic", topics):
            phi = numpyro.sample("phi", dist.Dirichlet(jnp.full(words, beta)))
        return jnp.asarray(pi).reshape(-1, states + 1, states), jnp.asarray(theta), jnp.asarray(phi)

    def _prior(self, name: str) -> Any:
        if name in self.learned_priors:
            return numpyro.sample(name, dist.LogNormal(HYPERPRIOR_LOCATION, HYPERPRIOR_SCALE))
        return getattr(self, name)

    @property
    def added_parts(self) -> tuple[AddedPart, ...]:
        """What a state emits beside its text. The plain model has none."""
        return ()

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return TransitionPart(self.num_states), TextPart(self.num_topics), *self.added_parts

    @cached_property
    def tables(self) -> tuple[CountTable, ...]:
        return tuple(table for part in self.parts for table in part.tables)

    @cached_property
    def prior_names(self) -> tuple[str, ...]:
        return tuple(sorted(table.prior for table in self.tables))

    @cached_property
    def fixed_priors(self) -> dict[str, float]:
        return {name: value for name in self.prior_names if (value := getattr(self, name, None))}

    @property
    def learned_priors(self) -> tuple[str, ...]:
        """The names of the priors that were left out."""
        return tuple(name for name in self.prior_names if name not in self.fixed_priors)

    def with_fixed_priors(self, given: Priors) -> Priors:
        """The model's own values, and for learned priors those given."""
        values = given._asdict() | self.fixed_priors
        return Priors(*(float(values[name]) for name in Priors._fields))

    def sizes(self, corpus: Corpus) -> dict[str, int]:
        """The length of every axis."""
        sizes = {axis: size for part in self.parts for axis, size in part.sizes(corpus).items()}
        return sizes | {"document": corpus.num_documents, "token": corpus.num_tokens}

    def site_axes(self, corpus: Corpus) -> dict[str, tuple[str, ...]]:
        """The axes of s, z and each parameter. Without contexts, pi has no axis for them."""
        return {"s": ("document",), "z": ("token",)} | {
            table.parameter: tuple(a for a in table.axes if a != "context" or corpus.context_names)
            for table in self.tables
        }

    def site_shapes(self, corpus: Corpus) -> dict[str, tuple[int, ...]]:
        size = self.sizes(corpus).__getitem__
        return {site: tuple(map(size, axes)) for site, axes in self.site_axes(corpus).items()}

    def pi_shape(self, corpus: Corpus) -> tuple[int, ...]:
        """The shape of the site pi, which has no context axis in the plain model."""
        return self.site_shapes(corpus)["pi"]

    def require_plain(self, user: str) -> None:
        """Refuse added parts, for code that would leave them out of the posterior."""
        if self.added_parts:
            raise InputError(f"{user} covers transitions and text alone, and this model has more.")

    def check(self, corpus: Corpus) -> None:
        """Refuse anything that the model cannot be declared on."""
        if not isinstance(corpus, Corpus):
            raise InputError(
                f"Expected a Corpus, not {type(corpus).__name__}. "
                "Build one with sttm.read_corpus or sttm.Corpus.from_tokens."
            )
        if corpus.num_words == 0:
            raise InputError("The corpus has no words: every document is empty.")
