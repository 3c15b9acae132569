"""The engines for a cost that consists only of clauses: two local searches, and clause learning."""

import math
from functools import cached_property
from typing import ClassVar

import numpy as np

from cython_ext.solvers.clause_learning import CdclSolver
from cython_ext.solvers.clause_walk import ClauseWalk, ProbSatWalk
from cython_ext.solvers.clause_weighting import WeightingWalk
from graphmodels.utils.checks import draw_seed
from optimize.algorithms.greybox.engine import Engine, Proof, SliceResult, SolutionPool
from optimize.core.arrays import Codes

# A walk restarts after this much work without improvement. The limit then grows, so that any length is reached.
INITIAL_STALL_WORK = 2e6
INITIAL_STALL_WORK_PER_OCCURRENCE = 1000.0
STALL_LIMIT_GROWTH = 1.2
# No one setting of clause weighting suits every formula, so each restart draws its own from these ranges.
LOG10_DECAY_STEPS_PER_VARIABLE = (0, 2)
LOG10_MULTIPLIER_INCREMENT = (-1.3, 0.7)
# Restarts of clause weighting are divided evenly between intensification and diversification.
INCUMBENT_RESTART_PROBABILITY = 0.5
# Random initial activities make each thread branch differently. They are small enough that conflicts override them.
MAX_INITIAL_ACTIVITY = 1e-3


class _WalkEngine(Engine):
    """A local search that flips variables of unsatisfied clauses, with restarts."""

    kernel_class: ClassVar[type[ClauseWalk]]

    def __init__(self, pool: SolutionPool, rng: np.random.Generator) -> None:
        super().__init__(pool, rng)
        cost = self.cost
        self._stall_limit = INITIAL_STALL_WORK + INITIAL_STALL_WORK_PER_OCCURRENCE * cost.size * cost.cache_slowdown
        self._stalled_work = math.inf  # the first slice restarts

    @cached_property
    def _kernel(self) -> ClauseWalk:
        cost = self.cost
        return self.kernel_class(cost.clauses, cost.hard_clause_count, cost.integer_weights, draw_seed(self.rng))

    def _restart_walk(self) -> None:
        self._kernel.reset_state(self.pool.draw_initial_rows(1, self.rng)[0])

    def run_slice(self, work: float, remaining_seconds: float) -> SliceResult:
        if self._stalled_work >= self._stall_limit:
            self._restart_walk()
            self._stall_limit *= STALL_LIMIT_GROWTH
        row = self._kernel.find_solution(work / self.cost.cache_slowdown)
        if row is None:
            self._stalled_work += work
            return SliceResult((), work)
        self._stalled_work = 0
        return SliceResult([row], work)


class ClauseWeightingEngine(_WalkEngine):
    """A walk that raises the weights of the clauses that stay unsatisfied."""

    kernel_class = WeightingWalk
    weight = 1.0

    def _restart_walk(self) -> None:
        kernel = self._kernel
        assert isinstance(kernel, WeightingWalk)
        kernel.weight_decay_steps = self.cost.variable_count * 10 ** self.rng.uniform(*LOG10_DECAY_STEPS_PER_VARIABLE)
        kernel.multiplier_increment = 10 ** self.rng.uniform(*LOG10_MULTIPLIER_INCREMENT)
        if self.pool.is_feasible and self.rng.random() < INCUMBENT_RESTART_PROBABILITY:
            kernel.reset_state(self.pool.best_row)
        else:
            super()._restart_walk()


class ProbSatEngine(_WalkEngine):
    """The probSAT walk, for a formula without hard clauses."""

    kernel_class = ProbSatWalk
    weight = 0.5
    startup_work = 1e5
    startup_work_per_occurrence = 20.0


class ClauseLearningEngine(Engine):
    """Conflict-driven clause learning, with branch and bound on the cost.

    If no clause is hard, it first treats all as hard, to decide whether the formula is satisfiable.
    """

    weight = 0.5
    startup_work = 2e5
    startup_work_per_occurrence = 100.0

    def __init__(self, pool: SolutionPool, rng: np.random.Generator) -> None:
        super().__init__(pool, rng)
        self._hard_clause_count = self.cost.hard_clause_count or len(self.cost.clauses)

    @cached_property
    def _kernel(self) -> CdclSolver:
        weights = self.cost.integer_weights.copy()
        weights[: self._hard_clause_count] = 0
        activities = MAX_INITIAL_ACTIVITY * self.rng.random(self.cost.variable_count)
        return CdclSolver(self.cost.clauses, self._hard_clause_count, weights, activities)

    def run_slice(self, work: float, remaining_seconds: float) -> SliceResult:
        is_deciding_satisfiability = self._hard_clause_count != self.cost.hard_clause_count
        if self.pool.is_feasible and not is_deciding_satisfiability:
            self._kernel.set_cost_bound(self.cost.compute_integer_cost(self.pool.best_row), self.pool.best_row)
        row = self._kernel.find_solution(work / self.cost.cache_slowdown)
        rows: list[Codes] = [] if row is None else [row]
        if not self._kernel.is_exhausted:
            return SliceResult(rows, work)
        if rows or not is_deciding_satisfiability:
            return SliceResult(rows, work, Proof.OPTIMAL)
        self._hard_clause_count = self.cost.hard_clause_count
        del self._kernel  # the next slice builds one that minimises the cost
        return SliceResult((), work, Proof.UNSATISFIABLE)
