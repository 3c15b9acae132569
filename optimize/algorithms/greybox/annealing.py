"""Simulated annealing with restarts of growing length, at temperatures that are estimated from the cost landscape."""

import math
import time
from functools import cached_property

import numpy as np

from cython_ext.solvers.annealing import Annealer
from cython_ext.vector.spin_annealing import SpinAnnealer
from graphmodels.utils.checks import draw_seed
from optimize.algorithms.greybox.cost import Cost
from optimize.algorithms.greybox.engine import FULL_TIME_SLICE_WORK, Engine, SliceResult, SolutionPool
from optimize.core.arrays import Codes, Values

# Three sweeps at temperature 0, which descend to a local minimum or very near one.
QUENCH_TEMPERATURES = np.zeros(3)
# A schedule is geometric between four temperatures, which it passes at these fractions of its sweeps. The short first
# and last segments serve terms that are much stronger or weaker than most.
SCHEDULE_KNOTS = (0, 0.04, 0.96, 1)
# A run that starts from a model's sample skips the hot half of the schedule, which would erase the sample.
WARM_START_PROGRESS = 0.5
# Spin glasses freeze between about a fifth of the mean cost of a move and a tenth of the small costs.
HOT_FRACTION = 0.22
COLD_FRACTION = 0.1
# A move that costs less than this fraction of the median term is a tie with rounding error.
TIE_TOLERANCE = 1e-6
# For their mean, move costs are clipped at this multiple of their 90th percentile, so one huge term has no effect.
OUTLIER_FACTOR = 10
MIN_TEMPERATURE = 1e-300  # has a finite logarithm

# Short runs solve easy problems at once, so lengths start small and double. Long runs are expensive, and grow slower.
INITIAL_SWEEP_COUNT = 16
MAX_DOUBLED_SWEEP_COUNT = 500
LONG_RUN_GROWTH = 1.5
# The last run within a time limit is lengthened by up to this factor, to end at this fraction of the remaining time.
LAST_RUN_GROWTH = 100
DEADLINE_FRACTION = 0.9
# The best penalty for a violated constraint differs by problem, so each run draws it: max_cost × 2 ** uniform(...).
LOG2_PENALTY_RANGE = (0.2, 3)
RESET_WORK_PER_OCCURRENCE = 5.0
MIN_SWEEP_SECONDS = 1e-9  # keeps a measured time positive
PROGRESS_TOLERANCE = 1e-12  # rounding must not leave a run just short of its end


def estimate_log_temperatures(move_costs: Values, median_cost: float) -> Values:
    """Return the log temperatures at `SCHEDULE_KNOTS`, from the costs of single moves at a local minimum."""
    costs = np.sort(move_costs[(move_costs > TIE_TOLERANCE * median_cost) & (move_costs < np.inf)])
    if not len(costs):
        costs = np.array([median_cost])
    first_decile = costs[len(costs) // 10]
    last_decile = costs[9 * len(costs) // 10]
    hot = HOT_FRACTION * np.minimum(costs, OUTLIER_FACTOR * last_decile).mean()
    cold = min(COLD_FRACTION * first_decile, hot / 2)
    initial = max(2 * hot, HOT_FRACTION * costs[-1])
    final = min(cold / 2, COLD_FRACTION * costs[0])
    log_temperatures: Values = np.log(np.maximum([initial, hot, cold, final], MIN_TEMPERATURE))
    return log_temperatures


def create_annealer(cost: Cost, rng: np.random.Generator) -> Annealer | SpinAnnealer:
    """Return the vectorised kernel for a quadratic cost, and the general one for any other."""
    seed = draw_seed(rng)
    return SpinAnnealer(*cost.spin_form, seed) if cost.is_quadratic else Annealer(cost.terms, seed)


class AnnealingEngine(Engine):
    """Runs one annealing after another. A run may span many time slices, and returns its replicas at its end."""

    weight = 1.0

    def __init__(self, pool: SolutionPool, rng: np.random.Generator) -> None:
        super().__init__(pool, rng)
        self._slowdown = math.sqrt(self.cost.cache_slowdown)  # a sweep's memory access is partly sequential
        self._log_temperatures: Values | None = None
        self._next_sweep_count = float(INITIAL_SWEEP_COUNT)
        self._work_per_sweep = 0.0
        self._seconds_per_sweep = 0.0
        # The current run.
        self._progress = 1.0  # the fraction of the schedule that is done
        self._planned_sweep_count = 0.0
        self._completed_sweep_count = 0
        self._start_time = 0.0
        self._deadline = math.inf

    @cached_property
    def _kernel(self) -> Annealer | SpinAnnealer:
        return create_annealer(self.cost, self.rng)

    def run_slice(self, work: float, remaining_seconds: float) -> SliceResult:
        spent_work = self._begin_run(remaining_seconds) if self._progress >= 1 else 0.0
        spent_work += self._run_sweeps(max(work, FULL_TIME_SLICE_WORK) / self._slowdown)
        if self._progress < 1:
            return SliceResult((), spent_work * self._slowdown)
        spent_work += len(QUENCH_TEMPERATURES) * self._work_per_sweep
        return SliceResult(self._finish_run(), spent_work * self._slowdown)

    def _begin_run(self, remaining_seconds: float) -> float:
        """Reset the replicas and plan the run. Return the work that this took."""
        self._start_time = time.monotonic()
        self._deadline = self._start_time + DEADLINE_FRACTION * remaining_seconds
        self._completed_sweep_count = 0
        self._progress = 0.0 if self.pool.model is None else WARM_START_PROGRESS
        penalty = self.cost.max_cost * 2 ** self.rng.uniform(*LOG2_PENALTY_RANGE)
        self._kernel.reset_states(self.pool.draw_initial_rows(self._kernel.replica_count, self.rng), penalty)
        work = RESET_WORK_PER_OCCURRENCE * self.cost.size
        if self._log_temperatures is None or self.cost.has_constraints:  # a new penalty changes the landscape
            quench_work = self._quench_and_calibrate()
            self._update_sweep_estimates(quench_work / len(QUENCH_TEMPERATURES), len(QUENCH_TEMPERATURES))
            work += quench_work
        self._planned_sweep_count = self._next_sweep_count
        self._next_sweep_count *= 2 if self._next_sweep_count < MAX_DOUBLED_SWEEP_COUNT else LONG_RUN_GROWTH
        seconds_for_two_runs = (self._planned_sweep_count + self._next_sweep_count) * self._seconds_per_sweep
        if seconds_for_two_runs > self._deadline - self._start_time:
            self._planned_sweep_count = LAST_RUN_GROWTH * self._next_sweep_count
        return work

    def _run_sweeps(self, max_work: float) -> float:
        """Advance through the schedule, faster than planned if the deadline requires it. Return the work."""
        assert self._log_temperatures is not None
        sweeps_before_deadline = (self._deadline - time.monotonic()) / self._seconds_per_sweep
        step = max(1 / self._planned_sweep_count, (1 - self._progress) / max(1, sweeps_before_deadline))
        sweep_count = math.ceil(min((1 - self._progress) / step, max_work / self._work_per_sweep))
        positions = self._progress + step * np.arange(sweep_count)
        work = self._kernel.run_sweeps(np.exp(np.interp(positions, SCHEDULE_KNOTS, self._log_temperatures)))
        self._progress = self._progress + step * sweep_count + PROGRESS_TOLERANCE
        self._completed_sweep_count += sweep_count
        self._update_sweep_estimates(work / sweep_count, self._completed_sweep_count)
        return work

    def _update_sweep_estimates(self, work_per_sweep: float, sweeps_since_start: int) -> None:
        self._work_per_sweep = work_per_sweep
        self._seconds_per_sweep = (time.monotonic() - self._start_time) / sweeps_since_start + MIN_SWEEP_SECONDS

    def _quench_and_calibrate(self) -> float:
        """Descend to local minima, and estimate the temperatures there. Return the work."""
        work = self._kernel.run_sweeps(QUENCH_TEMPERATURES)
        self._log_temperatures = estimate_log_temperatures(self._kernel.compute_move_costs(), self.cost.median_cost)
        return work

    def _finish_run(self) -> Codes:
        self._quench_and_calibrate()
        if self.cost.has_constraints:  # descend again with a penalty that outweighs all other terms
            self._kernel.reset_states(self._kernel.get_best_rows(), 2 * self.cost.total_cost)
            self._kernel.run_sweeps(QUENCH_TEMPERATURES)
        return self._kernel.get_best_rows()


class ClauseAnnealingEngine(AnnealingEngine):
    """Annealing on a formula, where the engines that are specialised to clauses get priority."""

    weight = 0.3
    startup_work = 3e5
    startup_work_per_occurrence = 100.0
