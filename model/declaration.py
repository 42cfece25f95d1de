"""The state transition topic model, declared in NumPyro."""

from collections.abc import Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.contrib.control_flow import scan

from .corpus import Corpus
from .distributions import CategoricalRow
from .errors import InputError, require_count
from .parameters import HYPERPRIOR_LOCATION, HYPERPRIOR_SCALE, Priors
from .parts.observations import ObservationPart
from .parts.part import AddedPart, CountTable, Part, numbered, unnumbered
from .parts.subjects import FROM_STATE, FROM_SUBJECT, SubjectPart
from .parts.text import TextPart
from .parts.transitions import TransitionPart

MAX_STATES = 1_000
MAX_TOPICS = MAX_SUBJECTS = 2_000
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

    If the corpus has channels, each has its own theta, phi, alpha and beta, numbered `theta_0` and
    so on. Each of its observations has its own psi and eta, numbered likewise:

        psi[c] ~ Dirichlet(eta),  o[n] ~ psi[s[t]]

    With `num_subjects`, a token comes either from its state or from what its sequence is about:

        rho[c] ~ Dirichlet(mu)       how often state c uses its own words, and a subject's
        omega[m] ~ Dirichlet(kappa)  the subjects of sequence m
        chi[j] ~ Dirichlet(delta)    the words of subject j, in each channel
        x[i] ~ rho[s[t]],  y[i] ~ omega[m],  and w[i] ~ chi[y[i]] if x[i] is 1
    """

    num_states: int
    num_topics: int
    alpha: float | None = None
    beta: float | None = None
    gamma: float | None = None
    _: KW_ONLY
    num_subjects: int = 0
    eta: float | None = None
    mu: float | None = None
    kappa: float | None = None
    delta: float | None = None

    # The numbers of channels and observations, which `on` takes from a corpus.
    _layout = (0, 0)

    def __post_init__(self) -> None:
        for name, most in (("num_states", MAX_STATES), ("num_topics", MAX_TOPICS)):
            object.__setattr__(self, name, require_count(name, getattr(self, name), most=most))
        subjects = require_count("num_subjects", self.num_subjects, 0, MAX_SUBJECTS)
        object.__setattr__(self, "num_subjects", subjects)
        for name in ("mu", "kappa", "delta"):
            if not subjects and getattr(self, name) is not None:
                raise InputError(f"{name} is a prior of subjects. Give num_subjects too.")
        for name in (*self.prior_names, "eta"):
            if (value := getattr(self, name, None)) is None:
                continue
            if not isinstance(value, Real) or not SMALLEST_PRIOR <= float(value) <= LARGEST_PRIOR:
                raise InputError(
                    f"{name} must be a positive number from {SMALLEST_PRIOR:g} to "
                    f"{LARGEST_PRIOR:g}, not {value!r}. Leave it out to have it learned."
                )
            object.__setattr__(self, name, float(value))

    def __call__(self, corpus: Corpus) -> None:
        S, parameters = self.num_states, self.declare_parameters(corpus)
        pi = parameters["pi"].reshape(-1, S + 1, S)

        def transition(previous: jax.Array, document: Any) -> tuple[jax.Array, jax.Array]:
            is_first, context = document
            row = jnp.where(is_first, S, previous)
            state = numpyro.sample("s", dist.Categorical(pi[context, row]))
            return jnp.asarray(state, int), state

        _, s = scan(transition, jnp.asarray(S), (corpus.is_first, corpus.contexts))

        for channel in _channels(corpus):
            self.sample_words(corpus, channel, s, parameters)

        for n, observation in enumerate(corpus.observations):
            if len(observation.values):
                with numpyro.plate(f"value_{n}", len(observation.values)):
                    emitted = CategoricalRow(parameters[f"psi_{n}"], s[observation.documents])
                    numpyro.sample(f"o_{n}", emitted, obs=observation.values)

        for part in self.added_parts:
            priors = {table.prior: self._prior(table.prior) for table in part.tables}
            part.declare(corpus, s, S, priors)

    def sample_words(
        self, corpus: Corpus, channel: int | None, s: jax.Array, parameters: dict[str, jax.Array]
    ) -> None:
        """Declare the tokens of one channel, given the states."""
        own = partial(numbered, number=channel)
        words, d = corpus.words, corpus.token_documents
        if channel is not None:
            tokens = np.flatnonzero(corpus.token_channels == channel)
            words, d = words[tokens] - corpus.channel_offsets[channel], d[tokens]
        if not len(words):  # NumPyro refuses a plate of size 0.
            return
        with numpyro.plate(own("token"), len(words)):
            z = numpyro.sample(own("z"), CategoricalRow(parameters[own("theta")], s[d]))
            of_topic = CategoricalRow(parameters[own("phi")], z)
            if not self.num_subjects:
                numpyro.sample(own("w"), of_topic, obs=words)
                return
            sequence = corpus.document_sequences[d]
            x = numpyro.sample(own("x"), CategoricalRow(parameters["rho"], s[d]))
            y = numpyro.sample(own("y"), CategoricalRow(parameters["omega"], sequence))
            of_subject = CategoricalRow(parameters[own("chi")], y)
            numpyro.sample(own("w"), of_topic.mask(x == FROM_STATE), obs=words)
            numpyro.sample(own("subject_w"), of_subject.mask(x == FROM_SUBJECT), obs=words)

    def declare_parameters(self, corpus: Corpus) -> dict[str, jax.Array]:
        """Declare a Dirichlet for each row of each parameter, each after its prior if learned."""
        self.check(corpus)
        S, K, J, V = self.num_states, self.num_topics, self.num_subjects, corpus.num_words
        parameters = {}

        def declare(name: str, prior: str, width: int, number: Any = None, **rows: int) -> None:
            name, concentration = numbered(name, number), self._prior(numbered(prior, number))
            with ExitStack() as plates:
                for dim, (axis, size) in enumerate(rows.items(), -len(rows)):
                    plates.enter_context(numpyro.plate(axis, size, dim=dim))
                drawn = numpyro.sample(name, dist.Dirichlet(jnp.full(width, concentration)))
            parameters[name] = jnp.asarray(drawn)

        contexts = {"context": corpus.num_contexts} if corpus.context_names else {}
        declare("pi", "gamma", S, **contexts, previous_state=S + 1)
        words = {
            h: V if h is None else np.diff(corpus.channel_offsets)[h] for h in _channels(corpus)
        }
        for channel, size in words.items():
            declare("theta", "alpha", K, channel, state=S)
            declare("phi", "beta", size, channel, topic=K)
        for n, observation in enumerate(corpus.observations):
            L = len(observation.levels)
            declare("psi", "eta", L, n, state=S)
        if J:
            declare("rho", "mu", 2, state=S)
            declare("omega", "kappa", J, sequence=corpus.num_sequences)
            for channel, size in words.items():
                declare("chi", "delta", size, channel, subject=J)
        return parameters

    def sample_parameters(self, corpus: Corpus) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Declare the plain model's pi, theta and phi, as (C, S + 1, S), (S, K) and (K, V)."""
        self.on(corpus).require_plain("sample_parameters")
        pi, theta, phi = self.declare_parameters(corpus).values()
        return pi.reshape(-1, *pi.shape[-2:]), theta, phi

    def _prior(self, name: str) -> Any:
        if fixed := getattr(self, unnumbered(name), None):
            return fixed
        return numpyro.sample(name, dist.LogNormal(HYPERPRIOR_LOCATION, HYPERPRIOR_SCALE))

    def on(self, corpus: Corpus) -> STTM:
        """An equal model whose parts and tables include this corpus's channels and observations."""
        self.check(corpus)
        if (layout := (len(corpus.channel_names), len(corpus.observations))) == self._layout:
            return self
        bound = copy(self)
        for name in [name for name in vars(bound) if name not in self.__dataclass_fields__]:
            del vars(bound)[name]  # What was cached for the other layout.
        object.__setattr__(bound, "_layout", layout)
        return bound

    @cached_property
    def texts(self) -> tuple[TextPart, ...]:
        channels = range(self._layout[0]) or [None]
        return tuple(TextPart(self.num_topics, channel) for channel in channels)

    @cached_property
    def observations(self) -> tuple[ObservationPart, ...]:
        return tuple(map(ObservationPart, range(self._layout[1])))

    @cached_property
    def subjects(self) -> SubjectPart | None:
        return SubjectPart(self.num_subjects, self.texts) if self.num_subjects else None

    @property
    def added_parts(self) -> tuple[AddedPart, ...]:
        """What a subclass lets a state emit besides."""
        return ()

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        more: list[Part] = [self.subjects] if self.subjects else []
        chain = TransitionPart(self.num_states)
        return chain, *self.texts, *self.observations, *more, *self.added_parts

    @cached_property
    def tables(self) -> tuple[CountTable, ...]:
        return tuple(table for part in self.parts for table in part.tables)

    @cached_property
    def prior_names(self) -> tuple[str, ...]:
        return tuple(sorted(table.prior for table in self.tables))

    @cached_property
    def fixed_priors(self) -> dict[str, float]:
        given = {name: getattr(self, unnumbered(name), None) for name in self.prior_names}
        return {name: value for name, value in given.items() if value}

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
        parts = self.on(corpus).parts
        sizes = {axis: size for part in parts for axis, size in part.sizes(corpus).items()}
        return sizes | {"document": corpus.num_documents, "token": corpus.num_tokens}

    def site_axes(self, corpus: Corpus) -> dict[str, tuple[str, ...]]:
        """The axes of s, z and each parameter. Without contexts, pi has no axis for them."""
        return {"s": ("document",), "z": ("token",)} | {
            table.parameter: tuple(a for a in table.axes if a != "context" or corpus.context_names)
            for table in self.on(corpus).tables
        }

    def site_shapes(self, corpus: Corpus) -> dict[str, tuple[int, ...]]:
        size = self.sizes(corpus).__getitem__
        return {site: tuple(map(size, axes)) for site, axes in self.site_axes(corpus).items()}

    def pi_shape(self, corpus: Corpus) -> tuple[int, ...]:
        """The shape of the site pi, which has no context axis in the plain model."""
        return self.site_shapes(corpus)["pi"]

    @property
    def is_plain(self) -> bool:
        """Whether it has transitions and one text alone."""
        return len(self.parts) == 2 and self.texts[0].channel is None

    def require_plain(self, user: str) -> None:
        """Refuse further parts by name, for code that would leave them out of the posterior."""
        has = {
            "channels": self._layout[0],
            "observations": self.observations,
            "subjects": self.subjects,
            "added parts": self.added_parts,
        }
        if names := [name for name, present in has.items() if present]:
            raise InputError(
                f"{user} covers transitions and text alone, and this model has "
                f"{' and '.join(names)}. Use the default sampler, BlockedGibbs."
            )

    def check(self, corpus: Corpus) -> None:
        """Refuse anything that the model cannot be declared on."""
        if not isinstance(corpus, Corpus):
            raise InputError(
                f"Expected a Corpus, not {type(corpus).__name__}. "
                "Build one with sttm.read_corpus or sttm.Corpus.from_tokens."
            )
        if corpus.num_words == 0:
            raise InputError("The corpus has no words: every document is empty.")
        if corpus.channel_names and not (sizes := np.diff(corpus.channel_offsets)).all():
            name = corpus.channel_names[sizes.argmin()]
            raise InputError(f"The channel {name!r} has no words. Leave its rows out.")


def _channels(corpus: Corpus) -> Sequence[int | None]:
    return range(len(corpus.channel_names)) or [None]
