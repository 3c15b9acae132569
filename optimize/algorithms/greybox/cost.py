"""Converts an additive objective to a normalised cost function, in the form that the solver's kernels take.

A literal is stored as the code 2 × variable + is_negated.
"""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Indices, Integers, Words
from cython_ext.containers.cost_terms import CostTerms
from cython_ext.containers.scopes import Layout, Scopes
from optimize.core.arrays import Codes, Values
from optimize.problems.clauses import sum_unsatisfied_weights
from optimize.problems.terms import TermSum

# A junction tree takes a clause of up to this length as one table. A longer one is split into clauses of three.
MAX_TABULATED_CLAUSE_LENGTH = 10
SPLIT_CLAUSE_LENGTH = 3
# Random access slows down as a problem outgrows the caches: by 1 for each so many occurrences, up to the maximum.
OCCURRENCES_PER_SLOWDOWN = 400_000
MAX_CACHE_SLOWDOWN = 8.0
MEDIAN_SAMPLE_SIZE = 1000  # enough for a value that only sets a scale
# Real weights are scaled to integers whose total has this many bits, which leaves room for rounding up.
INTEGER_WEIGHT_BITS = 62


class Cost:
    """A function to minimise, on those variables of a `TermSum` that occur in a term.

    The minimum of each table is 0, and a forbidden cell is infinite. Hard clauses come first, with infinite weight. No
    clause is empty, tautological or of weight 0, and none repeats a literal.

    Attributes
    ----------
    active_variables : ndarray of int
        The index in the problem of each variable of the cost.
    fitness_bound : float
        No solution has a higher fitness. It is -inf if none is feasible.
    size : int
        The number of variables plus the number of their occurrences in terms.
    cache_slowdown : float
        How much slower random access is than on a small problem.
    max_cost, median_cost, total_cost : float
        Of the magnitudes of the finite cells and weights. Each is positive.
    is_quadratic : bool
        Whether all terms are finite and on at most two bits.
    is_formula : bool
        Whether all terms are clauses of positive weight.
    has_rounded_weights : bool
        Whether `weights` may rank solutions differently from the exact integers.
    """

    def __init__(self, terms: TermSum, sign: int) -> None:
        source_clauses = terms.clauses
        literal_codes = source_clauses.formula.clauses
        self.cells, table_minima = _normalize_tables(terms, sign)

        all_weights = np.where(source_clauses.is_hard, np.inf, -sign * source_clauses.weights)
        is_empty = literal_codes.lengths == 0
        is_relevant = ~is_empty & (all_weights != 0)
        clause_indices, starts, literals = _normalize_clauses(literal_codes, is_relevant, source_clauses.is_hard)
        self.weights = all_weights[clause_indices]
        self.hard_clause_count = int(source_clauses.is_hard[clause_indices].sum())
        self.has_rounded_weights = source_clauses.exceeds_float_precision
        exact_weights = source_clauses.integer_weights
        self._exact_weights = None if exact_weights is None else exact_weights[clause_indices]

        min_cost = table_minima.sum() + all_weights[is_empty].sum() + np.minimum(self.weights, 0).sum()
        self.fitness_bound: float = float((sign * terms.constant - min_cost) / terms.scale)
        if terms.exceeds_float_precision and self.fitness_bound > -math.inf:
            assert exact_weights is not None
            self.fitness_bound = -sum(exact_weights[is_empty].tolist()) if sign < 0 else math.inf

        self._restrict_to_active_variables(terms.layout, starts, literals)
        self.terms = CostTerms(self.tables, self.cells, self.clauses, self.weights)
        self.size = len(self.tables.variables) + len(literals) + self.variable_count
        self.cache_slowdown = min(MAX_CACHE_SLOWDOWN, 1 + self.size / OCCURRENCES_PER_SLOWDOWN)
        self._compute_statistics()

    def _restrict_to_active_variables(self, layout: Layout, clause_starts: Integers, literals: Indices) -> None:
        is_active = np.zeros(len(layout.cards), bool)
        is_active[0] = True  # the kernels need at least one variable
        is_active[layout.variables] = True
        is_active[literals >> 1] = True
        new_indices = np.cumsum(is_active) - 1
        self.active_variables = np.flatnonzero(is_active)
        self.variable_count = len(self.active_variables)
        self.cards = layout.cards[self.active_variables]
        self.tables = layout if is_active.all() else Layout(self.cards, layout.starts, new_indices[layout.variables])
        new_literals = 2 * new_indices[literals >> 1] + (literals & 1)
        self.clauses = Scopes(np.ones(2 * self.variable_count, np.int32), clause_starts, new_literals)

    def _compute_statistics(self) -> None:
        costs = abs(np.append(self.cells, self.weights))
        finite_costs = costs[costs < np.inf]
        self.max_cost = float(finite_costs.max(initial=0)) or 1.0
        self.total_cost = float(finite_costs.sum()) or 1.0
        sample = np.sort(finite_costs[finite_costs > 0][:: 1 + len(finite_costs) // MEDIAN_SAMPLE_SIZE])
        self.median_cost = float(sample[len(sample) // 2]) if len(sample) else 1.0
        self.has_constraints = len(finite_costs) < len(costs)
        self.max_arity = int(max(self.tables.lengths.max(initial=0), self.clauses.lengths.max(initial=0)))
        self.is_quadratic = self.max_arity <= 2 and not self.has_constraints and bool((self.cards == 2).all())
        self.is_formula = not len(self.tables) and len(self.weights) > 0 and bool((self.weights > 0).all())

    @cached_property
    def spin_form(self) -> tuple[Values, Scopes, Values]:
        """A quadratic cost as the arguments of `SpinAnnealer`."""
        return self.terms.to_spin_form()

    @cached_property
    def integer_weights(self) -> Words:
        """A formula's soft weights as integers. Real weights are scaled up and rounded."""
        if self._exact_weights is not None:
            return self._exact_weights
        soft_weights = np.where(self.weights < np.inf, self.weights, 0)
        exponent = INTEGER_WEIGHT_BITS - math.frexp(self.total_cost)[1]
        return np.ceil(np.ldexp(soft_weights, exponent)).astype(np.uint64)

    @cached_property
    def scopes(self) -> Scopes:
        """The variables of each table, and then of each clause."""
        return Scopes.concatenate([self.tables, Scopes(self.cards, self.clauses.starts, self.clauses.variables >> 1)])

    @cached_property
    def terms_by_variable(self) -> Scopes:
        """For each variable, the indices in `scopes` of the terms that it occurs in."""
        return self.scopes.build_incidence()

    def compute_integer_cost(self, row: Codes) -> int:
        """Return the sum of `integer_weights` over the clauses that the row does not satisfy."""
        return sum_unsatisfied_weights(self.clauses, self.integer_weights, row)

    def draw_random_rows(self, row_count: int, rng: np.random.Generator) -> Codes:
        upper_bound = 2 if self.is_quadratic else self.cards  # a scalar bound is faster
        return rng.integers(upper_bound, size=(row_count, self.variable_count), dtype=np.uint16)

    def split_long_clauses(self) -> CostTerms | None:
        """Return terms with the same minimum and only short clauses, or None if a long clause has a negative weight.

        (a ∨ b ∨ c ∨ d) becomes the hard clause (a ∨ b ∨ ¬t) and the clause (t ∨ c ∨ d), which keeps the weight. The
        auxiliary bits t follow the cost's variables.
        """
        is_long = self.clauses.lengths > MAX_TABULATED_CLAUSE_LENGTH
        if not is_long.any():
            return self.terms
        if (self.weights[is_long] < 0).any():
            return None
        clauses = self.clauses.to_lists()
        weights = self.weights.tolist()
        variable_count = self.variable_count
        for index in np.flatnonzero(is_long).tolist():
            clause = clauses[index]
            while len(clause) > SPLIT_CLAUSE_LENGTH:
                auxiliary_literal = 2 * variable_count
                variable_count += 1
                clauses.append([clause.pop(), clause.pop(), auxiliary_literal + 1])
                weights.append(math.inf)
                clause.append(auxiliary_literal)
        cards = np.append(self.cards, np.full(variable_count - self.variable_count, 2))
        tables = Layout(cards, self.tables.starts, self.tables.variables)
        return CostTerms(tables, self.cells, Scopes.from_lists(np.ones(2 * variable_count), clauses), np.array(weights))


def _normalize_tables(terms: TermSum, sign: int) -> tuple[Values, Values]:
    """Return the cells as costs, less the minimum of their table, and those minima."""
    layout = terms.layout
    cells = np.where(terms.is_forbidden, np.inf, -sign * terms.cells)
    minima = np.minimum.reduceat(cells, layout.offsets[:-1]) if len(layout) else np.zeros(0)
    finite_minima = np.where(minima < np.inf, minima, 0)
    return cells - np.repeat(finite_minima, np.diff(layout.offsets)), minima


def _normalize_clauses(
    clauses: Scopes, is_relevant: NDArray[np.bool_], is_hard: NDArray[np.bool_]
) -> tuple[Integers, Integers, Indices]:
    """Return the indices, starts and distinct literals of the relevant clauses but tautologies, hard ones first."""
    clause_count = len(clauses)
    # A key has the clause's rank in its upper 32 bits and a literal in the lower, so one sort orders both.
    ranks = np.repeat(np.arange(clause_count) + clause_count * ~is_hard, clauses.lengths)
    keys = np.sort(ranks << 32 | clauses.variables)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    clause_indices = (keys >> 32) % max(1, clause_count)
    negates_previous_literal = keys[1:] ^ keys[:-1] == 1
    is_retained = is_relevant.copy()
    is_retained[clause_indices[1:][negates_previous_literal]] = False
    is_key_retained = is_retained[clause_indices]
    keys = keys[is_key_retained]
    clause_indices = clause_indices[is_key_retained]
    starts = np.flatnonzero(np.diff(clause_indices, prepend=-1))
    return clause_indices[starts], np.append(starts, len(keys)), (keys & 0xFFFFFFFF).astype(np.int32)
