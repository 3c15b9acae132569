"""Finds the critical population size, which is the smallest at which nearly all runs succeed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import pandas as pd

from graphmodels.utils.checks import check_choice, check_integer, check_positive
from graphmodels.utils.docstrings import inherit_docstring
from optimize.algorithms.generational.base import GenerationalAlgorithm
from optimize.experiments.comparison import experiment
from optimize.experiments.runner import TrialOptions, TrialRunner, open_trial_runner
from optimize.experiments.summary import COUNT_COLUMNS, summarize
from optimize.experiments.tasks import Algorithms, Problems, Task, label_algorithms, label_problems, resolve_task_space

# A size is tested in batches of seeds, so that it can be rejected early. Smaller batches would leave workers idle.
MIN_BATCH_SIZE = 4
# Keeps a product such as 100 × 0.07 = 7.000000000000001 from being rounded up to 8.
ROUNDING_TOLERANCE = 1e-9


class _CriticalSize(NamedTuple):
    population_size: int
    runs: pd.DataFrame


@dataclass(frozen=True)
class _SizeSearch:
    """The search for one algorithm's critical size on one problem, with the settings of `critical_population`."""

    runner: TrialRunner
    run_count: int
    max_failure_count: int
    uses_bisection: bool
    step: int
    tolerance: float
    max_size: int

    def find_critical_size(
        self, algorithm_label: Any, algorithm: GenerationalAlgorithm, tasks: dict[Any, list[Task]], initial_size: int
    ) -> _CriticalSize | None:
        """Return None if `max_size` is not enough. `tasks` has one problem."""
        test_size = partial(self._test_size, algorithm_label, algorithm, tasks)
        failed_size = 1
        size = initial_size
        while (runs := test_size(size)) is None:
            if size >= self.max_size:
                return None
            failed_size = size
            size = min(self.max_size, 2 * size if self.uses_bisection else size + self.step)
        critical = _CriticalSize(size, runs)
        return self._bisect_interval(test_size, failed_size, critical) if self.uses_bisection else critical

    def _bisect_interval(
        self, test_size: Callable[[int], pd.DataFrame | None], failed_size: int, critical: _CriticalSize
    ) -> _CriticalSize:
        while critical.population_size - failed_size > max(1, self.tolerance * critical.population_size):
            size = (failed_size + critical.population_size) // 2
            if (runs := test_size(size)) is None:
                failed_size = size
            else:
                critical = _CriticalSize(size, runs)
        return critical

    def _test_size(
        self, algorithm_label: Any, algorithm: GenerationalAlgorithm, tasks: dict[Any, list[Task]], size: int
    ) -> pd.DataFrame | None:
        """Return the runs at this population size, or None as soon as too many have failed."""
        if size <= algorithm.elitism:
            return None
        algorithms = {algorithm_label: replace(algorithm, population_size=size)}
        batches = []
        completed_count = 0
        failure_count = 0
        while completed_count < self.run_count:
            failures_until_rejection = self.max_failure_count + 1 - failure_count
            batch_size = max(MIN_BATCH_SIZE, failures_until_rejection, completed_count // 2)
            seeds = range(completed_count, min(self.run_count, completed_count + batch_size))
            batch = self.runner.run_trials(algorithms, tasks, seeds)
            failure_count += int((~batch["success"]).sum())
            if failure_count > self.max_failure_count:
                return None
            batches.append(batch)
            completed_count = seeds.stop
        return pd.concat(batches)


def _label_generational_algorithms(algorithms: Algorithms) -> dict[Any, GenerationalAlgorithm]:
    labeled = {}
    for label, algorithm in label_algorithms(algorithms).items():
        if not isinstance(algorithm, GenerationalAlgorithm):
            raise TypeError(f"{label} has no population_size")
        labeled[label] = algorithm
    return labeled


@inherit_docstring(experiment)
def critical_population(
    algorithms: Algorithms,
    problems: Problems,
    runs: int = 100,
    *,
    success_rate: float = 0.9,
    method: str = "bisection",
    start: int = 50,
    step: int = 50,
    carry: int | None = None,
    tolerance: float = 0.1,
    largest: int = 100_000,
    count: str = "nfev",
    **options: Unpack[TrialOptions],
) -> pd.DataFrame:
    """Find the smallest population size at which each algorithm solves each problem reliably.

    A size is rejected as soon as too many of its runs have failed.

    Parameters
    ----------
    algorithms : str, BaseAlgorithm, list or dict
        As in `trials`, but only generational algorithms. Their `population_size` is replaced.
    runs : int
        The number of runs at each size, with seeds from 0.
    success_rate : float
        The fraction of those runs that must succeed.
    method : {"bisection", "steps"}
        "bisection" doubles the size until it succeeds, and then bisects the last interval. "steps" adds `step` until it
        succeeds, as in appendix A.4.2 of the thesis.
    start : int
        The first size to test, which is the thesis's Ipsize.
    step : int
        The increment of "steps", which is the thesis's Apsize.
    carry : int or None
        If given, the next problem starts at the last critical size plus this, which is the thesis's Upsize. An
        algorithm that fails on one problem is then not run on the later ones.
    tolerance : float
        "bisection" ends when the interval is within this fraction of its upper end.
    largest : int
        The maximum size to test.

    Returns
    -------
    pandas.DataFrame
        The columns of `summarize` at each critical size, and `population_size`, which is NaN if `largest` is not
        enough.

    Raises
    ------
    ValueError
        If a problem has neither an optimum nor a target.
    TypeError
        If an algorithm has no population.
    """
    check_integer("runs", runs, 1)
    min_success_count = math.ceil(runs * check_positive("success_rate", success_rate, 1) - ROUNDING_TOLERANCE)
    check_choice("method", method, ("bisection", "steps"))
    check_choice("count", count, COUNT_COLUMNS)
    check_integer("largest", largest, check_integer("start", start, 2))
    check_integer("step", step, 1)
    check_positive("tolerance", tolerance, 1)
    if carry is not None:
        check_integer("carry", carry, 0)
    labeled_algorithms = _label_generational_algorithms(algorithms)
    labeled_tasks = label_problems(problems)
    if any(task.target is None for instances in labeled_tasks.values() for task in instances):
        raise ValueError("a critical population needs problems with an optimum or a target")
    rows = []
    with open_trial_runner(**options) as runner:
        search = _SizeSearch(runner, runs, runs - min_success_count, method == "bisection", step, tolerance, largest)
        for label, algorithm in labeled_algorithms.items():
            initial_size: int | None = start
            for problem_label, instances in labeled_tasks.items():
                critical = None
                if initial_size is not None:
                    critical = search.find_critical_size(label, algorithm, {problem_label: instances}, initial_size)
                if carry is not None:
                    initial_size = None if critical is None else min(largest, critical.population_size + carry)
                labels = {
                    "algorithm": label,
                    "problem": problem_label,
                    "n": len(resolve_task_space(instances[0]).cards),
                }
                rows.append(labels | _summarize_critical_size(critical, count))
    return pd.DataFrame(rows)


def _summarize_critical_size(critical: _CriticalSize | None, count: str) -> dict[Any, Any]:
    if critical is None:
        return {"population_size": math.nan}
    return {"population_size": critical.population_size} | summarize(critical.runs, count).iloc[0].to_dict()
