"""Pickles a run whose algorithm is not picklable, as the calls that bring a new run to the same state."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from optimize.core.problem import Problem
from optimize.core.run_state import Progress
from optimize.core.space import Space
from optimize.optimizer.run import Run
from optimize.optimizer.settings import RunSettings

# Never reached during a replay, but the algorithm still sees that the run has a time limit.
UNREACHABLE_TIME_LIMIT = 1e300


class IssueCall(NamedTuple):
    """A call of `issue_solutions`. It has the stop reason, because a time limit or a callback cannot be replayed."""

    max_count: int
    solution_ids: list[int]
    stop_reason: str | None


class ReportCall(NamedTuple):
    """A call of `report_values`."""

    solution_ids: list[int]
    values: list[float]


class RecordedRun(Run):
    """A run that records its calls if its algorithm cannot be pickled."""

    def __init__(self, domain: Space | Problem, settings: RunSettings) -> None:
        super().__init__(domain, settings, may_lose_results=True)
        self._calls: list[IssueCall | ReportCall] = []

    def issue_solutions(self, max_count: int) -> list[int]:
        if self.source.is_picklable:
            return super().issue_solutions(max_count)
        if self.should_stop():
            return []
        stop_reason = self.state.stop_reason
        solution_ids = super().issue_solutions(max_count)
        self._calls.append(IssueCall(max_count, list(solution_ids), stop_reason))
        return solution_ids

    def report_values(self, solution_ids: list[int], values: list[float]) -> None:
        super().report_values(solution_ids, values)
        if not self.source.is_picklable:
            self._calls.append(ReportCall(list(solution_ids), list(values)))

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.source.is_picklable:
            return super().__reduce_ex__(protocol)
        return _replay_run, (self.domain, self.settings, self._calls, self.state.get_progress())

    def _repeat_call(self, call: IssueCall | ReportCall, original: Progress) -> bool:
        """Return False if this run issues other solutions than the original did."""
        archive = self.state.archive
        rows = original.archive.get_codes(call.solution_ids)
        if isinstance(call, ReportCall):
            self.report_values(archive.add_rows(rows).tolist(), call.values)
            return True
        if call.stop_reason:
            self.state.request_stop(call.stop_reason)
        return np.array_equal(archive.get_codes(self.issue_solutions(call.max_count)), rows)


def _replay_run(
    domain: Space | Problem, settings: RunSettings, calls: list[IssueCall | ReportCall], original: Progress
) -> RecordedRun:
    """Rebuild a run. If another release or processor issues other solutions, restart it from all the values."""
    replay_settings = replace(settings, callback=None, time_limit=settings.time_limit and UNREACHABLE_TIME_LIMIT)
    report_calls = [call for call in calls if isinstance(call, ReportCall)]
    for replayed_calls in (calls, report_calls):
        run = RecordedRun(domain, replace(replay_settings, seed=copy.deepcopy(settings.seed)))
        if all(run._repeat_call(call, original) for call in replayed_calls):
            break
    run.settings = settings
    run.state.restore_progress(original)
    return run
