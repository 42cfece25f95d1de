"""Dates, read with one strict format for the whole column. Nothing is guessed."""

import re
from typing import Any

import numpy as np
import pandas as pd

CLOCK = (
    r"(?P<hour>\d{1,9})(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?(?P<fraction>[.,]\d+)?"
    r"|(?= ?[ap]\.? ?m))(?: ?(?P<half>[ap])\.? ?m?\.?)?"
)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_STAMP = re.compile(
    rf"""(?: (?!{_MONTH}) [^\W\d]+ \.?,?\s )?  (?P<day> .*? )          # after a weekday
    (?: (?: ^ | T | [,:]?\s+ (?:at\s|-\s)? ) {CLOCK.replace(" ", "[ ]")} \s?
        (?P<zone> (?:Z|UTC|GMT)? (?P<offset> [+-]\d\d?(?::?\d\d)? )? )
        (?P<name> \s? \(? [^\W\d] [^\d()+]+? \)? )??  (?P<year> \s\d{{4}} )?
    )?""",
    re.VERBOSE | re.IGNORECASE,
)
_ZONED = r"[:T]\d\d.*(?:Z|UTC|GMT|[+-]\d\d?(?::?\d\d)?)$"
_DAY_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d", "%Y%m%d", "%Y %m"),
    *("%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d", "%b %Y", "%m %Y"),
)
_REMEDY = "Correct it, describe it in strptime's codes with --time-format, or use --row-order."


class Unreadable(Exception):
    """The position of a distinct value, and what is wrong with it."""


def refuse(faulty: Any, problem: str) -> None:
    if (faulty := np.asarray(faulty, bool)).any():
        raise Unreadable(faulty.argmax(), problem)


def by_format(values: pd.Series, time_format: str) -> pd.Series:
    """Dates in the user's format. "mixed" is pandas' name for guessing."""
    if "%" not in time_format and time_format != "ISO8601":
        raise Unreadable(0, f"cannot be read by {time_format!r}, which has no part such as %Y.")
    try:
        dates = _parse(values, time_format)
    except ValueError as error:
        raise Unreadable(0, f"cannot be read by the time format: {error}") from error
    except re.error as error:
        problem = "which names a part twice. %m is the month, and %M the minute."
        raise Unreadable(0, f"cannot be read by {time_format!r}, {problem}") from error
    refuse(dates.isna(), f"does not match the time format {time_format!r}.")
    return dates


def by_layout(values: pd.Series, usual: str | None) -> tuple[pd.Series, str | None, bool]:
    """Dates, the format of their days, and whether they had zones. `usual` settles a doubt."""
    dates, day_format = _parse(values.where(values.str.match(r"\d{4}"), ""), "ISO8601"), None
    if dates.isna().any():
        stamps = [_split(place, value) for place, value in enumerate(values.tolist())]
        written, clocks = (pd.Series(part, dtype="string") for part in zip(*stamps, strict=True))
        days, day_format = _days(written.drop_duplicates(), usual)
        values = written.map(days).astype("string") + clocks
        dates = _parse(values, "ISO8601")
        refuse(dates.isna(), f"has no such time of day. {_REMEDY}")
    zoned = values.str.contains(_ZONED)
    refuse(~zoned & zoned.any(), "has no time zone, and other times have one. Write all alike.")
    return dates, day_format, zoned.any()


def formats_that_fit(values: pd.Series) -> list[str]:
    """Formats with the day first and with the month first, if they read all these values."""
    found = re.fullmatch(r"(\D*)\d\d?(\D*)\d\d?(\D*)(\d{4}|\d\d)\b(.*)", values[0])
    if not found:
        return []
    before, one, two, year, rest = found.groups()
    rest, halves = re.subn(r"(?i)[ap]m\b", "%p", re.sub(r"[+-]\d\d:?\d\d$|Z$", "%z", rest))
    for code in ("%I" if halves else "%H", "%M", "%S", "%f"):
        rest = re.sub(r"\d+", code, rest, count=1)
    end = f"{'%Y' if len(year) == 4 else '%y'}{rest}"
    formats = f"{before}%d{one}%m{two}{end}", f"{before}%m{one}%d{two}{end}"
    return [x for x in formats if "%" not in values[0] and _parse(values, x).notna().all()]


def hour_of(clock: re.Match[str]) -> int:
    hour, half = int(clock["hour"]), clock["half"]
    return hour if not half or hour > 12 else hour % 12 + 12 * (half in "pP")


def _split(place: int, value: str) -> tuple[str, str]:
    """The day as it is written, and the rest in ISO 8601."""
    if not (stamp := _STAMP.fullmatch(value)) or not stamp["hour"]:
        return stamp["day"] if stamp else value, ""
    if stamp["name"] and not stamp["zone"]:
        raise Unreadable(
            place,
            "ends in what may be the name of a time zone. Zone names are not read, since many, "
            "such as CST, mean several zones. Write offsets (-05:00), or convert to one zone.",
        )
    parts = (f"{hour_of(stamp):02}", stamp["minute"] or "00", stamp["second"])
    clock = ":".join(filter(None, parts)) + (stamp["fraction"] or "").replace(",", ".")
    zone = stamp["offset"] or ("Z" if stamp["zone"] else "")
    return stamp["day"] + (stamp["year"] or ""), f" {clock}{zone}"


def _days(written: pd.Series, usual: str | None) -> tuple[dict[str, str], str]:
    """Each of these days in ISO 8601, by the one format that fits them all, and that format."""
    parts = (
        written.str.replace(r"(?i)(\d)(?:st|nd|rd|th)\b(?: of)?", r"\1", regex=True)
        .str.replace(rf"(?i)({_MONTH})[a-z]*", r" \1 ", regex=True)
        .str.replace(r"-? ?Q([1-4])$", lambda quarter: f" {3 * int(quarter[1]) - 2}", regex=True)
        .str.replace("[-/.,年月日 ]+", " ", regex=True)
        .str.strip()
    )
    readings = {name: _parse(parts, name) for name in _DAY_FORMATS}
    like_usual = {name: name.lower() == (usual or "").lower() for name in readings}
    best = max(readings, key=lambda name: (readings[name].count(), like_usual[name]))
    marks = written.str.replace("[^/-]", "", regex=True)
    if (faulty := readings[best].isna() | (marks != marks.iloc[0])).any():
        which = faulty.idxmax()
        if all(pd.isna(days[which]) for days in readings.values()):
            raise Unreadable(which, f"is neither a number nor a full date. {_REMEDY}")
        problem = "does not fit the other dates' format, or their order of day and month."
        raise Unreadable(which, f"{problem} Write all dates alike.")
    for other in () if like_usual[best] else readings.values():
        if other.notna().all() and (differs := other != readings[best]).any():
            which = differs.idxmax()
            raise Unreadable(
                which,
                f"is ambiguous: it may be {readings[best][which].date()} or {other[which].date()}. "
                "Say which comes first, the day or the month, with --time-format.",
            )
    return dict(zip(written, np.datetime_as_string(readings[best], "D"), strict=True)), best


def _parse(values: pd.Series, time_format: str) -> pd.Series:
    # pandas reads "now" and "today" under any format.
    values = values.mask(values.isin(["now", "today"]))
    dates = pd.to_datetime(values, format=time_format, errors="coerce", utc=True)
    return dates.dt.tz_localize(None).dt.as_unit("ns" if (dates.dt.nanosecond > 0).any() else "us")
