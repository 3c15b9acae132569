"""Display of result objects as tables, in a terminal and in a notebook."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def _get_max_rows(frame: pd.DataFrame) -> int | None:
    """Return the number of rows to show. As in pandas, a frame above `display.max_rows` shows `display.min_rows`."""
    import pandas as pd

    max_rows = pd.get_option("display.max_rows")
    if not max_rows or len(frame) <= max_rows:
        return None
    return int(min(max_rows, pd.get_option("display.min_rows") or max_rows))


class TableDisplay(ABC):
    """A mixin that shows an object as a caption above a table, shortened according to the pandas display options."""

    @abstractmethod
    def _build_display(self) -> tuple[str, pd.DataFrame]:
        """Return the caption and the table. Its index is not shown, so labels belong in columns."""

    def __repr__(self) -> str:
        caption, frame = self._build_display()
        return f"{caption}\n{frame.to_string(index=False, max_rows=_get_max_rows(frame))}"

    def _repr_html_(self) -> str:
        caption, frame = self._build_display()
        table = frame.to_html(index=False, max_rows=_get_max_rows(frame), escape=True, border=0)
        # The classes stop a notebook from typesetting the text between two dollar signs in labels.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(caption)}</p>\n{table}</div>'

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        """Keep IPython from printing a subclass of dict as a dict."""
        printer.text(repr(self))


def format_label(label: object) -> str:
    """Return the text of a label. One with control characters is quoted, so that they do not reach a terminal."""
    text = str(label)
    return text if text.isprintable() else repr(text)
