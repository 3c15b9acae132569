"""The objective's Möbius expansion about a base solution: its Markov network, learnt a term at a time.

A literal states that a variable has a certain value other than the base's. A solution is then the set of its true
literals, and f(literals) = f(base) + Σ coefficient(term) over the terms that are subsets of `literals`. A sum of small
tables has few terms.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

import graphmodels as gm
from cython_ext.search.polynomial import SparsePolynomial
from optimize.algorithms.adaptive.local_search import MAX_ENUMERATED_VALUES
from optimize.algorithms.adaptive.tolerance import Tolerance
from optimize.core.arrays import Codes, Values
from optimize.core.candidate_source import LazyModel
from optimize.problems.terms import TermSum

type LiteralSet = frozenset[int]

# A term whose table would have more cells is not learnt.
MAX_TABLE_SIZE = 2**12
# A change of fitness above either bound is a penalty, and counts as a failure: it would round the other terms away.
MAX_FITNESS_CHANGE = 1e30
MAX_RELATIVE_FITNESS_CHANGE = 1e11
# Terms of this order and above are counted together.
MAX_COUNTED_ORDER = 6
# A coefficient within this many tolerances of zero is not a term.
ZERO_COEFFICIENT_TOLERANCES = 8


class Polynomial:
    """A sparse polynomial in literals. A variable of over `MAX_ENUMERATED_VALUES` values keeps its base value.

    Parameters
    ----------
    cards, base, base_fitness
        The cardinalities, and the solution about which the objective is expanded.
    transform : callable
        Maps a fitness to the scale on which the objective is a sum.
    strict : bool
        As in `Tolerance`.

    Attributes
    ----------
    literal_variables : list of int
        The variable of each literal.
    variable_literals : list of range
        The literals of each variable, the first of which is in `first_literals`.
    terms : dict
        The index of each term.
    neighbors : list of set
        The interaction graph, whose degrees add up to `degree_sum`.
    extensions : dict
        For a set of literals, each literal that makes it a term.
    term_counts : list of int
        The number of non-zero terms of each order.
    version : int
        Increases whenever an interaction changes.
    """

    def __init__(
        self, cards: Codes, base: Codes, base_fitness: float, transform: Callable[[float], float], strict: bool
    ) -> None:
        self.cards = cards
        self.base = base
        self.transform = transform
        self.constant = transform(base_fitness)
        literal_counts = np.where(cards <= MAX_ENUMERATED_VALUES, cards - 1, 0)
        self.first_literals = np.cumsum(literal_counts) - literal_counts
        self.variable_literals = list(
            map(range, self.first_literals.tolist(), (self.first_literals + literal_counts).tolist(), strict=True)
        )
        self._variables = np.repeat(np.arange(len(cards), dtype=np.int32), literal_counts)
        self.literal_variables: list[int] = self._variables.tolist()
        # A literal's code is its offset from the code of the base, modulo the cardinality.
        self._offsets = (np.arange(len(self._variables)) - self.first_literals[self._variables] + 1).astype(np.int32)
        self._codes = ((base[self._variables] + self._offsets) % cards[self._variables]).astype(base.dtype)
        self._code_bytes = self._codes.tobytes()
        self._base_bytes = base.tobytes()
        self._monomials = SparsePolynomial(cards, self._variables, self._offsets)
        self.terms: dict[LiteralSet, int] = {}
        self.neighbors: list[set[int]] = [set() for _ in cards]
        self.degree_sum = 0
        self.extensions: defaultdict[LiteralSet, set[int]] = defaultdict(set)
        self.term_counts = [0] * (MAX_COUNTED_ORDER + 1)
        self.version = 0
        self.tolerance = Tolerance(self.constant, strict)
        self.max_change = MAX_FITNESS_CHANGE

    @property
    def min_coefficient(self) -> float:
        return ZERO_COEFFICIENT_TOLERANCES * self.tolerance.error

    def calibrate_scales(self, main_effects: list[float]) -> None:
        """Set the tolerance, and the size of a change that counts as a penalty."""
        sizes = np.abs([effect for effect in main_effects if 0 < abs(effect) < MAX_FITNESS_CHANGE] or [0.0])
        relative_limit = MAX_RELATIVE_FITNESS_CHANGE * float(np.quantile(sizes, 0.25))
        self.max_change = min(MAX_FITNESS_CHANGE, relative_limit) or MAX_FITNESS_CHANGE
        self.tolerance.calibrate(sizes[sizes < self.max_change])

    def to_row(self, literals: LiteralSet) -> Codes:
        return np.frombuffer(
            self._monomials.assign_literals(literals, self._code_bytes, self._base_bytes), self.base.dtype
        )

    def to_literals(self, row: Codes) -> LiteralSet:
        return frozenset(np.flatnonzero(row[self._variables] == self._codes).tolist())

    def compute_residual(self, literals: LiteralSet, fitness: float) -> tuple[float, int]:
        """Return the error of the prediction for a solution, and the number of values that were added up for it."""
        total, term_count = self._monomials.evaluate_literals(literals)
        return self.transform(fitness) - self.constant - total, term_count + 2

    def filter_residual(self, residual: float, term_count: int) -> float:
        """Return the residual, or 0 if it is rounding error, or NaN if the evaluation counts as a failure."""
        if not abs(residual) < self.max_change:
            return math.nan
        return 0.0 if self.tolerance.is_rounding_error(abs(residual), term_count) else residual

    def can_hold(self, term: LiteralSet) -> bool:
        """Return whether the table of the term's variables is small enough."""
        return math.prod(len(self.variable_literals[self.literal_variables[i]]) + 1 for i in term) <= MAX_TABLE_SIZE

    def add_coefficient(self, term: LiteralSet, amount: float) -> None:
        """Add `amount` to the coefficient of the term, which is created if it is new."""
        if term not in self.terms:
            self._create_term(term)
        coefficient = self._monomials.increase_coefficient(self.terms[term], amount)
        is_nonzero = abs(coefficient) > self.min_coefficient
        was_nonzero = abs(coefficient - amount) > self.min_coefficient
        self.term_counts[min(len(term), MAX_COUNTED_ORDER)] += is_nonzero - was_nonzero
        if len(term) > 1:
            self.version += 1

    def _create_term(self, term: LiteralSet) -> None:
        self.terms[term] = self._monomials.add_term(term)
        scope = [self.literal_variables[literal] for literal in term]
        for literal, variable in zip(term, scope, strict=True):
            self.extensions[term - {literal}].add(literal)
            neighbors = self.neighbors[variable]
            self.degree_sum -= len(neighbors)
            neighbors.update(scope)
            neighbors.discard(variable)
            self.degree_sum += len(neighbors)

    def to_term_sum(self) -> TermSum:
        """Return the polynomial without its constant, as tables over the variables' codes."""
        return TermSum(self.cards, self._monomials.to_tables(self.min_coefficient, self.base))

    def take_snapshot(self) -> LazyModel:
        """Return the current Markov network, whose log product is the transformed fitness."""
        literals = self.cards, self._variables, self._offsets
        coefficients = np.array(self._monomials.coefficients)
        return LazyModel(
            _build_network, literals, self.base, self.constant, tuple(self.terms), coefficients, self.min_coefficient
        )


def _build_network(
    literals: tuple[Any, ...],
    base: Codes,
    constant: float,
    terms: tuple[LiteralSet, ...],
    coefficients: Values,
    min_coefficient: float,
) -> gm.MarkovNetwork:
    monomials = SparsePolynomial(*literals)
    for term, coefficient in zip(terms, coefficients, strict=False):
        monomials.increase_coefficient(monomials.add_term(term), coefficient)
    tables = gm.Factors(*monomials.to_tables(min_coefficient, base)).list_log_tables()
    states = {variable: range(cardinality) for variable, cardinality in enumerate(literals[0].tolist())}
    return gm.MarkovNetwork([*tables, ((), constant)], states, log=True)
