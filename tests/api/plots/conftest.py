from copy import copy
from dataclasses import replace

import pandas as pd
import pytest

import sttm

SCRIPT = "<script>window.ran=1</script>"
WORDS = [SCRIPT, "$x$", "北京", "हिन्दी", "a&b\x00", "W" * 300]


@pytest.fixture(scope="session")
def hostile():
    """Every sequence goes through the words in turn, with one word to a state."""
    frame = pd.DataFrame(
        [(f'"><img src=x>{m}', f"{word} " * 5, SCRIPT) for m in range(20) for word in WORDS],
        columns=["sequence", "text", "<b>"],
    )
    corpus = sttm.read_corpus(frame, context="<b>", tokenizer=str.split)
    return sttm.fit(sttm.STTM(12, 12), corpus, num_chains=2, num_warmup=100, num_samples=20)


@pytest.fixture(scope="session")
def crowded():
    corpus = sttm.read_corpus(sttm.simulate_chats(40), context="speaker")
    return sttm.fit(sttm.STTM(30, 30), corpus, num_chains=2, num_warmup=10, num_samples=12)


@pytest.fixture(scope="session")
def chats():
    corpus = sttm.read_corpus(sttm.simulate_chats(40), context="speaker")
    return sttm.fit(sttm.STTM(6, 6), corpus, num_chains=2, num_warmup=100, num_samples=20)


@pytest.fixture(scope="session")
def named(chats):
    """Names that need escaping, two lines and shaping. The first joins two states."""
    long = "A long name that goes on and on, to sixty characters in all."
    names = ["<b>$x$ & #co", "<b>$x$ & #co", long, "Ελληνικά", "plain"]
    return chats.with_names(dict(enumerate(names)))


@pytest.fixture(scope="session")
def judged():
    """The same fit under another verdict."""

    def judge(fit, **verdict):
        other = copy(fit)
        other._diagnosis = replace(fit.diagnose(), **verdict)
        return other

    return judge
