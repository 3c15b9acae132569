"""The cells of a reproduced table, each with a measured and a published value, and their presentation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUCCESS_PERCENT = "success, %"
# The decimal places of a measure, as the thesis prints it. Any other has none.
DECIMAL_PLACES = {"generations": 1, "error": 3, "p(optimum)": 3, "exponent": 2}
LOG_SCALE_MEASURES = ("population", "evaluations", "p(optimum)")


class Cell(NamedTuple):
    """One value of a table. The fields are the columns of the result of `reproduce`."""

    row: str
    column: str
    measure: str
    ours: float
    published: float | None


def create_summary_cells(
    row: str, column: str, summary: Mapping[str, Any], published: Sequence[float | None]
) -> list[Cell]:
    """Return cells for the success rate, generations and evaluations of a summary, as many as `published` has."""
    measured = {
        SUCCESS_PERCENT: 100 * summary["success_rate"],
        "generations": summary["generations"],
        "evaluations": summary["evaluations"],
    }
    return [
        Cell(row, column, measure, value, published_value)
        for (measure, value), published_value in zip(measured.items(), published, strict=False)
    ]


def convert_to_frame(cells: Iterable[Cell]) -> pd.DataFrame:
    """Return a row for each cell, with NaN where no value was published."""
    frame = pd.DataFrame(cells, columns=list(Cell._fields))
    return frame.astype({"row": str, "column": str, "ours": float, "published": float})


def format_markdown(cells: pd.DataFrame) -> str:
    """Return a Markdown table. The measures of one row and column are separated by semicolons."""
    texts = list(map(_format_values, cells["measure"], cells["ours"], cells["published"], strict=True))
    joined_texts = cells.assign(text=texts).groupby(["row", "column"], sort=False)["text"].agg("; ".join)
    columns = cells["column"].unique().tolist()
    lines = [["; ".join(cells["measure"].unique()), *columns], ["---"] * (1 + len(columns))]
    lines += [[row, *(joined_texts.get((row, column), "") for column in columns)] for row in cells["row"].unique()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _format_values(measure: str, measured: float, published: float) -> str:
    """Return the measured value, followed by any published one in parentheses."""
    format_spec = f",.{DECIMAL_PLACES.get(measure, 0)}f"
    text = "–" if np.isnan(measured) else format(measured, format_spec)
    return text if np.isnan(published) else f"{text} ({published:{format_spec}})"


def plot_cells(cells: pd.DataFrame, figure: Figure) -> None:
    """Draw a panel for each measure that has several rows, with a curve for each column and crosses as published."""
    panels = [(name, group) for name, group in cells.groupby("measure", sort=False) if group["row"].nunique() > 1]
    for ax, (measure, panel_cells) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for column, curve in panel_cells.groupby("column", sort=False):
            (line,) = ax.plot(curve["row"], curve["ours"], "o-", label=column)
            ax.plot(curve["row"], curve["published"], "x", color=line.get_color())
        ax.set(ylabel=measure, yscale="log" if measure in LOG_SCALE_MEASURES else "linear")
        ax.tick_params("x", labelrotation=30)
        ax.legend(fontsize="small")
