"""Pictures on paper, as PDF, PNG or SVG of a given size."""

import json
import re
import warnings
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from sttm.model.errors import InputError

from ..system.writing import printable

NARROWEST, WIDEST, SMALLEST_TEXT = 340, 980, 11  # In a layout's own units, which are CSS pixels.
_POINTS = 7 / SMALLEST_TEXT  # A unit's size in print, so that the smallest text has 7 points.
_LEAST_POINTS, _MOST_PIXELS, _MM = 6, 80_000_000, 72 / 25.4
_PAGE = Path(__file__).with_name("templates") / "page.typ"


def export(
    layout: Callable[[int], str], suffix: str, width: object, height: object, dpi: int
) -> bytes:
    """A file's bytes. The picture is laid out for the width, and shrunk only if it must be."""
    across = _points("width", width, dpi)
    down = None if height is None else _points("height", height, dpi)
    natural = min(max(round(across / _POINTS), NARROWEST), WIDEST)
    # A wider layout is often shorter, and so may fit a given height with larger text.
    layouts = list(map(layout, range(natural, WIDEST + 1, 60 if down else WIDEST)))
    sizes = list(map(_size, layouts))
    down = down or across / sizes[0][0] * sizes[0][1]
    units = [min(across / w, down / h) for w, h in sizes]
    best = units.index(unit := max(units))
    if suffix == ".png" and across * down * (dpi / 72) ** 2 > _MOST_PIXELS:
        raise InputError(f"That PNG would have over {_MOST_PIXELS:,} pixels. Lower the dpi.")
    if suffix == ".svg":
        content = resized(layouts[best], f"{across / _MM:.6g}mm", f"{down / _MM:.6g}mm").encode()
    else:
        page = {"page": [across, down], "size": sizes[best], "unit": unit}
        content = _typeset(layouts[best], page, suffix, dpi)
    if (points := SMALLEST_TEXT * unit) < _LEAST_POINTS:
        w, h = sizes[0]
        warnings.warn(
            f"At this size the smallest text has {points:.1f} points, which is hard to read. For 7 "
            f"points, allow {w * _POINTS / _MM:.0f}mm by {h * _POINTS / _MM:.0f}mm.",
            stacklevel=3,
        )
    return content


def _points(name: str, length: object, dpi: int) -> float:
    units = {"mm": _MM, "cm": 10 * _MM, "in": 72, "pt": 1, "px": 72 / dpi}
    match = re.fullmatch(r"(\d*\.?\d+) *(mm|cm|in|pt|px)?", str(length).strip().lower())
    points = float(match[1]) * units[match[2] or "mm"] if match else 0
    if not 20 * _MM <= points <= 2000 * _MM:
        raise InputError(
            f"The {name} must be a length from 20mm to 2000mm, such as 85mm, 17cm, 3.5in, 240pt or "
            f"1200px, not {length!r}. A bare number is in millimetres."
        )
    return points


def _size(svg: str) -> list[float]:
    return list(map(float, re.findall(r'viewBox="0 0 (\S+) ([^"]+)', svg)[0]))


def resized(svg: str, width: object, height: object) -> str:
    return re.sub(r'width="\S+" height="\S+"', f'width="{width}" height="{height}"', svg, count=1)


def _typeset(svg: str, page: dict[str, Any], suffix: str, dpi: int) -> bytes:
    """Typst sets the text itself, since SVG converters garble Hindi and lines of mixed scripts."""
    import typst
    from PIL import Image

    page["labels"] = list(_take_labels(root := ElementTree.fromstring(svg)))
    inputs = {"page": json.dumps(page), "shapes": ElementTree.tostring(root, "unicode")}
    compiler = typst.Compiler(_PAGE, sys_inputs=inputs)
    try:
        # PDF/A forbids the box that stands for a missing letter, so this checks a PNG too.
        pdf: Any = compiler.compile(pdf_standards="a-2b", pdf_tags=False)
    except typst.TypstError as error:
        if not (missing := re.findall(r'`"(.+?)"` could not be displayed', error.diagnostic)):
            raise
        letters = re.sub(r"\\u\{(\w+)\}", lambda code: chr(int(code[1], 16)), "".join(missing))
        some = ", ".join(f"{x} (U+{ord(x):04X})" for x in list(dict.fromkeys(letters))[:6])
        raise InputError(
            f"No installed font has {printable(some)}. Install one "
            "that does, such as Noto (on Debian or Ubuntu: apt install fonts-noto-core "
            "fonts-noto-cjk fonts-noto-color-emoji), or save as SVG, which uses the viewer's fonts."
        ) from None
    if suffix == ".pdf":
        return pdf
    png: Any = compiler.compile(format="png", ppi=dpi)
    Image.open(BytesIO(png)).convert("RGB").save(file := BytesIO(), "png", dpi=(dpi, dpi))
    return file.getvalue()


def _take_labels(root: ElementTree.Element) -> Iterator[dict[str, Any]]:
    """Remove the text from one of our pictures or matplotlib's, and say how to set each line."""
    for parent in list(root.iter()):
        for node in parent.findall("{*}text"):
            parent.remove(node)
            style = root.attrib | node.attrib
            style |= re.findall(r"([\w-]+): ([^;]+)", node.get("style", ""))
            turn = re.match(r"rotate\((\S+)", node.get("transform", ""))
            anchor = {"middle": 0.5, "end": 1}.get(style.get("text-anchor", ""), 0)
            yield {
                "text": "".join(node.itertext()),
                "at": [float(parent.get(axis, 0)) + float(node.get(axis, 0)) for axis in "xy"],
                "room": float(parent.get("width", WIDEST)) - float(node.get("x", 0)) * (not anchor),
                "size": float(style["font-size"].removesuffix("px")),
                "fill": style.get("fill", "#000"),
                "style": style.get("font-style", "normal"),
                "weight": style.get("font-weight", "regular"),
                "anchor": anchor,
                "angle": float(turn[1]) if turn else 0,
            }
