"""The loop of `maximize` and `minimize`: request solutions, have them evaluated, and report the values."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from optimize.core.space import NamedSpace
from optimize.evaluation.objective import Objective
from optimize.evaluation.pools import WorkerPool, iterate_completed
from optimize.evaluation.process_pool import EvaluationTimeoutError, ProcessPool, WorkerSetupError
from optimize.evaluation.progress_bar import ProgressBar
from optimize.optimizer.run import Run
from optimize.storage.checkpoint import Checkpoint

# Solutions times variables in one batch, which bounds the memory of the decoded solutions to 64 MiB.
MAX_BATCH_CELLS = 2**23

# The values that a batch has so far, by the solution's index in the batch.
type BatchValues = dict[int, float]


class Job(NamedTuple):
    """The solutions of one call of the objective, by their IDs and by their indices in the batch."""

    solution_ids: list[int]
    indices: Sequence[int]


@dataclass
class Driver:
    """Evaluates the solutions of a run until it stops.

    Attributes
    ----------
    pool : WorkerPool or None
        None evaluates in this process.
    batch_size : int or None
        None is the algorithm's default, or the size of the pool if that is larger.
    ignores_errors : bool
        Whether an exception of the objective is a failed evaluation, and does not end the run.
    first_error : Exception or None
        The first exception that counted as a failure.
    """

    run: Run
    objective: Objective
    pool: WorkerPool | None
    checkpoint: Checkpoint | None
    batch_size: int | None
    ignores_errors: bool
    first_error: Exception | None = None

    def __post_init__(self) -> None:
        self._state = self.run.state
        self._progress_bar: ProgressBar | None = None
        # With workers or a batch size every batch is completed, so that the result does not depend on the workers.
        completes_batches = self.pool or self.batch_size or self._state.noisy
        self._stops_at_target = self._state.stopping.target is not None and not completes_batches

    def run_to_completion(self, *, asynchronous: bool, shows_progress: bool) -> None:
        """Evaluate until the run stops. After an exception, the run has every value that was computed."""
        self._progress_bar = ProgressBar(self._state.stopping.max_evaluations) if shows_progress else None
        try:
            if asynchronous and self.pool:
                self._run_asynchronously(self.pool)
            else:
                self._run_in_batches()
        finally:
            if self._progress_bar:
                self._progress_bar.close()

    def _choose_batch_size(self) -> int:
        size = self.batch_size or max(self.run.source.default_batch_size, self.pool.size if self.pool else 1)
        return min(size, max(1, MAX_BATCH_CELLS // len(self._state.space.cards)))

    def _run_in_batches(self) -> None:
        size = self._choose_batch_size()
        needs_batch_handling = self.pool or self.checkpoint or self.objective.vectorized
        is_single = size == 1 and not needs_batch_handling and not isinstance(self._state.space, NamedSpace)
        evaluate = self._evaluate_single if is_single else self._evaluate_batch
        while solution_ids := self.run.issue_solutions(size):
            evaluate(solution_ids)
            if self.pool:  # workers may have joined or left
                size = self._choose_batch_size()

    def _evaluate_single(self, solution_ids: list[int]) -> None:
        """`_evaluate_batch` for the most common case, where its overhead would equal the cost of the search."""
        values: BatchValues = {}
        row = self._state.archive.get_int64_row(solution_ids[0])
        try:
            self._complete_job(Job(solution_ids, (0,)), values, self.objective.function, row)
        except BaseException:
            self.run.report_final_values(*_list_evaluations(solution_ids, values))
            raise
        self.run.report_values(solution_ids, [values[0]])

    def _evaluate_batch(self, solution_ids: list[int]) -> None:
        values = self.checkpoint.replay_values(self._state.archive.get_codes(solution_ids)) if self.checkpoint else {}
        if values:
            self.run.count_replayed_values(len(values))
        job = Job(solution_ids, range(len(solution_ids)))
        if values:
            indices = [index for index in job.indices if index not in values]
            job = Job([solution_ids[index] for index in indices], indices)
        try:
            if self.pool:
                self._evaluate_in_pool(self.pool, job, values)
            elif job.solution_ids:
                self._evaluate_in_process(job, values)
        except BaseException:
            self.run.report_final_values(*_list_evaluations(solution_ids, values))
            raise
        self.run.cancel_solutions(len(solution_ids) - len(values))
        self.run.report_values(*_list_evaluations(solution_ids, values))

    def _evaluate_in_process(self, job: Job, values: BatchValues) -> None:
        stopping = self._state.stopping
        if self._stops_at_target and any(map(stopping.reaches_target, values.values())):
            return
        function = self.objective.function
        solutions = self.objective.decode_arguments(self._state.archive.get_codes(job.solution_ids))
        if self.objective.vectorized:
            self._complete_job(job, values, function, solutions)
            return
        for solution_id, index, solution in zip(job.solution_ids, job.indices, solutions, strict=True):
            self._complete_job(Job([solution_id], (index,)), values, function, solution)
            if self._stops_at_target and stopping.reaches_target(values[index]):
                return
            if stopping.time_limit is not None and self._state.is_out_of_time:
                return

    def _split_job(self, job: Job, part_count: int) -> Iterator[tuple[Job, Any]]:
        """Yield smaller jobs with their arguments: `part_count` if the objective is vectorised, else one a solution."""
        size = max(1, math.ceil(len(job.indices) / part_count)) if self.objective.vectorized else 1
        for start in range(0, len(job.indices), size):
            part = Job(job.solution_ids[start : start + size], job.indices[start : start + size])
            yield part, self.objective.get_worker_argument(self._state.archive.get_codes(part.solution_ids))

    def _evaluate_in_pool(self, pool: WorkerPool, job: Job, values: BatchValues) -> None:
        parts = self._split_job(job, pool.size)

        def take_jobs(max_count: int) -> Iterator[tuple[Job, Any]]:
            # Once the batch has a value, no evaluation starts after the time limit.
            return islice(parts, 0 if values and self._state.is_out_of_time else max_count)

        with closing(iterate_completed(pool, take_jobs)) as completed:
            for part, future in completed:
                self._complete_job(part, values, _get_future_result, future)

    def _run_asynchronously(self, pool: WorkerPool) -> None:
        def take_jobs(max_count: int) -> Iterator[tuple[Job, Any]]:
            job_size = (self.batch_size or 1) if self.objective.vectorized else 1
            solution_ids = self.run.issue_solutions(max_count * job_size)
            return self._split_job(Job(solution_ids, range(len(solution_ids))), max_count)

        with closing(iterate_completed(pool, take_jobs)) as completed:
            for job, future in completed:
                values: BatchValues = {}
                try:
                    self._complete_job(job, values, _get_future_result, future)
                finally:
                    self.run.report_values(job.solution_ids[: len(values)], list(values.values()))

    def _complete_job(self, job: Job, values: BatchValues, call: Callable[[Any], Any], argument: Any) -> None:
        """Add the output of `call(argument)` to `values`, and write it to the checkpoint before anything else runs."""
        try:
            output = call(argument)
        except Exception as error:
            if self._is_pool_error(error):
                raise
            job_values = [math.nan] * len(job.solution_ids)
            if not (self.ignores_errors or isinstance(error, EvaluationTimeoutError)):
                values.update(zip(job.indices, job_values, strict=True))
                self._annotate_exception(error, job.solution_ids)
                raise
            self.first_error = self.first_error or error
        else:
            job_values = self.objective.check_output(output, len(job.solution_ids))
        values.update(zip(job.indices, job_values, strict=True))
        if self.checkpoint:
            codes = self._state.archive.get_codes(job.solution_ids)
            self.checkpoint.append_evaluations(codes, job_values, self.objective.unit)
        if self._progress_bar:
            self._progress_bar.advance(len(job_values), self._state.evaluation_count, self._state.incumbent_value)

    def _is_pool_error(self, error: Exception) -> bool:
        """Return whether the exception is a fault of the pool, after which no evaluation can succeed."""
        is_users_pool = self.pool is not None and not isinstance(self.pool, ProcessPool)
        return isinstance(error, WorkerSetupError) or (
            is_users_pool and isinstance(error, BrokenExecutor | CancelledError)
        )

    def _annotate_exception(self, error: Exception, solution_ids: list[int]) -> None:
        solutions = self.run.get_solutions(solution_ids)
        solution = solutions if self.objective.vectorized else solutions[0]
        with suppress(AttributeError):  # the exception is frozen
            error.solution = solution  # type: ignore[attr-defined]
            error.add_note(f"The objective raised this for {solution!r:.1000}, which is the exception's solution.")


def _get_future_result(future: Future[Any]) -> Any:
    return future.result()


def _list_evaluations(solution_ids: list[int], values: BatchValues) -> tuple[list[int], list[float]]:
    """Return the IDs and the values of those solutions of a batch that have one, in the batch's order."""
    indices = sorted(values)
    evaluated_ids = solution_ids if len(indices) == len(solution_ids) else [solution_ids[index] for index in indices]
    return evaluated_ids, list(map(values.__getitem__, indices))
