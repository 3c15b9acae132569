"""One run, driven by solution IDs: it connects an algorithm to the run state."""

import copy
import math
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from graphmodels.utils.checks import check_choice, check_flag, create_generator
from optimize.algorithms.lookup import select_algorithm
from optimize.core.archive import EVALUATED, NEW, PENDING
from optimize.core.arrays import Codes
from optimize.core.constraints import Constraints
from optimize.core.problem import Problem
from optimize.core.run_state import RunState
from optimize.core.space import Space
from optimize.core.stopping import StoppingCriteria
from optimize.core.values import SIGNS, check_values
from optimize.optimizer.noise import Reevaluator, compute_reserve
from optimize.optimizer.result import Result, RunData
from optimize.optimizer.settings import RunSettings


class Run:
    """Issues solutions and receives their values, both by solution ID.

    `Optimizer` wraps it for the user's own loop, and `Driver` for `maximize` and `minimize`.

    Parameters
    ----------
    domain : Space or Problem
        The search space, or a problem that has one.
    settings : RunSettings
        The algorithm, limits, initial solutions and constraints.
    may_lose_results : bool
        Whether the caller may never report some of the issued solutions.

    Attributes
    ----------
    state : RunState
        For reading. All changes go through the methods of this class.
    settings : RunSettings
        With copies of the random generator and the initial solutions, so that they start an identical run.
    """

    def __init__(self, domain: Space | Problem, settings: RunSettings, *, may_lose_results: bool) -> None:
        sign = SIGNS[check_choice("direction", settings.direction, SIGNS)]
        rng = create_generator("seed", settings.seed)
        noisy = check_flag("noisy", settings.noisy)
        if settings.callback is not None and not callable(settings.callback):
            raise TypeError(f"callback must be a function of the result, not {settings.callback!r}")
        problem = domain if isinstance(domain, Problem) else None
        space = domain.space if isinstance(domain, Problem) else domain
        self.domain = domain
        self.settings = replace(settings, seed=copy.deepcopy(rng))
        self._is_deterministic = problem is not None and not noisy  # any other function may have undeclared noise
        # This may import modules, so it precedes the start of the stopwatch.
        algorithm = select_algorithm(settings.algorithm, None if settings.has_constraints or noisy else problem)
        stopping = StoppingCriteria(
            sign, settings.target, settings.max_evaluations, settings.max_generations, settings.time_limit
        )
        constraints = None
        if settings.has_constraints:
            constraints = Constraints(space, settings.feasible, settings.repair, settings.ones, rng)
        has_reserve = noisy and settings.max_evaluations
        self.state = RunState(
            space,
            rng,
            problem,
            constraints,
            stopping,
            noisy=noisy,
            may_lose_results=may_lose_results,
            reserved_evaluations=compute_reserve(stopping.evaluation_budget) if has_reserve else 0,
            on_generation_end=self._handle_generation_end,
        )
        self.source = algorithm.create_source(self.state)
        self._reevaluator = Reevaluator(self.state, self.source) if noisy else None
        self._initial_ids: list[int] = []  # of `x0` without values, the next one last
        if settings.x0 is not None:
            self._add_initial_solutions(settings.x0, settings.y0)
        elif settings.y0 is not None:
            raise ValueError("y0 gives the values of x0, but there is no x0")

    def _add_initial_solutions(self, x0: Any, y0: Any) -> None:
        state = self.state
        rows = state.space.encode_input(x0, "x0")
        values = None if y0 is None else check_values([y0] if np.isscalar(y0) else y0, len(rows), "y0")
        self.settings = replace(self.settings, x0=state.space.decode_rows(rows), y0=values)
        if state.constraints and state.constraints.has_repair_function and values is None and len(rows):
            rows = np.array([state.constraints.repair_row(row) for row in rows])
        self.check_feasibility(rows, "x0")
        solution_ids = state.archive.add_rows(rows)
        if values is None:
            self._initial_ids = solution_ids[state.archive.find_first_occurrences(solution_ids, NEW)[::-1]].tolist()
        else:
            self._add_prior_values(solution_ids.tolist(), values)
        if state.constraints:
            state.constraints.add_references(rows)

    def _add_prior_values(self, solution_ids: list[int], values: list[float]) -> None:
        self.state.add_prior_values(solution_ids, values)
        self.source.receive_evaluations(solution_ids)

    def check_feasibility(self, rows: Codes, source: str) -> None:
        """Raise a ValueError that names `source` if a row violates the constraints."""
        constraints = self.state.constraints
        if constraints is None:
            return
        for index, row in enumerate(rows):
            if not constraints.is_feasible(row):
                raise ValueError(f"{source}[{index}] is not feasible: {self.state.space.decode_row(row)!r}")

    def get_solutions(self, solution_ids: list[int]) -> Any:
        """Return the solutions in the user's form."""
        return self.state.space.decode_rows(self.state.archive.get_codes(solution_ids))

    def should_stop(self) -> bool:
        """Return whether `issue_solutions` will never return another solution."""
        state = self.state
        state.check_stopping_criteria()
        while self._initial_ids and state.archive.statuses[self._initial_ids[-1]] != NEW:
            self._initial_ids.pop()
        if state.stop_reason or not self._initial_ids:
            self.source.update_progress()
        return state.stop_reason is not None and (not self._reevaluator or self._reevaluator.is_finished)

    def issue_solutions(self, max_count: int) -> list[int]:
        """Return up to `max_count` solutions to evaluate, and mark them pending."""
        if self.should_stop():
            return []
        state = self.state
        is_searching = state.stop_reason is None
        repeated_ids = self._issue_reevaluations(max_count) if self._reevaluator else []
        new_count = min(max_count - len(repeated_ids), state.remaining_budget) if is_searching else 0
        if not new_count:
            return repeated_ids
        new_ids = self._pop_initial_ids(new_count) if self._initial_ids else None
        new_ids = new_ids or self.source.issue_solutions(new_count)
        state.mark_pending(new_ids)
        if self._reevaluator and state.stop_reason and not (repeated_ids or new_ids):  # the search has just ended
            return self._issue_reevaluations(max_count)
        return repeated_ids + new_ids

    def _issue_reevaluations(self, max_count: int) -> list[int]:
        assert self._reevaluator is not None
        solution_ids = self._reevaluator.issue_solutions(max_count)
        self.state.mark_pending(solution_ids)
        return solution_ids

    def _pop_initial_ids(self, max_count: int) -> list[int]:
        solution_ids = [self._initial_ids.pop() for _ in range(min(max_count, len(self._initial_ids)))]
        return [solution_id for solution_id in solution_ids if self.state.archive.statuses[solution_id] == NEW]

    def report_values(self, solution_ids: list[int], values: list[float]) -> None:
        """Record evaluations, and pass the first value of each solution to the algorithm."""
        state = self.state
        first_time_ids = solution_ids
        if self._reevaluator:
            statuses = state.archive.statuses
            first_time_ids = [id_ for id_ in dict.fromkeys(solution_ids) if statuses[id_] != EVALUATED]
            self._reevaluator.receive_evaluations(solution_ids, values)
        state.add_evaluations(solution_ids, values)
        state.check_stopping_criteria()
        self.source.receive_evaluations(first_time_ids)

    def report_final_values(self, solution_ids: list[int], values: list[float]) -> None:
        """Record the last evaluations of a run that an exception ends. The algorithm does not receive them."""
        self.state.add_evaluations(solution_ids, values)

    def cancel_solutions(self, count: int) -> None:
        """Record that `count` issued solutions will not be evaluated, because the run has reached a limit."""
        self.state.cancel_pending(count)

    def count_replayed_values(self, count: int) -> None:
        """Record that a checkpoint supplied values. The time limit starts after the last of those."""
        self.state.count_reused_values(count)
        self.state.stopping.stopwatch.restart()

    def select_new_evaluations(self, rows: Codes) -> tuple[list[int], list[int]]:
        """Return the indices and IDs of the rows to record: all under noise, and otherwise each new solution once."""
        archive = self.state.archive
        solution_ids = archive.add_rows(rows)
        indices = np.arange(len(rows)) if self.state.noisy else archive.find_first_occurrences(solution_ids, PENDING)
        return indices.tolist(), solution_ids[indices].tolist()

    def load_evaluations(self, rows: Codes, values: list[float]) -> None:
        """Start from the evaluations of a checkpoint. They count against the budget, and any beyond it are free."""
        state = self.state
        indices, solution_ids = self.select_new_evaluations(rows)
        if state.constraints:
            is_feasible = [state.constraints.is_feasible(rows[index]) for index in indices]
            indices = list(compress(indices, is_feasible))
            solution_ids = list(compress(solution_ids, is_feasible))
        values = [values[index] for index in indices]
        state.count_reused_values(len(values))
        budget = state.stopping.evaluation_budget
        if len(values) > budget:
            self._add_prior_values(solution_ids[budget:], values[budget:])
        if values:
            self.report_values(solution_ids[:budget], values[:budget])

    def _get_fitness_bound(self) -> float:
        if self._is_deterministic and self.state.is_exhausted:
            return self.state.incumbent_fitness
        return self.source.get_fitness_bound()

    def _get_status(self) -> str:
        bound = self._get_fitness_bound()
        if self.state.incumbent_fitness == -math.inf:
            return "infeasible" if bound == -math.inf else "unknown"
        return "optimal" if self.state.incumbent_fitness >= bound else "feasible"

    def _handle_generation_end(self, stop_reason: str | None) -> None:
        state = self.state
        if self._get_status() in ("optimal", "infeasible"):
            state.request_stop("proven")
        if len(state.history) >= (state.stopping.max_generations or math.inf):
            state.request_stop("max_generations")
        if stop_reason:
            state.request_stop(stop_reason)
        if self.settings.callback is not None and self.settings.callback(self.get_result()):
            state.request_stop("callback")

    def get_result(self) -> Result:
        """Return a snapshot of the run."""
        state = self.state
        estimate = self._reevaluator.get_estimate() if self._reevaluator else None
        single_value_stderr = 0.0 if self._is_deterministic else math.nan
        best_id, value, stderr = estimate or (state.incumbent_id, state.incumbent_value, single_value_stderr)
        return Result(
            x=None if best_id is None else self.get_solutions([best_id])[0],
            fun=value,
            fun_stderr=stderr,
            nfev=state.evaluation_count,
            nproposed=state.evaluation_count + state.repeat_count,
            nfailed=state.failure_count,
            nreused=state.reused_count,
            nit=len(state.history),
            seconds=state.stopping.stopwatch.elapsed_seconds,
            stop_reason=state.stop_reason,
            status=self._get_status(),
            bound=float(state.stopping.sign * self._get_fitness_bound()),
            _data=RunData(state.space, state.archive, state.history, state.stopping.sign, self.source.get_model()),
        )
