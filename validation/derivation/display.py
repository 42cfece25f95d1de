"""Lay out one list of headings, sentences and tables for a terminal or for a notebook."""

import json
from collections.abc import Iterable
from fractions import Fraction
from html import escape
from math import isfinite
from textwrap import fill
from typing import Any, NamedTuple

_WIDTH = 100
_LONGEST_DENOMINATOR = 10**12


class Heading(NamedTuple):
    text: str


class Table(NamedTuple):
    """`header` may be empty. `marked` lists the rows to draw the eye to."""

    header: list[str]
    rows: list[list[str]]
    marked: tuple[int, ...] = ()


class Formula(NamedTuple):
    """Text whose lines are kept as they are."""

    text: str


Block = Heading | Table | Formula | str


class Displayed:
    """A result that prints as text, shows as HTML in a notebook, and converts to JSON."""

    def blocks(self) -> list[Block]:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def to_json(self) -> str:
        """`to_dict` as JSON, in which a fraction is a string such as "8/11"."""
        return json.dumps(_plain(self.to_dict()), indent=2, allow_nan=False)

    def __repr__(self) -> str:
        return "\n\n".join(map(_as_text, self.blocks()))

    def _repr_html_(self) -> str:
        # The classes keep MathJax away from any dollar signs in the user's data.
        body = "\n".join(map(_as_html, self.blocks()))
        return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em">{body}</div>'


def show_number(number: Fraction | float) -> str:
    """A fraction if it is short enough to read, or else ten digits."""
    if isinstance(number, Fraction) and number.denominator <= _LONGEST_DENOMINATOR:
        return str(number)
    return f"{float(number):.10g}"


def listed(names: Iterable[str]) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def _as_text(block: Block) -> str:
    if isinstance(block, Heading):
        return f"{block.text}\n{'-' * len(block.text)}"
    if isinstance(block, Formula):
        return block.text
    if isinstance(block, str):
        return fill(block, _WIDTH, break_on_hyphens=False)
    rows = [block.header, *block.rows] if block.header else block.rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(("  " + "   ".join(map(str.ljust, row, widths))).rstrip() for row in rows)


def _as_html(block: Block) -> str:
    if isinstance(block, Heading):
        return f"<h4>{escape(block.text)}</h4>"
    if isinstance(block, Formula):
        return f"<pre>{escape(block.text)}</pre>"
    if isinstance(block, str):
        return f"<p>{escape(block)}</p>"

    def row(tag: str, cells: list[str], marked: bool) -> str:
        style = "text-align:left;padding:.2em .8em;font-family:monospace"
        style += ";background:rgba(213,94,0,.2)" * marked
        return f"<tr>{''.join(f'<{tag} style={style!r}>{escape(x)}</{tag}>' for x in cells)}</tr>"

    body = "".join(row("td", cells, i in block.marked) for i, cells in enumerate(block.rows))
    head = f"<thead>{row('th', block.header, False)}</thead>" if block.header else ""
    return (
        f'<table style="border-collapse:collapse;margin:.6em 0">{head}<tbody>{body}</tbody></table>'
    )


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    finite = isinstance(value, float) and isfinite(value)
    return value if finite or value is None or isinstance(value, int) else str(value)
