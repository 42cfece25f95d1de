"""A derivation of this project's conditionals in plain Python, with a switch for each error."""

from dataclasses import dataclass
from functools import partial
from math import prod

from sttm import STTM

# S, K, V and the three priors all differ, or mixing two of them up would change nothing.
S, K, ALPHA, BETA, GAMMA = 3, 2, 0.5, 0.25, 0.75
MODEL = STTM(S, K, ALPHA, BETA, GAMMA)

# Each error, with the site and the factors that a check should blame.
FORMULA_ERRORS = {
    "own token not removed": ("z", {"theta", "phi"}),
    "own token left in the topic's total": ("z", {"phi"}),
    "K for V": ("z", {"phi"}),
    "beta for V beta": ("z", {"phi"}),
    "topic's total left out": ("z", {"phi"}),
    "word's total for the topic's": ("z", {"phi"}),
    "alpha and beta swapped": ("z", {"theta", "phi"}),
    "document's counts for the state's (the note)": ("z", {"theta"}),
    "corpus's counts for the state's": ("z", {"theta"}),
    "previous document's state": ("z", {"theta"}),
    "own document not removed in (1)": ("s", {"theta"}),
    "frozen counts in (1)": ("s", {"theta"}),
    "frozen denominator in (1)": ("s", {"theta"}),
    "S for K in (1)": ("s", {"theta"}),
    "(1) left out": ("s", {"theta"}),
    "incoming transition not removed": ("s", {"pi"}),
    "outgoing transition not removed": ("s", {"pi"}),
    "no indicator above (3)": ("s", {"pi"}),
    "no indicator below (3)": ("s", {"pi"}),
    "transposed counts in (3)": ("s", {"pi"}),
    "column sum below (3) (the note)": ("s", {"pi"}),
    "K for S in (3)": ("s", {"pi"}),
    "(3) left out": ("s", {"pi"}),
    "transition across sequences": ("s", {"pi"}),
    "no start row": ("s", {"pi"}),
}
ORDER_ERRORS = ("tokens visited by their topic", "last token never visited")


@dataclass(frozen=True)
class Derivation:
    """The right derivation, or the one with this error."""

    error: str | None = None

    @property
    def conditionals(self):
        return {"s": partial(state, self.error), "z": partial(topic, self.error)}

    def order(self, values, corpus):
        """The tokens in turn, and then the states."""
        tokens = list(range(corpus.num_tokens))
        if self.error == "tokens visited by their topic":
            tokens.sort(key=lambda i: values["z"][i])
        if self.error == "last token never visited":
            tokens = tokens[:-1]
        return [("z", i) for i in tokens] + [("s", t) for t in range(corpus.num_documents)]


def topic(error, values, i, corpus):
    s, z = values["s"].tolist(), values["z"].tolist()
    words, documents = corpus.words.tolist(), corpus.token_documents.tolist()
    own_state = s[documents[i] - (error == "previous document's state")]
    by_state, by_word, totals = [0] * K, [0] * K, [0] * K
    for n, j in enumerate(z):
        if n == i and error != "own token not removed":
            totals[j] += error == "own token left in the topic's total"
            continue
        if error == "document's counts for the state's (the note)":
            by_state[j] += documents[n] == documents[i]
        else:
            by_state[j] += (
                s[documents[n]] == own_state or error == "corpus's counts for the state's"
            )
        by_word[j] += words[n] == words[i]
        totals[j] += 1

    alpha, beta = (BETA, ALPHA) if error == "alpha and beta swapped" else (ALPHA, BETA)
    smoothing = beta * {"K for V": K, "beta for V beta": 1}.get(error, corpus.num_words)
    totals = {
        "topic's total left out": [0] * K,
        "word's total for the topic's": [sum(by_word)] * K,
    }.get(error, totals)
    return {
        "theta": [n + alpha for n in by_state],
        "phi": [(n + beta) / (total + smoothing) for n, total in zip(by_word, totals, strict=True)],
    }


def state(error, values, t, corpus):
    s, z = values["s"].tolist(), values["z"].tolist() if corpus.num_tokens else []
    factors = {"pi": _transitions(error, s, t, corpus.is_first.tolist())}
    if error != "(1) left out":
        factors["theta"] = _topics(error, s, z, t, corpus.token_documents.tolist())
    return factors


def _topics(error, s, z, t, documents):
    nsz, own = [[0] * K for _ in range(S)], []
    for j, d in zip(z, documents, strict=True):
        if d == t:
            own.append(j)
        nsz[s[d]][j] += d != t or error == "own document not removed in (1)"
    above = error != "frozen counts in (1)"
    below = above and error != "frozen denominator in (1)"
    smoothing = ALPHA * (S if error == "S for K in (1)" else K)
    return [
        prod(
            (row[j] + above * own[:n].count(j) + ALPHA) / (sum(row) + below * n + smoothing)
            for n, j in enumerate(own)
        )
        for row in nsz
    ]


def _transitions(error, s, t, is_first):
    if error == "transition across sequences":
        is_first = [u == 0 for u in range(len(s))]
    removed = {"incoming transition not removed": [t + 1], "outgoing transition not removed": [t]}
    previous = [S if first else s[u - 1] for u, first in enumerate(is_first)]
    has_next = t + 1 < len(s) and not is_first[t + 1]
    nss = [[0] * S for _ in range(S + 1)]
    for u, (a, c) in enumerate(zip(previous, s, strict=True)):
        nss[a][c] += u not in removed.get(error, [t, t + 1]) or (u == t + 1 and not has_next)

    a = previous[t]
    enter = [1.0 if a == S and error == "no start row" else n + GAMMA for n in nss[a]]
    if not has_next or error == "(3) left out":
        return enter
    b, smoothing = s[t + 1], GAMMA * (K if error == "K for S in (3)" else S)
    for c in range(S):
        above = nss[b][c] if error == "transposed counts in (3)" else nss[c][b]
        above += (a == c == b and error != "no indicator above (3)") + GAMMA
        below = sum(nss[c]) + (a == c and error != "no indicator below (3)")
        if error == "column sum below (3) (the note)":
            below = sum(row[b] for row in nss[:S]) + (a == b)
        enter[c] *= above / (below + smoothing)
    return enter
