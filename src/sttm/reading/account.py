"""How a corpus was read, in plain sentences."""

from collections.abc import Mapping
from typing import Any

from sttm.model.corpus import Corpus
from sttm.model.errors import plural

_ROLES = {
    "sequence": "{} says which sequence a document is in.",
    "text": "{} holds the text.",
    "context": "Each value of {} has its own moves between states.",
    "channel": "Each value of {} has its own words and topics.",
    "observed": "States also account for {}.",
}
_FORMS = {
    "first": "first word",
    "last": "last word",
    "length": "length",
    "position": "position in its sequence",
}
_quoted = "“{}”".format


def describe(corpus: Corpus, quote: bool = True) -> list[tuple[str, str]]:
    """Headings and sentences for the file, the columns, the order and the rules for words.

    They hold the user's own names, so a page must escape them. Without `quote`, stop words are
    counted and not listed, since they may be people's names.
    """
    settings, source = corpus.settings, corpus.settings.get("source", {})
    if corpus.source_rows.texts is None:
        given = "The documents were given as lists of words, and are in the order of those lists."
        return [("Source", given), ("Words", _words(settings, False, quote))]
    names = column_names(corpus)
    columns = [
        _ROLES[kind].format(_quoted(name))
        for role, name in names.items()
        if (kind := role.split()[0]) in _ROLES
    ]
    if source.get("messages") is not None and names["sequence"] == "record":
        columns[0] = "Each record is a sequence, and is known by its position."
    if form := [_FORMS[name] for name in settings.get("form", ())]:
        columns.append(f"States also account for each document's {', '.join(form)}.")
    parts = {
        "Source": _source(source),
        "Columns": " ".join(columns),
        "Order": _order(settings, names),
        "Words": _words(settings, not source.get("has_tokens"), quote),
    }
    return [(heading, text) for heading, text in parts.items() if text]


def column_names(corpus: Corpus) -> dict[str, str]:
    """The column that had each role. An older fit knows only the names that were asked for."""
    settings = corpus.settings
    asked = {role: settings.get(role) for role in ("sequence", "text", "time", "context")}
    return settings.get("source", {}).get("columns") or {r: n for r, n in asked.items() if n}


def _source(source: Mapping[str, Any]) -> str:
    if not source:
        return "The fit does not record the name of its file."
    place = f"The file {_quoted(source['file'])}" if source["file"] else "A table in Python"
    sheet = f", sheet {_quoted(source['sheet'])}" if source["sheet"] else ""
    if source["messages"] is None:
        return f"{place}{sheet}, with {plural(source['documents'], 'row')}. Each is a document."
    field = f" under {_quoted(source['messages'])}" if source["messages"] else ""
    return f"{place}, with {plural(source['documents'], 'message')}{field}. Each is a document."


def _order(settings: Mapping[str, Any], names: Mapping[str, str]) -> str:
    source = settings.get("source", {})
    given = "their rows" if source.get("messages") is None else "their lists"
    if "time" in names:
        by = " and then ".join(_quoted(names[role]) for role in ("date", "time") if role in names)
        text = f"Documents are sorted by {by}. Equal times follow the order of {given}."
    elif source or settings.get("time") is False:
        text = f"Documents keep the order of {given}."
    else:
        text = "Documents are sorted by the time column if there was one, or else keep their order."
    step = settings.get("step")
    return text + f" The documents of each interval of {step} share a state." * (step is not None)


def _words(settings: Mapping[str, Any], split: bool, quote: bool) -> str:
    if not split:
        rules = ["Words were taken as they were given."]
    elif settings.get("tokenizer"):
        rules = [f"Text was split into words by the function {_quoted(settings['tokenizer'])}."]
    else:
        case = "keeps its capitals" if settings.get("lowercase") is False else "was lower-cased"
        rules = [f"Text {case}. Words, numbers, emoji, ? and ! count, and other marks do not."]
        if settings.get("word_rules", 1) > 1:
            rules.append("Any link counts as <link>, and any e-mail address as <email>.")
    stop_words, cuts = settings.get("stop_words") or [], []
    if stop_words:
        listed = ", ".join(stop_words[:10]) + ", ..." * (len(stop_words) > 10)
        cuts.append(plural(len(stop_words), "stop word") + f" ({listed})" * quote)
    if settings.get("min_count", 1) > 1:
        cuts.append(f"words seen fewer than {settings['min_count']:,} times")
    if settings.get("max_share", 1) < 1:
        cuts.append(f"words in over {100 * settings['max_share']:g}% of documents")
    if settings.get("max_words"):
        cuts.append(f"all but the {settings['max_words']:,} commonest words")
    return " ".join([*rules, f"Dropped: {'; '.join(cuts)}." if cuts else "No word was dropped."])
