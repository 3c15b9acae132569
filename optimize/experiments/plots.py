"""Plots of experiments, with matplotlib."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from graphmodels.utils.checks import check_choice
from graphmodels.utils.docstrings import inherit_docstring
from graphmodels.utils.figures import get_axes
from optimize.experiments.summary import COUNT_COLUMNS, estimate_scaling_exponent, summarize
from optimize.optimizer.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_POINT_COUNT = 300  # about one for two pixels
GRID_OFFSET = 1e-6  # rounding must not put the first point before a trace's first step
TRACE_VALUE_COLUMN = 2  # after the counts
LEFT_MARGIN_FACTOR = 0.8  # a run-length curve starts at this fraction of the shortest run, so its first step shows


@inherit_docstring(Result.plot_convergence, summarize)
def plot_convergence(runs: pd.DataFrame, count: str = "nfev", *, ax: Axes | None = None) -> Axes:
    """Plot the median and quartiles of the best value so far, against the number of evaluations."""
    ax = get_axes(ax)
    count_column = COUNT_COLUMNS.index(check_choice("count", count, COUNT_COLUMNS))
    for label, group in _group_runs(runs):
        traces = [np.array(trace) for trace in group["trace"]]
        first_common_count = max(trace[0, count_column] for trace in traces)
        grid = np.geomspace(first_common_count, runs[count].max(), CURVE_POINT_COUNT) + GRID_OFFSET
        values = [
            trace[np.searchsorted(trace[:, count_column], grid, "right") - 1, TRACE_VALUE_COLUMN] for trace in traces
        ]
        lower_quartile, median, upper_quartile = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
        (line,) = ax.plot(grid, median, label=label)
        ax.fill_between(grid, lower_quartile, upper_quartile, color=line.get_color(), alpha=0.2, linewidth=0)
    _format_axes(ax, "evaluations", "best value so far")
    return ax


@inherit_docstring(plot_convergence)
def plot_run_lengths(runs: pd.DataFrame, count: str = "nfev", *, ax: Axes | None = None) -> Axes:
    """Plot the fraction of runs that have succeeded, against the number of evaluations."""
    ax = get_axes(ax)
    all_lengths = runs[check_choice("count", count, COUNT_COLUMNS)]
    for label, group in _group_runs(runs):
        successful_lengths = np.sort(group[count][group["success"].eq(True)])
        fractions = np.arange(len(successful_lengths) + 1) / len(group)
        lengths = [LEFT_MARGIN_FACTOR * all_lengths.min(), *successful_lengths, all_lengths.max()]
        ax.step(lengths, [*fractions, fractions[-1]], where="post", label=label)
    ax.set_ylim(-0.02, 1.02)
    _format_axes(ax, "evaluations", "fraction of runs solved")
    return ax


@inherit_docstring(plot_convergence)
def plot_scaling(table: pd.DataFrame, y: str = "evaluations", *, ax: Axes | None = None) -> Axes:
    """Plot a column against the number of variables on log axes, with each fitted exponent in the legend.

    Parameters
    ----------
    table : pandas.DataFrame
        The result of `experiment` or `critical_population`.
    y : str
        The column to plot.
    """
    ax = get_axes(ax)
    check_choice("y", y, list(table.columns))
    for algorithm, group in table.sort_values("n", kind="stable").groupby("algorithm", sort=False):
        label = _escape_label(algorithm)
        if np.isfinite(exponent := estimate_scaling_exponent(group, y)):
            label += f" (n^{exponent:.2f})"
        ax.plot(group["n"], group[y], "o-", label=label)
    _format_axes(ax, "variables", y.replace("_", " "))
    ax.set_yscale("log")
    sizes = sorted(table["n"].dropna().unique())
    ax.set_xticks(sizes, list(map(str, sizes)))
    ax.set_xticks([], minor=True)
    return ax


def _escape_label(label: Any) -> str:
    """Return text that matplotlib neither parses as mathematics nor hides from the legend."""
    return str(label).replace("$", r"\$").lstrip("_")


def _group_runs(runs: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Return the label and runs of each curve: one for each algorithm, and for each problem if there are several."""
    columns = ["algorithm", "problem"] if runs["problem"].nunique() > 1 else ["algorithm"]
    return [(_escape_label(", ".join(map(str, key))), group) for key, group in runs.groupby(columns, sort=False)]


def _format_axes(ax: Axes, x_label: str, y_label: str) -> None:
    from matplotlib.ticker import LogFormatter

    ax.set(xlabel=x_label, ylabel=y_label, xscale="log")
    ax.xaxis.set(major_formatter=LogFormatter(), minor_formatter=LogFormatter())  # plain numbers, which do not overlap
    ax.grid(alpha=0.3)
    ax.legend(fontsize="small")
