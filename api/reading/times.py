"""Times as numbers, clock readings or dates. What can be read in two ways is refused."""

import re
import warnings
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from sttm.reading.columns import Table

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_CLOCK = r"^(\d+):(\d\d)(?::(\d\d))?([.,]\d+)?\s*([AaPp])?\.?[Mm]?\.?$"
_NUMERIC_DATE = r"^(?:[^\W\d]+,? )?(\d\d?)[/.-] ?(\d\d?)[/.-] ?(\d{4}|\d\d)(?:[,T ]+(.*))?$"
_ZONE = r"\d:\d\d.*(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
_HALF_A_DAY = 12 * 3600


class Times(NamedTuple):
    """(D,) what to sort by, and (D,) what to show."""

    keys: NDArray[Any]
    values: NDArray[Any]


class _Unreadable(Exception):
    """The position of a distinct value, and what is wrong with it."""


def read_times(table: Table, sequences: NDArray[Any], time_format: str | None) -> Times:
    """Read the time column. `sequences` numbers each row's sequence."""
    typed = table.required_text("time")
    if all(isinstance(cell, timedelta) for cell in table.cells["time"]):
        typed = [str(cell.total_seconds()) for cell in table.cells["time"]]
    if "date" in table.cells and pd.Series(typed[:1]).str.match(_CLOCK).all():
        days = (day.removesuffix(" 00:00:00") for day in table.required_text("date"))
        typed = [f"{day} {clock}" for day, clock in zip(days, typed, strict=True)]
        table.notes.append(
            f"Times join the columns {table.names['date']!r} and {table.names['time']!r}."
        )
    codes, distinct = pd.factorize(np.array(typed, object))
    values = pd.Series(distinct, dtype="string").str.normalize("NFKC")
    try:
        if time_format is None and values[:1].str.match(_CLOCK).all():
            seconds = _clock_seconds(values)[codes]
            _refuse_midnight(seconds, sequences, codes)
            return Times(seconds, distinct[codes])
        parsed = None if time_format else _numbers(values.str.replace("\u2212", "-"))
        if parsed is None:
            parsed = _dates(values, time_format)
            if values.str.contains(_ZONE).any():
                table.notes.append("Times with a time zone were converted to UTC.")
    except _Unreadable as error:
        which, problem = error.args
        position = int(np.argmax(codes == which))
        raise table.error("time", position, f"{typed[position]!r:.60} {problem}") from None
    return Times(parsed[codes], parsed[codes])


def _refuse(faulty: Any, problem: str) -> None:
    if (faulty := np.asarray(faulty, bool)).any():
        raise _Unreadable(faulty.argmax(), problem)


def _numbers(values: pd.Series) -> NDArray[Any] | None:
    """The values as numbers, or None if most of them are something else."""
    numeric = values.str.fullmatch(
        rf"{_NUMBER}|[+-]?(?:\d+|\d{{1,3}}(?:[., ']\d{{3}})+)(?:[.,]\d+)?"
    )
    if numeric.mean() < 0.5:
        return None
    _refuse(~numeric, "is not a number, as the other times are. Correct it.")
    whole = values.str.fullmatch(r"[+-]?\d+")
    grouped = values.str.fullmatch(r"[+-]?[1-9]\d{0,2}(?:[., ]\d{3})+")
    # 1.250 alone is a decimal. After 999, or written 1,250, it may well be a whole number.
    if (whole | grouped).all() and (whole.any() or not values.str.fullmatch(_NUMBER).all()):
        _refuse(
            grouped,
            "may have a decimal mark or a thousands separator. "
            "Save the column with no thousands separators, or with other than three decimals.",
        )
    values = values.str.replace(",", ".")
    _refuse(~values.str.fullmatch(_NUMBER), "has thousands separators. Save it without them.")
    if whole.all():
        _refuse([abs(int(value[:25])) >= 2**63 for value in values], "is too large for a time.")
        return np.array([int(value) for value in values], np.int64)
    numbers = values.to_numpy(object).astype(float)
    _refuse(~np.isfinite(numbers), "is too large for a time.")
    is_whole = (numbers % 1 == 0).all() and np.abs(numbers).max() < 2**53
    return numbers.astype(np.int64) if is_whole else numbers


def _clock_seconds(values: pd.Series) -> NDArray[np.float64]:
    hours, minutes, seconds, fraction, half = (
        part for _, part in values.str.extract(_CLOCK).items()
    )
    _refuse(hours.isna(), "is not a clock time, as the first time is. Write all times alike.")
    _refuse(
        (seconds.isna() != seconds.isna().iloc[0]) & half.isna(),
        "has more or fewer parts than the first time, so hours cannot be told from minutes. "
        "Write all times as h:mm:ss.",
    )
    hour = hours.to_numpy(float)
    hour = np.where(half.isna(), hour, hour % 12 + 12 * half.isin(["p", "P"]).to_numpy())
    rest = (seconds.fillna("0") + fraction.fillna("").str.replace(",", ".")).to_numpy(float)
    return 3600 * hour + 60 * minutes.to_numpy(float) + rest


def _refuse_midnight(seconds: NDArray[Any], sequences: NDArray[Any], codes: NDArray[Any]) -> None:
    order = np.lexsort((seconds, sequences))
    leaps = (np.diff(seconds[order]) > _HALF_A_DAY) & (np.diff(sequences[order]) == 0)
    if leaps.any() and seconds.max() < 2 * _HALF_A_DAY:
        raise _Unreadable(
            codes[order[leaps.argmax()]],
            "may be on the day after the rest of its sequence. Add dates, or use --row-order.",
        )


def _dates(values: pd.Series, time_format: str | None) -> NDArray[np.datetime64]:
    if time_format is not None:
        try:
            dates = _parse(values, time_format)
        except ValueError as error:
            raise _Unreadable(0, f"cannot be read by the time format: {error}") from error
        except re.error as error:
            problem = "which names a part twice. %m is the month, and %M the minute."
            raise _Unreadable(0, f"cannot be read by {time_format!r}, {problem}") from error
        _refuse(dates.isna(), f"does not match the time format {time_format!r}.")
    else:
        values = _year_first(values)
        dates = _parse_any(values)
        _refuse(
            dates.isna(),
            "is neither a number nor a full date. Correct it, describe it with --time-format "
            "(such as '%d %b %Y %H:%M'), or use --row-order.",
        )
    zoned = values.str.contains(_ZONE)
    _refuse(~zoned & zoned.any(), "has no time zone, and other times have one. Write all alike.")
    return dates.to_numpy()


def _year_first(values: pd.Series) -> pd.Series:
    """Rewrite dates such as 3/4/2024 in the one order of day and month that fits them all."""
    parts = values[values.str.match(_NUMERIC_DATE)].str.extract(_NUMERIC_DATE)
    if parts.empty:
        return values
    first, second, third, clock = (part for _, part in parts.items())
    orders = [(third, second, first), (third, first, second)]
    if (third.str.len() == 2).all() and (first.str.len() == 2).all():
        orders.append((first, second, third))
    readings = []
    for year, month, day in orders:
        century = np.where(year.str.len() == 4, "", np.where(year < "69", "20", "19"))
        readings.append(century + year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2))
    invalid = [_parse(reading, "%Y-%m-%d").isna() for reading in readings]
    possible = [days for days, bad in zip(readings, invalid, strict=True) if not bad.any()]
    if not possible:
        fewest = min(invalid, key=pd.Series.sum)
        raise _Unreadable(fewest.idxmax(), "does not fit the other dates' order of day and month.")
    for other in possible[1:]:
        if (differs := other != possible[0]).any():
            which = differs.idxmax()
            raise _Unreadable(
                which,
                f"is ambiguous: it may be {possible[0][which]} or {other[which]}. Say which comes "
                "first, the day or the month, with --time-format (such as '%d/%m/%Y %H:%M').",
            )
    return (possible[0] + " " + clock.fillna("")).str.strip().combine_first(values).sort_index()


def _parse_any(values: pd.Series) -> pd.Series:
    """Fast ways first: ISO 8601, the formats of a few other values, then value by value."""
    # Without this, "now" would be a date, and "10:30" one on the day of the run.
    values = values.where(values.str.contains(r"\d{4}|\d\d?[ -][^\W\d]{3,}[ -]\d\d"))
    dates = _parse(values, "ISO8601")
    with warnings.catch_warnings(action="ignore"):
        for guess in _likely_formats(values[dates.isna()].dropna()):
            dates = dates.fillna(_parse(values[dates.isna()], guess))
        if len(rest := values[dates.isna()].dropna()):
            dates = dates.fillna(_parse(rest, "mixed"))
    return dates


def _likely_formats(values: pd.Series) -> list[str]:
    """Guessed formats that read a sample as the slow parser does.

    A guess may take "pm" for mere text, put %H beside it, or mistake an hour for a month.
    """
    sample = values.iloc[:: len(values) // 20 + 1]
    guesses = {guess_datetime_format(value) or "" for value in sample}
    guesses = {guess.replace("%H", "%I") if "%p" in guess else guess for guess in guesses}
    slow = _parse(sample, "mixed")
    return [
        guess
        for guess in sorted(guesses)
        if re.fullmatch(r"(%[A-Za-z]|[ ,.:/-])+", guess)
        and _parse(sample, guess).fillna(slow).equals(slow)
    ]


def _parse(values: pd.Series, time_format: str) -> pd.Series:
    dates = pd.to_datetime(values, format=time_format, errors="coerce", utc=True)
    return dates.dt.tz_localize(None).dt.as_unit("us")
