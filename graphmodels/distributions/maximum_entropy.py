"""Contingency tables reconstructed from their pairwise margins alone (Ochoa, Höns, Soto and Mühlenbein 2003)."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from cython_ext.containers.arrays import Floats, Indices, Integers
from cython_ext.containers.scopes import Layout
from graphmodels.distributions.directed import Counts
from graphmodels.structure.entropy import MIN_DENOMINATOR

MAX_SWEEPS = 100  # convergence is slow only where the solution has zeros, which smoothing then replaces
TOLERANCE = 1e-6  # of the change in a cell, relative to the total weight: far below the sampling error


@dataclass(frozen=True)
class MaximumEntropyCounts:
    """Implements `Counts` with the tables of maximum entropy that have the pairwise margins of `counter`."""

    counter: Counts

    @property
    def total_weight(self) -> float:
        return self.counter.total_weight

    def count_tables(self, layout: Layout) -> Floats:
        scopes = layout.to_lists()
        indices_by_shape = defaultdict(list)
        for index, scope in enumerate(scopes):
            indices_by_shape[tuple(layout.cards[scope].tolist())].append(index)
        cells = np.empty(layout.cell_count)
        for indices in indices_by_shape.values():
            tables = self._fit_tables(layout.cards, np.array([scopes[index] for index in indices]))
            cells[layout.offsets[indices, None] + np.arange(tables[0].size)] = tables.reshape(len(indices), -1)
        return cells

    def _fit_tables(self, cards: Indices, scopes: Integers) -> Floats:
        """Run iterative proportional fitting on tables of one shape at once. Their first axis is that of `scopes`."""
        shape = cards[scopes[0]]
        margins_by_summed_axes = {}
        for pair in combinations(range(len(shape)), min(2, len(shape))):
            counts = self.counter.count_tables(Layout.from_rows(cards, scopes[:, pair]))
            summed_axes = tuple(1 + axis for axis in range(len(shape)) if axis not in pair)
            margins_by_summed_axes[summed_axes] = np.expand_dims(counts.reshape(-1, *shape[list(pair)]), summed_axes)
        tables = np.ones((len(scopes), *shape))
        for _ in range(MAX_SWEEPS if len(shape) > 2 else 1):
            previous_tables = tables
            for summed_axes, margin in margins_by_summed_axes.items():
                tables = tables / np.maximum(tables.sum(axis=summed_axes, keepdims=True), MIN_DENOMINATOR) * margin
            if np.abs(tables - previous_tables).max() <= TOLERANCE * self.total_weight:
                break
        return tables
