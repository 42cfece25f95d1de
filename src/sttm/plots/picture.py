"""A finished picture, and what all pictures share: templates, text and colour."""

import math
import unicodedata
from base64 import b64encode
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import escape
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb

from sttm.model.errors import InputError

from ..system.writing import PathLike, printable, write_text

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")

_BLUES, _GREYS, _VIRIDIS = colormaps["Blues"], colormaps["Greys"], colormaps["viridis"]


@dataclass(frozen=True)
class Picture:
    """An SVG image, which a notebook shows as it is."""

    svg: str = field(repr=False)
    description: str

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the picture to an .svg file."""
        if Path(path).suffix.lower() != ".svg":
            raise InputError(f"Pictures are saved as SVG, so {path} should end in .svg.")
        write_text(self.svg, path, overwrite)

    @property
    def data_uri(self) -> str:
        return f"data:image/svg+xml;base64,{b64encode(self.svg.encode()).decode()}"

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        # In a notebook that came from someone else, JupyterLab shows an image but not bare SVG.
        return f'<img src="{self.data_uri}" alt="{escape(self.description)}">'


def draw(template: str, description: str, **values: Any) -> Picture:
    return Picture(render(template, description=description, **values), description)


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


def colours(number: int) -> list[str]:
    """Distinct colours while there are enough, and past that a ramp from early to late."""
    if number <= len(PALETTE):
        return list(PALETTE[:number])
    return [to_hex(_VIRIDIS(place / (number - 1))) for place in range(number)]


def shade(share: float, is_trusted: bool = True) -> str:
    """White to dark blue, or else to grey. The square root keeps small shares visible."""
    depth = float(share) ** 0.5
    return to_hex(_BLUES(depth) if is_trusted else _GREYS(0.7 * depth))


@cache
def pale(colour: str) -> str:
    red, green, blue = (0.8 + 0.2 * channel for channel in to_rgb(colour))
    return to_hex((red, green, blue))


@cache
def ink(background: str) -> str:
    """Black or white, whichever reads better on this colour."""
    red, green, blue = (channel**2.2 for channel in to_rgb(background))
    return "#000" if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 else "#fff"


def _finalize(value: Any) -> Any:
    return escape(f"{value:.6g}") if isinstance(value, float) else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    {each.__name__: each for each in (zip, shorten, percent, with_range, shade, pale, ink)},
    commas="{:,}".format,
)
