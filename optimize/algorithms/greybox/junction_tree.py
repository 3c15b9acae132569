"""The engine that solves the whole problem exactly by a junction tree, and the work model of junction trees."""

import math

import numpy as np

import graphmodels as gm
from cython_ext.containers.cost_terms import CostTerms
from cython_ext.containers.scopes import Scopes
from cython_ext.solvers.subproblems import Restriction
from optimize.algorithms.greybox.cost import MAX_TABULATED_CLAUSE_LENGTH, Cost
from optimize.algorithms.greybox.engine import WORK_PER_SECOND, Engine, Proof, SliceResult, SolutionPool
from optimize.core.arrays import Codes

# The messages of the largest tree take a gibibyte. A lower memory limit allows one cell for so many bytes.
MAX_TREEWIDTH = 28
MAX_CELLS = 2**MAX_TREEWIDTH
BYTES_PER_CELL = 16
# The first attempt allows this many cells, which take less time than finding the elimination order.
MIN_CELLS = 2**17
# The next attempt waits until the search's work is this multiple of the last limit, so failures cost a small fraction.
ATTEMPT_GROWTH = 8

# The work to scan a variable's occurrence in a term, and to compute a cell of the tree.
WORK_PER_OCCURRENCE = 50.0
WORK_PER_CELL = 4.0
# The work to find an elimination order: fixed, for each variable, and for each pair of a variable's neighbours.
ORDERING_WORK = 6e5
WORK_PER_VARIABLE = 6e3
WORK_PER_NEIGHBOR_PAIR = 15.0
# The quadratic estimate is far too high for long terms and for hubs, so lengths and degrees count only up to these.
MAX_COUNTED_ARITY = 12
MAX_COUNTED_DEGREE = 1e3
MAX_COUNTED_MEAN_DEGREE = 100
# The first attempt comes when the other engines have done these fractions of the two terms of that work.
STARTUP_VARIABLE_FRACTION = 0.4
STARTUP_PAIR_FRACTION = 0.5


def estimate_ordering_work(scopes: Scopes) -> float:
    """Return the work of finding an elimination order for the interaction graph of these scopes."""
    neighbor_counts = np.repeat(np.minimum(scopes.lengths, MAX_COUNTED_ARITY) - 1, scopes.lengths)
    degrees = np.bincount(scopes.variables, neighbor_counts, scopes.variable_count)
    pair_work = WORK_PER_NEIGHBOR_PAIR * np.minimum(degrees, MAX_COUNTED_DEGREE) @ degrees
    return float(ORDERING_WORK + WORK_PER_VARIABLE * scopes.variable_count + pair_work)


class JunctionTreeEngine(Engine):
    """Tries to prove the optimum, with a limit on the tree's cells that grows with the work of the search."""

    weight = 0.3
    is_parallel = False
    startup_work = 2e5

    def __init__(self, pool: SolutionPool, rng: np.random.Generator) -> None:
        super().__init__(pool, rng)
        self._max_cells = min(MAX_CELLS, int(gm.get_config()["memory_limit"]) / BYTES_PER_CELL)
        self._attempted_cells = 0.0  # infinite once another attempt is pointless

    @classmethod
    def estimate_startup_work(cls, cost: Cost) -> float:
        lengths = cost.clauses.lengths
        auxiliary_count = int(lengths[lengths > MAX_TABULATED_CLAUSE_LENGTH].sum())
        mean_degree = min(cost.size / cost.variable_count, MAX_COUNTED_MEAN_DEGREE)
        variable_work = STARTUP_VARIABLE_FRACTION * WORK_PER_VARIABLE * (cost.variable_count + auxiliary_count)
        pair_work = STARTUP_PAIR_FRACTION * WORK_PER_NEIGHBOR_PAIR * cost.size * mean_degree
        return cls.startup_work + variable_work + pair_work

    @property
    def has_attempts_left(self) -> bool:
        return self._attempted_cells < self._max_cells

    def prepare_slice(self) -> bool:
        return self.has_attempts_left and self.pool.elapsed_work >= ATTEMPT_GROWTH * self._attempted_cells

    def run_slice(self, work: float, remaining_seconds: float) -> SliceResult:
        return self._attempt_solution(max(MIN_CELLS, self.pool.elapsed_work), remaining_seconds)

    def run_final_attempt(self) -> SliceResult:
        """Try the largest tree that is allowed, without a time limit."""
        return self._attempt_solution(self._max_cells, math.inf)

    def _attempt_solution(self, cell_limit: float, remaining_seconds: float) -> SliceResult:
        cost = self.cost
        self._attempted_cells = cell_limit
        ordering_work = estimate_ordering_work(cost.scopes)
        cells_within_time = (WORK_PER_SECOND * remaining_seconds - ordering_work) / WORK_PER_CELL
        cell_limit = min(cell_limit, self._max_cells, cells_within_time)
        terms = cost.split_long_clauses() if cell_limit > 2 * cost.variable_count else None
        if terms is None:
            return SliceResult((), WORK_PER_OCCURRENCE * cost.size)
        try:
            row = self._find_optimum(terms, cell_limit)
        except gm.ZeroProbabilityError:
            return SliceResult((), ordering_work, Proof.INFEASIBLE)
        except MemoryError:
            self._attempted_cells = math.inf
            row = None
        if row is None:
            return SliceResult((), ordering_work)
        self._attempted_cells = math.inf
        proof = None if cost.has_rounded_weights else Proof.OPTIMAL
        return SliceResult([row[: cost.variable_count]], ordering_work, proof)

    def _find_optimum(self, terms: CostTerms, cell_limit: float) -> Codes | None:
        """Return the best row, or None if the tree would have more than `cell_limit` cells."""
        # With each variable as its own block, a restriction only merges the terms into one table for each scope.
        zeros = np.zeros(terms.variable_count, np.int32)
        blocks = np.arange(terms.variable_count, dtype=np.int32)
        restriction = Restriction(terms, zeros, blocks, zeros + 1, terms.tables.cards, MAX_TABULATED_CLAUSE_LENGTH, 0)
        layout, costs = restriction.build_tables(math.inf)
        # A graph of treewidth w on n variables has fewer than w n edges.
        if self.cost.max_arity <= 2 and len(layout) > MAX_TREEWIDTH * self.cost.variable_count:
            self._attempted_cells = math.inf
            return None
        return gm.exact_mode(gm.Factors(layout, -costs), cell_limit)
