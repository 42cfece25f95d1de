"""A finished picture, and what all pictures share: templates and text."""

import math
import unicodedata
from base64 import b64encode
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import jinja2
import regex
from markupsafe import escape

from sttm.model.errors import InputError, require_count

from .. import defaults
from ..system.writing import PathLike, atomic, printable
from .colours import ink, shade
from .export import WIDEST, export


@dataclass(frozen=True)
class Picture:
    """An SVG image, which a notebook shows as it is. `layout` draws it for a width in pixels."""

    layout: Callable[[int], str] = field(repr=False)
    description: str

    @cached_property
    def svg(self) -> str:
        return self.layout(WIDEST)

    def save(
        self,
        path: PathLike,
        *,
        width: str | float | None = None,
        height: str | float | None = None,
        dpi: int = defaults.DPI,
        overwrite: bool = False,
    ) -> None:
        """Write a .pdf, .png or .svg file.

        Args:
            width: Such as "85mm", "3.5in" or "1200px". A bare number is in millimetres. By default
                it is 170 mm, but an SVG keeps its size on screen.
            height: By default, what the picture needs.
            dpi: Pixels to the inch, in a PNG.
        """
        if (suffix := Path(path).suffix.lower()) not in (".pdf", ".png", ".svg"):
            raise InputError(f"The name {path} should end in .pdf, .png or .svg.")
        dpi = require_count("dpi", dpi, 30)
        with atomic(path, overwrite) as draft:
            if suffix == ".svg" and width is None and height is None:
                draft.write_bytes(self.svg.encode())
            else:
                width = defaults.PICTURE_WIDTH if width is None else width
                draft.write_bytes(export(self.layout, suffix, width, height, dpi))

    def uri(self, width: int = WIDEST) -> str:
        return f"data:image/svg+xml;base64,{b64encode(self.layout(width).encode()).decode()}"

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        # In a notebook that came from someone else, JupyterLab shows an image but not bare SVG.
        return f'<img src="{self.uri()}" alt="{escape(self.description)}">'


def draw(template: str, description: str, **values: Any) -> Picture:
    return Picture(partial(_lay_out, template, values | {"description": description}), description)


def _lay_out(template: str, values: dict[str, Any], width: int) -> str:
    return render(template, width=width, **values)


def render(template: str, **values: Any) -> str:
    """Fill a template. Every value is escaped."""
    return printable(_TEMPLATES.get_template(template).render(values))


def shorten(text: object, width: int) -> str:
    """Cut text to about the width of this many Latin letters, between words if it can be."""
    line = " ".join(str(text)[: 4 * width].split())
    used = 0
    for place, character in enumerate(line):
        used += 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if used > width:
            space = line.rfind(" ", 2 * place // 3, place)
            return line[: space if space > 0 else place - 1].rstrip() + "…"
    return line


def wrap(text: object, width: float, size: float, most: int = 1) -> list[str]:
    """Break text into at most `most` lines of this many pixels, between words if it can be."""
    letters = regex.findall(r"\X", " ".join(printable(str(text)[:1000]).split()))
    lines: list[str] = []
    while letters and len(lines) < most:
        ends = list(accumulate(size * _ems(letter) for letter in letters))
        is_short = len(lines) == most - 1 and ends[-1] > width
        stop = max(bisect(ends, width - size * is_short), 1)
        spaces = [
            place for place in range(stop // 2, stop + 1) if letters[place : place + 1] == [" "]
        ]
        stop = spaces[-1] if spaces and stop < len(letters) else stop
        lines.append("".join(letters[:stop]).strip() + "…" * is_short)
        letters = letters[stop:]
    return lines


def columns_for(labels: Sequence[Any], width: int) -> int:
    """How many labels go side by side, so that two lines hold each of their names whole."""
    options = range(width // 170, 1, -1)
    return next((n for n in options if not any(is_cut(x, width / n) for x in labels)), 1)


def is_cut(label: Any, width: float) -> bool:
    """Whether the `titled` macro would shorten this label's name."""
    return len(wrap(label.name, width - 33, 1.07 * 12, 3)) > 2


def _ems(letter: str) -> float:
    """A little more than its usual width, since only the viewer knows the font."""
    if letter.isascii():
        widths = {" !'(),./:;[]fijlrtI": 0.31, "mwM%": 0.86, "W@": 1, "ABCDEGHKNOQRSUVXY&": 0.74}
        return next((ems for some, ems in widths.items() if letter in some), 0.58)
    if unicodedata.east_asian_width(letter[0]) in "WF" or unicodedata.category(letter[0]) == "So":
        return 1.05 if letter[0].isalpha() else 1.3
    return 0.35 + 0.35 * sum(unicodedata.category(part) != "Mn" for part in letter)


def percent(share: float) -> str:
    """A share as a whole percentage that rounds to neither none nor all."""
    if math.isnan(share):
        return "–"
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def with_range(share: float, lower: float, upper: float) -> str:
    """A share and its interval, rounded outward so as to hold it and not to look surer."""
    lower, upper = min(lower, share), max(upper, share)
    least, most = math.floor(100 * lower + 1e-9), math.ceil(100 * upper - 1e-9)
    return f"{percent(share)} ({least}–{most})"


def points(gap: float, rounding: str = "") -> str:
    """A difference of shares in percentage points, with its sign."""
    whole = {"floor": math.floor, "ceil": math.ceil}.get(rounding, round)(100 * gap)
    return f"{whole:+}".replace("-", "−") if whole else "0"


def _finalize(value: Any) -> Any:
    return escape(f"{value:.6g}") if isinstance(value, float) else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    extensions=["jinja2.ext.do"],
    undefined=jinja2.StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    {each.__name__: each for each in (zip, shorten, wrap, percent, points, with_range, shade, ink)},
    columns_for=columns_for,
    commas="{:,}".format,
)
_TEMPLATES.tests["cut"] = is_cut
