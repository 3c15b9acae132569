"""Plots of one run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

import graphmodels as gm
from graphmodels.utils.figures import get_axes
from graphmodels.visualization.model_plots import plot_edges
from optimize.core.arrays import Values

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More points would only overlap, and make a vector graphic slow. A longer run is subsampled.
MAX_SCATTER_POINTS = 20_000


def plot_values(values: Values, sign: int, ax: Axes | None) -> Axes:
    """Plot each value and the best so far. `sign` is 1 when maximising and -1 when minimising."""
    ax = get_axes(ax)
    evaluation_counts = np.arange(1, len(values) + 1)
    best_values = sign * np.fmax.accumulate(sign * values)
    ax.step(evaluation_counts, best_values, where="post", label="best so far", zorder=3)
    sample = slice(None, None, 1 + len(values) // MAX_SCATTER_POINTS)
    ax.scatter(evaluation_counts[sample], values[sample], s=6, color="grey", alpha=0.4, lw=0, label="evaluation")
    ax.set(xlabel="evaluations", ylabel="value")
    ax.legend(fontsize="small", loc="lower right" if sign > 0 else "upper right")
    return ax


def plot_dependencies(model: Any, names: Sequence[Hashable], ax: Axes | None) -> Axes:
    """Plot the graph of a Markov network or a fitted estimator over variable indices, labelled with `names`."""
    if isinstance(model, gm.MarkovNetwork):
        return plot_edges(_compute_interaction_strengths(model), names, "interaction", ax=ax)
    if not hasattr(model, "dependencies"):
        raise ValueError("the algorithm of this run has learnt no graph")
    edges = model.dependencies().itertuples(index=False)
    strengths = {(first, second): mutual_information for first, second, mutual_information in edges}
    return plot_edges(strengths, names, "mutual information", ax=ax)


def _compute_interaction_strengths(network: gm.MarkovNetwork) -> dict[tuple[int, int], float]:
    """Return, for each pair of variables, the root mean square of the log factors' part that depends on both."""
    mean_squares: defaultdict[tuple[int, int], float] = defaultdict(float)
    for scope, table in network.to_factors().list_log_tables():
        for first_axis, second_axis in combinations(range(len(scope)), 2):
            first, second = sorted((scope[first_axis], scope[second_axis]))
            centered_table = table - table.mean(axis=first_axis, keepdims=True)
            mean_squares[first, second] += centered_table.var(axis=second_axis).mean()
    return {pair: mean_square**0.5 for pair, mean_square in mean_squares.items()}
