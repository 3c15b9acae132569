"""Runs tasks against the archive: a known row is answered at once, and a new one waits in a queue to be issued."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from optimize.algorithms.adaptive.tasks import SearchTask
from optimize.core.archive import NEW, PENDING
from optimize.core.arrays import Codes
from optimize.core.search_context import SearchContext

# A task that proposes nothing new is charged this many evaluations, so that a component cannot loop without cost.
EMPTY_TASK_COST = 30
# A result is considered lost once this many later batches have been reported.
LOST_AFTER_BATCHES = 8
# One new solution cancels this many repeated ones in `Dispatcher.repeat_score`.
REPEATS_PER_NEW_SOLUTION = 10


@dataclass
class TaskQueue:
    """The running tasks of one component of the search, and the unissued solutions that they wait for.

    Attributes
    ----------
    budget : float
        The number of evaluations that the component may request.
    repairs_rows : bool
        Whether an infeasible row is repaired. Otherwise it is answered as a failure.
    """

    budget: float = 0
    repairs_rows: bool = True
    unissued_ids: deque[int] = field(default_factory=deque)
    task_count: int = 0


@dataclass(slots=True)
class _RunningTask:
    task: SearchTask[None]
    queue: TaskQueue
    fitnesses: list[float] | None = None
    missing_count: int = 0


class Dispatcher:
    """Advances tasks as their evaluations arrive, in any order.

    Attributes
    ----------
    repeat_score : int
        Rises with each proposed row that is already known or pending, and falls with each new one.
    """

    def __init__(self, context: SearchContext) -> None:
        self.repeat_score = 0
        self._context = context
        self._archive = context.archive
        self._waiting_tasks: dict[int, list[tuple[_RunningTask, int]]] = {}  # with the index of the row in the task
        self._issue_times: dict[int, int] = {}  # of pending solutions, as a count of issued ones
        self._lost_ids: set[int] = set()
        self._issued_count = 0
        self._latest_reported_time = 0
        self._parallelism = 1

    def start_task(self, task: SearchTask[None], queue: TaskQueue) -> None:
        """Run the task until it waits for an evaluation."""
        queue.task_count += 1
        self._resume_task(_RunningTask(task, queue))

    def _resume_task(self, running: _RunningTask) -> None:
        constraints = self._context.constraints
        queue = running.queue
        while not running.missing_count:
            try:
                rows = running.task.send(running.fitnesses)  # type: ignore[arg-type]
            except StopIteration:
                queue.task_count -= 1
                return
            running.fitnesses = [math.nan] * len(rows)
            for index, row in enumerate(rows):
                if constraints and queue.repairs_rows:
                    row[:] = constraints.repair_row(row, getattr(rows, "parent", None))
                solution_id = self._archive.add_row(row) if queue.repairs_rows else self._add_unrepaired_row(row)
                status = self._archive.statuses.item(solution_id)
                if status > PENDING:
                    running.fitnesses[index] = self._context.get_fitness(solution_id)
                    self.repeat_score += 1
                    self._context.count_repeats(1)
                    continue
                if status == PENDING or solution_id in self._issue_times or solution_id in self._lost_ids:
                    self.repeat_score += 1
                else:
                    queue.unissued_ids.append(solution_id)
                if solution_id not in self._lost_ids:
                    self._waiting_tasks.setdefault(solution_id, []).append((running, index))
                    running.missing_count += 1

    def _add_unrepaired_row(self, row: Codes) -> int:
        """Return the row's solution ID, and mark it infeasible if it violates the constraints."""
        solution_id = self._archive.add_row(row)
        constraints = self._context.constraints
        if constraints and self._archive.statuses.item(solution_id) == NEW:
            is_untested = solution_id not in self._waiting_tasks
            if is_untested and constraints.needs_repair(row):
                self._context.mark_infeasible(solution_id)
        return solution_id

    def _try_issue(self, solution_id: int) -> int | None:
        if self._archive.statuses.item(solution_id) != NEW or solution_id in self._issue_times:
            return None
        self._issued_count += 1
        self._issue_times[solution_id] = self._issued_count
        self.repeat_score = max(0, self.repeat_score - REPEATS_PER_NEW_SOLUTION)
        return solution_id

    def issue_from_queue(self, queue: TaskQueue) -> int | None:
        """Return the next new solution that a task of the queue waits for, or None."""
        while queue.unissued_ids:
            if (solution_id := self._try_issue(queue.unissued_ids.popleft())) is not None:
                return solution_id
        return None

    def issue_within_budget(self, queue: TaskQueue, create_task: Callable[[], SearchTask[None] | None]) -> int | None:
        """Like `issue_from_queue`, but charge the queue's budget and start new tasks as needed."""
        while queue.budget > 0:
            if (solution_id := self.issue_from_queue(queue)) is not None:
                queue.budget -= 1
                return solution_id
            if (task := create_task()) is None:
                break
            self.start_task(task, queue)
            if not queue.unissued_ids:
                queue.budget -= EMPTY_TASK_COST
                self.repeat_score += EMPTY_TASK_COST
        return None

    def issue_row(self, row: Codes) -> int | None:
        """Return the solution ID of a row that belongs to no task, or None unless it is new and feasible."""
        return self._try_issue(self._add_unrepaired_row(row))

    def begin_batch(self, batch_size: int) -> int:
        """Give up on results that are long overdue. Return the most evaluations that have run at once."""
        if not self._issue_times and batch_size <= self._parallelism:
            return self._parallelism
        running_count = len(self._issue_times)
        if self._context.may_lose_results:
            running_count = min(running_count, self._issued_count - self._latest_reported_time)
        self._parallelism = max(self._parallelism, batch_size + running_count)
        if self._context.may_lose_results:
            self._abandon_results(self._latest_reported_time - LOST_AFTER_BATCHES * (self._parallelism + 1))
        return self._parallelism

    def _abandon_results(self, max_issue_time: int) -> None:
        while self._issue_times:
            solution_id = next(iter(self._issue_times))
            if self._issue_times[solution_id] > max_issue_time:
                return
            del self._issue_times[solution_id]
            self._lost_ids.add(solution_id)
            self._send_fitness(solution_id, math.nan)

    def _send_fitness(self, solution_id: int, fitness: float) -> None:
        for running, index in self._waiting_tasks.pop(solution_id, ()):
            running.fitnesses[index] = fitness  # type: ignore[index]
            running.missing_count -= 1
            self._resume_task(running)

    def find_queue(self, solution_id: int) -> TaskQueue | None:
        """Return the queue of the first task that waits for the solution."""
        waiting = self._waiting_tasks.get(solution_id)
        return waiting[0][0].queue if waiting else None

    def deliver_evaluations(self, solution_ids: list[int]) -> None:
        """Resume the tasks that waited for these solutions."""
        for solution_id in solution_ids:
            self._latest_reported_time = max(self._latest_reported_time, self._issue_times.pop(solution_id, 0))
            self._send_fitness(solution_id, self._context.get_fitness(solution_id))
