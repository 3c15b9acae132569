"""The data of an additive objective: tables and weighted clauses, in the form that the kernels take."""

import math
import operator
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from cython_ext.containers.scopes import Layout, Scopes
from cython_ext.vector.packed_rows import PackedRows
from cython_ext.vector.scoring import sum_tables
from graphmodels.utils.checks import check_integer
from optimize.core.arrays import Codes, Values
from optimize.problems.clauses import Clauses, sum_unsatisfied_weights

# The scopes of the tables, and all their cells in one array.
type Tables = tuple[Layout, Values]

# Leaves room below the largest float for the penalties of infeasible solutions.
MAX_VALUE_RANGE = 1e300


def build_tables(cards: Codes, terms: Iterable[tuple[Sequence[int], ArrayLike]]) -> Tables:
    """Validate pairs of a scope and a table, and concatenate them."""
    scopes = []
    tables = []
    for scope, table in terms:
        scopes.append(list(map(operator.index, scope)))
        tables.append(np.asarray(table, float))
    if variables := list(chain.from_iterable(scopes)):
        for variable in (min(variables), max(variables)):
            check_integer("a term's variable", variable, 0, len(cards) - 1)
    layout = Layout.from_scopes(Scopes.from_lists(cards, scopes))
    cardinalities = cards.tolist() if scopes else []
    for scope, table in zip(scopes, tables, strict=True):
        shape = tuple(cardinalities[variable] for variable in scope)
        has_permuted_axes = table.shape != shape and table.squeeze().ndim == len(shape) > 1
        if table.size != math.prod(shape) or has_permuted_axes:
            raise ValueError(f"a term on {scope} needs {math.prod(shape)} values, in shape {shape}, not {table.shape}")
    return layout, np.concatenate([np.empty(0), *(table.ravel() for table in tables)])


class TermSum:
    """The function (Σ table cells + Σ weights of false clauses + constant) / scale. It implements `KnownTerms`.

    Attributes
    ----------
    layout, cells
        The tables, with 0 in place of an infinite cell.
    is_forbidden : ndarray of bool
        Which cells were infinite.
    value_range : float
        An upper bound on the difference between any two values, before scaling.
    """

    def __init__(
        self,
        cards: Codes,
        tables: Tables | None = None,
        clauses: Clauses | None = None,
        constant: float = 0,
        scale: float = 1,
    ) -> None:
        self.layout, cells = tables or build_tables(cards, ())
        self.clauses = clauses or Clauses.from_lists(cards, [], [])
        self.constant = constant
        self.scale = scale
        self.is_forbidden = np.isinf(cells)
        self.cells = np.where(self.is_forbidden, 0.0, cells)
        self.has_constraints = bool(self.is_forbidden.any() or self.clauses.is_hard.any())
        with np.errstate(over="ignore"):
            self.value_range = float(2 * (abs(self.cells).sum() + abs(self.clauses.weights).sum() + abs(constant)))
        if math.isnan(self.value_range):
            raise ValueError("a term is NaN")
        if self.value_range >= MAX_VALUE_RANGE:
            raise ValueError("the terms are too large to be added up")

    @property
    def exceeds_float_precision(self) -> bool:
        """Whether the sum has only integer clause weights, whose total a float may round."""
        has_only_clauses = not len(self.layout) and not self.constant and self.scale == 1
        return has_only_clauses and self.clauses.exceeds_float_precision

    def compute_exact_value(self, row: Codes) -> int:
        """Return the value of a feasible row, if `exceeds_float_precision`."""
        assert self.clauses.integer_weights is not None
        return sum_unsatisfied_weights(self.clauses.formula.clauses, self.clauses.integer_weights, row)

    def _sum_terms(self, rows: PackedRows, cells: Values, weights: Values) -> Values:
        totals = sum_tables(self.layout, cells, rows) if len(cells) else np.zeros(rows.row_count)
        return totals + self.clauses.formula.sum_unsatisfied_weights(rows, weights) if len(weights) else totals

    def compute_values_and_violations(self, codes: Codes) -> tuple[Values, Values]:
        """Return each row's value without the forbidding terms, and the number of those that it violates."""
        rows = PackedRows.from_codes(codes, self.layout.cards)
        if self.exceeds_float_precision:
            values = np.array([float(self.compute_exact_value(row)) for row in codes])
        else:
            values = (self._sum_terms(rows, self.cells, self.clauses.weights) + self.constant) / self.scale
        if not self.has_constraints:
            return values, np.zeros(len(codes))
        return values, self._sum_terms(rows, self.is_forbidden.astype(float), self.clauses.is_hard.astype(float))

    def compute_penalized_fitness(self, codes: Codes, sign: int) -> Values:
        """Return `sign` times each value, less a penalty for each violation that exceeds any difference of values."""
        values, violation_counts = self.compute_values_and_violations(codes)
        return sign * values - violation_counts * (1 + 2 * self.value_range / self.scale)

    def is_feasible_fitness(self, penalized_fitness: float) -> bool:
        """Return whether a value of `compute_penalized_fitness` is that of a feasible solution."""
        return penalized_fitness >= -self.value_range / self.scale
