"""The state transition topic model, with a transition table for each context (such as a speaker).

    sttm check examples/state_transitions.py
    sttm check examples/state_transitions.py --conditionals wrong_conditionals

The wrong derivation carries the plain model's indicator over to contexts. The way into a document
adds to the row of the way out only if both use the same table.
"""

from functools import partial

import numpy as np
from scipy.special import poch as rising

from sttm import STTM
from sttm.model.counts import count
from sttm.validation import tiny_corpora

S, K, ALPHA, BETA, GAMMA = 3, 2, 0.5, 0.25, 2.0
model = STTM(S, K, ALPHA, BETA, GAMMA)


def topic(values, i, corpus):
    s, z = values["s"], values["z"]
    _, nsz, nzw = count(corpus, s, z, S, K)
    state, word = s[corpus.token_documents[i]], corpus.words[i]
    nsz[state, z[i]] -= 1
    nzw[z[i], word] -= 1
    return {"theta": nsz[state] + ALPHA, "phi": (nzw[:, word] + BETA) / (nzw + BETA).sum(1)}


def state(values, t, corpus, compare_contexts=True):
    s, z = values["s"], values.get("z", np.zeros(0, int))  # A corpus with no tokens has no z.
    nss, nsz, _ = count(corpus, s, z, S, K)
    n = np.bincount(z[corpus.token_documents == t], minlength=K)
    nsz[s[t]] -= n
    theta = rising(nsz + ALPHA, n).prod(1) / rising(nsz.sum(1) + K * ALPHA, n.sum())

    a, way_in = S if corpus.is_first[t] else s[t - 1], nss[corpus.contexts[t]]
    way_in[a, s[t]] -= 1
    if t + 1 == len(s) or corpus.is_first[t + 1]:
        return {"theta": theta, "pi": way_in[a] + GAMMA}
    b, way_out, c = s[t + 1], nss[corpus.contexts[t + 1]], np.arange(S)
    way_out[s[t], b] -= 1
    same_row = (c == a) & (corpus.contexts[t] == corpus.contexts[t + 1] or not compare_contexts)
    leave = way_out[c, b] + same_row * (c == b) + GAMMA
    leave /= way_out[c].sum(1) + same_row + S * GAMMA
    return {"theta": theta, "pi": (way_in[a] + GAMMA) * leave}


conditionals = {"s": state, "z": topic}
wrong_conditionals = {"s": partial(state, compare_contexts=False), "z": topic}
cases = [(corpus,) for corpus in tiny_corpora(model, contexts=True)]
