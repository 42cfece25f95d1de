"""The state transition topic model: a hidden Markov chain over documents, with topics."""

from sttm.model.lazy import lazy_names

_MODULE_OF = {
    "Corpus": ".model.corpus",
    "Fit": ".result",
    "InputError": ".model.errors",
    "STTM": ".model.declaration",
    "fit": ".fitting",
    "load": ".saving",
    "load_persuasion": ".persuasion",
    "read_corpus": ".reading.corpus",
    "select": ".selection",
    "simulate": ".model.simulation",
    "simulate_chats": ".chats",
    "tokenize": ".reading.words",
    "write_csv": ".writing",
}

__all__ = sorted(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
