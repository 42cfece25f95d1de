"""Simulated support chats: readable, and with the state behind every message known."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sttm.model.errors import require_count


class _Move(NamedTuple):
    """A message takes one of the `|`-separated choices from each of its phrases."""

    speaker: str
    phrases: tuple[str, ...]
    then: dict[str | None, float]  # None ends the chat.


_THINGS = "printer|laptop|router|phone|camera|tablet"

_MOVES = {
    "greet": _Move(
        "agent",
        (
            "Hello,|Hi,|Good morning,|Good afternoon,",
            "welcome to support.|you have reached support.|support here.",
            "How can I help?|What can I do for you?|How may I help you today?",
        ),
        {"complain": 0.9, "identify": 0.1},
    ),
    "complain": _Move(
        "customer",
        (
            "My|My new|Since Monday my|The",
            _THINGS,
            "keeps freezing|is not working|will not start|keeps crashing|is very slow",
            "again.|at all.|today.|and I am stuck.",
        ),
        {"complain": 0.2, "ask": 0.55, "advise": 0.25},
    ),
    "ask": _Move(
        "agent",
        (
            "Sorry about that.|Sorry to hear that.|I see.",
            "Could you|Can you|Would you",
            "tell me|give me|confirm",
            "your",
            "order number?|serial number?|account number?",
        ),
        {"identify": 0.9, "complain": 0.1},
    ),
    "identify": _Move(
        "customer",
        (
            "Sure,|Yes,|One moment,|Of course,",
            "my|the",
            "order|serial|account",
            "number is",
            "1042.|2217.|3358.|4471.|5630.",
        ),
        {"advise": 0.7, "ask": 0.2, "complain": 0.1},
    ),
    "advise": _Move(
        "agent",
        (
            "Please|Now|Next, please|Try to",
            "restart|reset|update|unplug",
            "the",
            _THINGS,
            "and wait a minute.|and try again.|and check the light.",
        ),
        {"advise": 0.25, "complain": 0.25, "thank": 0.5},
    ),
    "thank": _Move(
        "customer",
        (
            "Great,|Perfect,|Oh good,|Yes,",
            "that worked!|that fixed it!|it is working now!",
            "Thanks.|Thank you.|Thanks for the help.|Many thanks, bye.",
        ),
        {None: 0.7, "thank": 0.1, "complain": 0.2},
    ),
}


def simulate_chats(num_chats: int = 200, seed: int = 0) -> pd.DataFrame:
    """Make up support chats from templates, with six states that follow a Markov chain.

    Returns a row for each message: `sequence`, `time`, `text`, `speaker` and `true_state`.
    """
    generator = np.random.default_rng(require_count("seed", seed, 0))
    rows = []
    for chat in range(1, require_count("num_chats", num_chats) + 1):
        state: str | None = "greet" if generator.random() < 0.85 else "complain"
        time = 0
        while state is not None:
            move = _MOVES[state]
            text = " ".join(generator.choice(phrase.split("|")) for phrase in move.phrases)
            rows.append((f"chat-{chat:03}", time, text, move.speaker, state))
            state = list(move.then)[generator.choice(len(move.then), p=list(move.then.values()))]
            time += 1
    return pd.DataFrame(rows, columns=["sequence", "time", "text", "speaker", "true_state"])
