"""A table that is shown with a note."""

from html import escape
from typing import Any

import pandas as pd


class Noted(pd.DataFrame):
    """A terminal and a notebook both show `attrs["note"]` below it."""

    @property
    def _constructor(self) -> Any:
        return type(self)

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.attrs.get('note', '')}".rstrip()

    def _repr_html_(self) -> str | None:
        html, note = super()._repr_html_(), escape(self.attrs.get("note", ""))
        return html and f'{html}<p class="tex2jax_ignore mathjax_ignore">{note}</p>'
