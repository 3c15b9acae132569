"""Selects the result of a noisy run by re-evaluation, and estimates its value without bias."""

import math
from collections import defaultdict
from itertools import chain, takewhile
from statistics import median

import numpy as np

from optimize.core.archive import EVALUATED
from optimize.core.candidate_source import CandidateSource
from optimize.core.generations import rank_by_fitness
from optimize.core.run_state import RunState

# A tenth of the evaluations is reserved. Four give a standard error, and 400 cut the noise to a twentieth.
RESERVE_DIVISOR = 10
MIN_RESERVE = 4
MAX_RESERVE = 400
# In an exhausted space there is nothing else to spend on. These many per solution are used, with and without a budget.
EXHAUSTED_REPEATS_WITH_BUDGET = 100
EXHAUSTED_REPEATS_WITHOUT_BUDGET = 20
# The fraction of the reserve for the race. The remainder measures the winner.
RACE_FRACTION = 0.7
# With a smaller reserve a race is less reliable than the recommendation of the algorithm's model.
MIN_RACE_EVALUATIONS = 40
# Standard errors by which a candidate must beat the recommended solution, whose estimate draws on the whole run.
RECOMMENDATION_MARGIN = 3
# The target is reached if the mean of this many new values, less their standard error, reaches it.
TARGET_SAMPLE_SIZE = 8
# Values above the threshold are divided by the scale, an exact power of two, so that their squares do not overflow.
OVERFLOW_THRESHOLD = 1e150
OVERFLOW_SCALE = 2.0**600


def compute_reserve(evaluation_count: int) -> int:
    """Return how many of a run's evaluations to reserve for the race and the final measurement."""
    reserve = max(MIN_RESERVE, min(MAX_RESERVE, evaluation_count // RESERVE_DIVISOR))
    return min(reserve, evaluation_count - 1)


def compute_mean_and_stderr(values: list[float]) -> tuple[float, float]:
    """Return the mean of the values that are not NaN and its standard error, each NaN if there are too few."""
    sample = np.sort([float(value) for value in values if not math.isnan(value)])
    if not len(sample):
        return math.nan, math.nan
    scale = OVERFLOW_SCALE if abs(sample).max() > OVERFLOW_THRESHOLD else 1.0
    with np.errstate(invalid="ignore"):
        mean = (sample / scale).mean()
        stderr = (sample / scale).std(ddof=1) / math.sqrt(len(sample)) if len(sample) > 1 else math.nan
    return scale * float(mean), scale * float(stderr)


class Reevaluator:
    """Issues the repeated evaluations of a noisy run.

    During the search, a solution whose value reaches the target is re-evaluated until the target is confirmed or
    refuted. After the search, the top candidates race by successive halving (Karnin, Koren and Somekh 2013). The
    winner's values in the race are biased by selection, so it is then measured with new ones.
    """

    def __init__(self, state: RunState, source: CandidateSource) -> None:
        self._state = state
        self._source = source
        self._queue: list[int] = []
        self._pending_count = 0
        self._has_returned_nothing = False
        self._samples: defaultdict[int, list[float]] = defaultdict(list)
        self._target_candidate: int | None = None
        self._candidates: list[int] | None = None  # None before the race
        self._recommended_id: int | None = None
        self._remaining_budget = 0
        self._round_budget = 0
        self._final_values: list[float] | None = None  # None before the final measurement

    @property
    def is_finished(self) -> bool:
        return self._final_values is not None and not self._queue

    def get_estimate(self) -> tuple[int, float, float] | None:
        """Return the winner's solution ID, mean and standard error, or None before it has a final value."""
        if not self._candidates or all(map(math.isnan, self._final_values or ())):
            return None
        return self._candidates[0], *compute_mean_and_stderr(self._final_values or [])

    def issue_solutions(self, max_count: int) -> list[int]:
        """Return up to `max_count` solutions to evaluate again. A solution may be listed several times."""
        state = self._state
        if self._candidates is None and (state.stop_reason or not state.remaining_budget):
            self._queue = []  # checking the target must not use the reserve
        if state.stop_reason and not self._queue and self._final_values is None:
            is_waiting = state.pending_count if self._candidates is None else self._pending_count
            if is_waiting and not (self._has_returned_nothing and state.may_lose_results):
                self._has_returned_nothing = True
                return []
            self._has_returned_nothing = False
            self._pending_count = 0
            self._begin_round()
        issued_ids = self._queue[:max_count]
        del self._queue[:max_count]
        self._pending_count += len(issued_ids)
        return issued_ids

    def receive_evaluations(self, solution_ids: list[int], values: list[float]) -> None:
        """Take the values of repeated evaluations, and watch the others for the target."""
        state = self._state
        for solution_id, value in zip(solution_ids, values, strict=True):
            is_repeat = solution_id in self._candidates if self._candidates else solution_id == self._target_candidate
            if is_repeat:
                self._pending_count = max(0, self._pending_count - 1)
                sample = self._samples[solution_id] if self._final_values is None else self._final_values
                sample.append(value)
                if self._candidates is None:
                    self._test_target(solution_id)
            elif self._target_candidate is None and not state.stop_reason and state.stopping.reaches_target(value):
                self._target_candidate = solution_id
                self._queue = [solution_id]

    def _test_target(self, solution_id: int) -> None:
        stopping = self._state.stopping
        mean, stderr = compute_mean_and_stderr(self._samples[solution_id])
        is_sample_complete = len(self._samples[solution_id]) >= TARGET_SAMPLE_SIZE
        if not stopping.reaches_target(mean - stopping.sign * stderr if is_sample_complete else mean):
            self._target_candidate = None
        elif is_sample_complete:
            self._state.request_stop("target")
        elif not self._state.stop_reason:
            self._queue = [solution_id]

    def _begin_round(self) -> None:
        if self._candidates is not None:
            ranking = sorted(self._candidates, key=self._score_candidate, reverse=True)
            self._candidates = ranking[: (len(ranking) + 1) // 2]
        elif self._state.evaluation_count >= self._state.stopping.evaluation_budget:
            self._reuse_final_values()
            return
        else:
            self._candidates = self._select_candidates()
        if len(self._candidates) > 1:
            self._queue = self._candidates * (self._round_budget // len(self._candidates))
        else:
            self._queue = self._candidates * self._remaining_budget
            self._final_values = []
        self._remaining_budget -= len(self._queue)

    def _reuse_final_values(self) -> None:
        """Use the last evaluations of a budget that was told in full: a checkpoint ends with its final measurement."""
        archive = self._state.archive
        last_id = archive.evaluation_ids[-1]
        repeat_count = len(list(takewhile(last_id.__eq__, reversed(archive.evaluation_ids))))
        self._candidates = [last_id]
        self._final_values = list(archive.evaluation_values[-repeat_count:]) if repeat_count > 1 else []

    def _compute_budget(self, solution_count: int) -> int:
        state = self._state
        stopping = state.stopping
        budget = state.reserved_evaluations or compute_reserve(max(state.evaluation_count, 1 + MIN_RESERVE))
        if state.stop_reason == "exhausted" and not stopping.time_limit:
            repeats = EXHAUSTED_REPEATS_WITH_BUDGET if stopping.max_evaluations else EXHAUSTED_REPEATS_WITHOUT_BUDGET
            budget = max(budget, repeats * solution_count)
        elif state.stop_reason != "max_evaluations":
            budget = min(budget, max(MIN_RESERVE, state.evaluation_count // RESERVE_DIVISOR))
        return min(budget, max(0, stopping.evaluation_budget - state.evaluation_count - state.pending_count))

    def _select_candidates(self) -> list[int]:
        """Set the budgets, and return recommended solutions alternating with those of the best single values."""
        state = self._state
        evaluated_ids = np.flatnonzero(state.archive.statuses == EVALUATED)
        evaluated_ids = evaluated_ids[~np.isnan(state.archive.values[evaluated_ids])]
        if not len(evaluated_ids):
            return []
        self._remaining_budget = self._compute_budget(len(evaluated_ids))
        if state.stop_reason == "target" and self._target_candidate is not None:
            return [self._target_candidate]
        recommended_ids = self._source.recommend_solutions()
        self._recommended_id = recommended_ids[0] if recommended_ids else None
        race_budget = RACE_FRACTION * self._remaining_budget
        skips_race = recommended_ids and self._remaining_budget < MIN_RACE_EVALUATIONS
        round_count = 0 if skips_race else int(math.log2(len(evaluated_ids)) + 0.99)
        while round_count * 2**round_count > race_budget:
            round_count -= 1
        self._round_budget = int(race_budget) // max(1, round_count)
        candidate_count = 2**round_count
        best_ids = evaluated_ids[rank_by_fitness(state.get_fitnesses(evaluated_ids))[:candidate_count]].tolist()
        return list(dict.fromkeys(chain(*zip(recommended_ids, best_ids, strict=False), best_ids)))[:candidate_count]

    def _score_candidate(self, solution_id: int) -> float:
        """Return the mean fitness in the race, with a margin for the recommended solution."""
        sign = self._state.stopping.sign
        fitnesses = [sign * value for value in self._samples[solution_id] if not math.isnan(value)]
        if not fitnesses or -math.inf in fitnesses:
            return -math.inf
        mean = compute_mean_and_stderr(fitnesses)[0]
        if solution_id != self._recommended_id:
            return mean
        stderrs = [compute_mean_and_stderr(self._samples[candidate])[1] for candidate in self._candidates or ()]
        return mean + RECOMMENDATION_MARGIN * median(
            [error for error in stderrs if not math.isnan(error)] or [math.inf]
        )
