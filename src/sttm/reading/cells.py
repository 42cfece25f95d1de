"""Single cells and names, as text."""

import math
import re
import unicodedata
from typing import Any


def cell_text(cell: object) -> str:
    """A cell as it was typed: a spreadsheet's 7.0 was 7, and a missing value was nothing."""
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or isinstance(cell, float) and math.isnan(cell):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def whole_characters(value: Any) -> Any:
    """JSON and workbooks can hold half an emoji, which no output could encode."""
    if isinstance(value, list):
        return [whole_characters(token) for token in value]
    if isinstance(value, str) and not value.isascii():
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return value


def name_key(name: object) -> str:
    """What the spellings of one column's name share."""
    text = unicodedata.normalize("NFKC", cell_text(name)).casefold()
    return "".join(text.replace("_", " ").replace("\ufeff", "").split())


def natural(name: str) -> tuple[str, str]:
    """A sort key under which chat9 comes before chat10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name
