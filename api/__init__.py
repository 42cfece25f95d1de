"""The state transition topic model: a hidden Markov chain over documents, with topics."""

from sttm.model.lazy import lazy_names

_MODULE_OF = {
    "Corpus": ".model.corpus",
    "Fit": ".result",
    "InputError": ".model.errors",
    "STTM": ".model.declaration",
    "UnsavedFitError": ".fitting",
    "fit": ".fitting",
    "load": ".saving.files",
    "load_persuasion": ".persuasion",
    "plot_rank": ".plots.charts",
    "plot_selection": ".plots.charts",
    "plot_states": ".plots.states",
    "plot_timeline": ".plots.states",
    "plot_topics": ".plots.states",
    "plot_trace": ".plots.charts",
    "plot_transitions": ".plots.states",
    "read_corpus": ".reading.corpus",
    "select": ".selection",
    "simulate": ".model.simulation",
    "simulate_chats": ".chats",
    "tokenize": ".reading.words",
    "write_csv": ".writing",
    "write_report": ".report",
}

__all__ = sorted(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
