"""The two updates of the derivation note, exactly as printed. Both are wrong.

They are here to be refuted, and no sampler can reach them. Bind the model with `functools.partial`.
The right ones are in `sttm.samplers.conditionals`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import poch

from sttm.model.corpus import Corpus
from sttm.model.counts import count
from sttm.model.declaration import STTM
from sttm.model.errors import InputError

Factors = dict[str, NDArray[Any]]


def printed_topic_conditional(
    model: STTM, values: Mapping[str, Any], index: int, corpus: Corpus
) -> Factors:
    """(NMTZ[m, t, j] + alpha) · (NZW[j, w] + beta) / Σ_w' (NZW[j, w'] + beta).

    The first factor counts the topics of the document. It should count those of the state.
    """
    s, z, word = values["s"], values["z"], corpus.words[index]
    nzw = count(corpus, s, z, model.num_states, model.num_topics).topic_words
    in_document = corpus.token_documents == corpus.token_documents[index]
    nmtz = np.bincount(z[in_document], minlength=model.num_topics)
    nmtz[z[index]] -= 1
    nzw[z[index], word] -= 1
    alpha, beta = model.fixed_priors["alpha"], model.fixed_priors["beta"]
    return {"theta": nmtz + alpha, "phi": (nzw[:, word] + beta) / (nzw + beta).sum(axis=1)}


def printed_state_conditional(
    model: STTM, values: Mapping[str, Any], index: int, corpus: Corpus
) -> Factors:
    """Factor (1) as `theta`, and (2) and (3) as `pi`.

    The denominator of (3) sums the column of the next state. It should sum the row of c.
    """
    if corpus.context_names:
        raise InputError("The note has one transition table, and this corpus has contexts.")
    s, z, states = values["s"], values.get("z", np.zeros(0, int)), model.num_states
    (nss,), nsz, _ = count(corpus, s, z, states, model.num_topics)
    nmtz = np.bincount(z[corpus.token_documents == index], minlength=model.num_topics)
    before = states if corpus.is_first[index] else s[index - 1]
    after = None if np.roll(corpus.is_first, -1)[index] else s[index + 1]
    nsz[s[index]] -= nmtz
    nss[before, s[index]] -= 1
    if after is not None:
        nss[s[index], after] -= 1

    topics, transitions = nsz + model.fixed_priors["alpha"], nss + model.fixed_priors["gamma"]
    first = poch(topics, nmtz).prod(axis=1) / poch(topics.sum(axis=1), nmtz.sum())
    second = transitions[before] / transitions[before].sum()
    if after is None:
        return {"theta": first, "pi": second}
    column = transitions[:states, after] + (np.arange(states) == before) * (before == after)
    return {"theta": first, "pi": second * column / column.sum()}
