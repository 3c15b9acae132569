"""Run state: pending and completed evaluations, the incumbent, the history and the stop reason."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cython_ext.search import solution_status
from optimize.core.archive import EVALUATED, INFEASIBLE, Archive
from optimize.core.arrays import Indices, Values
from optimize.core.constraints import Constraints
from optimize.core.problem import Problem
from optimize.core.space import Space
from optimize.core.stopping import StoppingCriteria

# The fraction of `time_limit` for the search of a noisy run. The remainder is for re-evaluating its result.
NOISY_SEARCH_TIME_FRACTION = 0.9


class GenerationRecord(NamedTuple):
    """A row of the history. `best` and `mean` are over the generation's rows, and `fun` over the whole run."""

    nit: int
    nfev: int
    nproposed: int
    population_size: int
    fun: float
    best: float
    mean: float
    seconds: float


class Progress(NamedTuple):
    """The picklable part of a `RunState`."""

    archive: Archive
    stopping: StoppingCriteria
    history: list[GenerationRecord]
    stop_reason: str | None


class RunState:
    """The only owner of a run's mutable state. Algorithms see it through the `SearchContext` protocol.

    Parameters
    ----------
    space, rng, problem, constraints, stopping, noisy, may_lose_results
        As in `SearchContext`.
    on_generation_end : callable
        Called by `end_generation` with the algorithm's stop reason, once the history has its new row.

    Attributes
    ----------
    reserved_evaluations : int
        The part of the budget that the search must leave for re-evaluating a noisy result.
    reused_count : int
        The number of values that came from a checkpoint.
    """

    def __init__(
        self,
        space: Space,
        rng: np.random.Generator,
        problem: Problem | None,
        constraints: Constraints | None,
        stopping: StoppingCriteria,
        *,
        noisy: bool,
        may_lose_results: bool,
        reserved_evaluations: int,
        on_generation_end: Callable[[str | None], None],
    ) -> None:
        self.space = space
        self.rng = rng
        self.problem = problem
        self.constraints = constraints
        self.stopping = stopping
        self.noisy = noisy
        self.may_lose_results = may_lose_results
        self.reserved_evaluations = reserved_evaluations
        self.archive = Archive(space)
        self.history: list[GenerationRecord] = []
        self.stop_reason: str | None = None
        self.incumbent_id: int | None = None
        self.incumbent_fitness = -math.inf  # an int where a float would round it
        self.last_improvement = 0
        self.evaluation_count = 0
        self.pending_count = 0
        self.known_count = 0
        self.failure_count = 0
        self.repeat_count = 0
        self.infeasible_count = 0
        self.reused_count = 0
        self._on_generation_end = on_generation_end
        self._sign = stopping.sign
        self._terms = problem.known_terms if problem else None
        self._exact_terms = self._terms if self._terms and self._terms.exceeds_float_precision else None

    @property
    def incumbent_value(self) -> float:
        """NaN before there is an incumbent, and an int where a float would round it."""
        if self.incumbent_id is None:
            return math.nan
        value = float(self.archive.values[self.incumbent_id])
        exact_value = self._sign * self.incumbent_fitness
        return exact_value if isinstance(exact_value, int) and exact_value != value else value

    @property
    def remaining_budget(self) -> int:
        """The number of evaluations that the search may still request."""
        used_count = self.evaluation_count + self.pending_count + self.reserved_evaluations
        return max(0, self.stopping.evaluation_budget - used_count)

    @property
    def unvisited_count(self) -> int:
        return self.space.size - self.known_count - self.pending_count - self.infeasible_count

    @property
    def is_exhausted(self) -> bool:
        """Whether every feasible solution has a value."""
        return self.known_count + self.infeasible_count >= self.space.size and not self.failure_count

    @property
    def is_out_of_time(self) -> bool:
        """Whether the search must stop. The re-evaluation of a noisy result is never cut short."""
        if self.noisy:
            return not self.stop_reason and self.stopping.is_out_of_time(NOISY_SEARCH_TIME_FRACTION)
        return self.stopping.is_out_of_time()

    def mark_pending(self, solution_ids: list[int]) -> None:
        """Record that the solutions were issued for evaluation."""
        solution_status.mark_pending(self.archive.statuses, solution_ids)
        self.pending_count += len(solution_ids)

    def cancel_pending(self, count: int) -> None:
        """Record that issued solutions will not be evaluated."""
        self.pending_count -= count

    def mark_infeasible(self, solution_id: int) -> None:
        self.archive.statuses[solution_id] = INFEASIBLE
        self.infeasible_count += 1

    def count_repeats(self, count: int) -> None:
        self.repeat_count += count

    def count_reused_values(self, count: int) -> None:
        """Record that values came from a checkpoint."""
        self.reused_count += count

    def add_evaluations(self, solution_ids: list[int], values: list[float]) -> None:
        """Record evaluations, which count against the budget."""
        issued_count, failure_count = self._store_values(solution_ids, values, are_evaluations=True)
        self.archive.evaluation_ids.extend(solution_ids)
        self.archive.evaluation_values.extend(values)
        self.evaluation_count += len(solution_ids)
        self.failure_count += failure_count
        self.pending_count -= min(issued_count, self.pending_count)

    def add_prior_values(self, solution_ids: list[int], values: list[float]) -> None:
        """Record values that are not evaluations of this run, such as `y0`."""
        self._store_values(solution_ids, values, are_evaluations=False)

    def _store_values(self, solution_ids: list[int], values: list[float], *, are_evaluations: bool) -> tuple[int, int]:
        """Return how many of the solutions had been issued, and how many failed."""
        if not self._exact_terms and (type(self.incumbent_fitness) is int or int in map(type, values)):
            self._check_rounding(values)
        issued_count, failure_count, new_count, candidate_indices = solution_status.record_values(
            self.archive.statuses, self.archive.values, solution_ids, values, self._sign, self.incumbent_fitness
        )
        self.known_count += new_count
        for index in candidate_indices:
            evaluation_count = self.evaluation_count + index + 1 if are_evaluations else self.evaluation_count
            self._update_incumbent(solution_ids[index], values[index], evaluation_count)
        return issued_count, failure_count

    def _check_rounding(self, values: list[float]) -> None:
        """Reject integers that the search, which sees floats, cannot distinguish from the best value."""
        fitnesses = [self.incumbent_fitness, *(self._sign * value for value in values if not math.isnan(value))]
        best = max(fitnesses)
        for fitness in fitnesses:
            if fitness != best and float(fitness) == float(best):
                raise ValueError(
                    f"the objective's values {int(self._sign * fitness)} and {int(self._sign * best)} round to the "
                    "same 64-bit float, so they cannot be ranked. Subtract a constant to bring the values below 2**53."
                )

    def _update_incumbent(self, solution_id: int, value: float, evaluation_count: int) -> None:
        if self._exact_terms and math.isfinite(value):
            value = self._exact_terms.compute_exact_value(self.archive.get_codes([solution_id])[0])
        if self.incumbent_id is None or self._sign * value > self.incumbent_fitness:
            self.incumbent_id = solution_id
            self.incumbent_fitness = self._sign * value
            self.last_improvement = evaluation_count

    def get_fitnesses(self, solution_ids: Indices) -> Values:
        fitnesses = self._sign * self.archive.values[solution_ids]
        has_no_value = np.isnan(fitnesses) | (self.archive.statuses[solution_ids] != EVALUATED)
        fitnesses = np.where(has_no_value, -np.inf, fitnesses)
        if self._terms and self._terms.has_constraints and np.isinf(fitnesses).any():
            return self._terms.compute_penalized_fitness(self.archive.get_codes(solution_ids), self._sign)
        return fitnesses

    def get_fitness(self, solution_id: int) -> float:
        fitness = self._sign * self.archive.values.item(solution_id)
        if math.isfinite(fitness) and self.archive.statuses.item(solution_id) == EVALUATED:
            return fitness
        return float(self.get_fitnesses(np.array([solution_id]))[0])

    def request_stop(self, reason: str) -> None:
        self.stop_reason = self.stop_reason or reason

    def check_stopping_criteria(self) -> None:
        if self.stop_reason is not None:
            return
        stopping = self.stopping
        if stopping.target is not None and not self.noisy and stopping.reaches_target(self.incumbent_value):
            self.stop_reason = "target"
        elif self.unvisited_count <= 0:
            self.stop_reason = "exhausted"
        elif not self.remaining_budget:
            self.stop_reason = "max_evaluations"
        elif stopping.time_limit and self.evaluation_count and self.is_out_of_time:
            self.stop_reason = "time_limit"

    def end_generation(self, values: Values, population_size: int, stop_reason: str | None = None) -> None:
        successful_values = values[~np.isnan(values)]
        if not len(successful_values):
            successful_values = np.array([math.nan])
        with np.errstate(invalid="ignore", over="ignore"):
            record = GenerationRecord(
                nit=len(self.history) + 1,
                nfev=self.evaluation_count,
                nproposed=self.evaluation_count + self.repeat_count,
                population_size=population_size,
                fun=float(self.incumbent_value),
                best=self._sign * (self._sign * successful_values).max(),
                mean=successful_values.mean(),
                seconds=self.stopping.stopwatch.elapsed_seconds,
            )
        self.history.append(record)
        self._on_generation_end(stop_reason)

    def get_progress(self) -> Progress:
        """Return what is needed to replay this run in another process."""
        return Progress(self.archive, self.stopping, self.history, self.stop_reason)

    def restore_progress(self, original: Progress) -> None:
        """Take over what a replay cannot reproduce: the elapsed time, the history and the stop reason."""
        self.stopping = original.stopping
        self.history = original.history
        self.stop_reason = original.stop_reason
