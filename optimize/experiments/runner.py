"""Executes the trials of an experiment in parallel, and reuses those that its checkpoint already has."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple, TypedDict

import joblib
import numpy as np
import pandas as pd
from tqdm import tqdm

from cython_ext.runtime.watchdog import start_watchdog
from graphmodels.utils.checks import check_integer
from graphmodels.utils.paths import PathLike
from optimize.core.candidate_source import BaseAlgorithm
from optimize.evaluation.execution import execute_run
from optimize.evaluation.pools import MAX_WORKERS, Workers, create_pool, map_unordered
from optimize.evaluation.settings import EvaluationSettings
from optimize.experiments.tasks import Task, resolve_task_space
from optimize.optimizer.result import Result
from optimize.optimizer.run import Run
from optimize.optimizer.settings import RunSettings
from optimize.storage.fingerprint import Fingerprinter
from optimize.storage.run_log import RunLog, open_run_log

MAX_TRIALS = 10**7  # their records are held in memory
PROGRESS_DELAY_SECONDS = 2.0  # a short experiment shows no bar


class TrialOptions(TypedDict, total=False):
    """The keyword parameters of `trials`. `checkpoint` may also be a log that the caller has opened."""

    max_evaluations: int | None
    max_generations: int | None
    time_limit: float | None
    workers: Workers
    checkpoint: PathLike | RunLog | None
    progress: bool


class Trial(NamedTuple):
    """One run. `key` identifies it in the checkpoint, and `description` in an error."""

    key: str
    description: str
    task: Task
    settings: RunSettings


def execute_trial(trial: Trial) -> tuple[str, dict[str, Any]]:
    """Return the trial's key and its record, whose fields are part of the checkpoint format."""
    task = trial.task
    evaluation = EvaluationSettings(vectorized=task.vectorized, progress=False)
    try:
        result = execute_run(task.f, task.space, trial.settings, evaluation)
    except Exception as error:
        error.add_note(f"in the run of {trial.description}")
        raise
    return trial.key, {
        "success": None if task.target is None else result.stop_reason == "target",
        "fun": result.fun,
        "generations": result.nit,
        "nfev": result.nfev,
        "nproposed": result.nproposed,
        "seconds": result.seconds,
        "stop_reason": result.stop_reason,
        "trace": _extract_trace(result),
    }


def _extract_trace(result: Result) -> list[list[float]]:
    """Return [nfev, nproposed, fun] for each generation that changed the best value."""
    records = result.generation_records
    steps = np.array([(record.nfev, record.nproposed, record.fun) for record in records]).reshape(-1, 3)
    values = steps[:, 2]
    has_changed = np.diff(values, prepend=np.nan) != 0
    return steps[has_changed & ~np.isnan(values)].tolist()  # type: ignore[no-any-return]


class TrialRunner:
    """Runs batches of trials with the same limits, workers and log. `open_trial_runner` creates one."""

    def __init__(self, run_log: RunLog, limits: RunSettings, workers: Workers, *, progress: bool) -> None:
        self._run_log = run_log
        self._limits = limits
        self._workers = workers
        self._progress = progress
        self._uses_local_processes = workers is None or isinstance(workers, Integral)
        if self._uses_local_processes and workers not in (None, -1):
            check_integer("workers", workers, 1, MAX_WORKERS)
        self._fingerprinter = Fingerprinter()
        self._fingerprints: dict[int, tuple[object, str]] = {}  # holds each object, so that its id is not reused

    def run_trials(
        self, algorithms: Mapping[Any, BaseAlgorithm], tasks: Mapping[Any, list[Task]], seeds: Sequence[int]
    ) -> pd.DataFrame:
        """Return a row for each problem, algorithm and seed. Seed s takes instance s modulo their number."""
        check_integer("the number of runs", len(algorithms) * len(tasks) * len(seeds), 1, MAX_TRIALS)
        variable_counts = {
            id(task): len(resolve_task_space(task).cards) for instances in tasks.values() for task in instances
        }
        rows = []
        new_trials = {}
        representative_trials = {}  # one for each algorithm and size
        for (problem_label, instances), (label, algorithm), seed in product(tasks.items(), algorithms.items(), seeds):
            task = instances[seed % len(instances)]
            key = self._compute_key(algorithm, task, seed)
            variable_count = variable_counts[id(task)]
            rows.append((key, {"algorithm": label, "problem": problem_label, "seed": seed, "n": variable_count}))
            if key not in self._run_log.runs:
                settings = replace(
                    self._limits, direction=task.direction, algorithm=algorithm, target=task.target, seed=seed
                )
                new_trials[key] = Trial(key, f"{label} on {problem_label} with seed {seed}", task, settings)
                representative_trials[id(algorithm), variable_count] = new_trials[key]
        for trial in representative_trials.values():  # an invalid setting raises before any trial runs
            Run(resolve_task_space(trial.task), trial.settings, may_lose_results=False)
        if new_trials:
            self._execute_and_log(list(new_trials.values()))
        return pd.DataFrame([labels | self._run_log.runs[key] for key, labels in rows])

    def _compute_key(self, algorithm: BaseAlgorithm, task: Task, seed: int) -> str:
        """Return the key of a trial, which is part of the checkpoint format."""
        limits = self._limits
        fingerprints = f"{self._get_fingerprint(algorithm)} {self._get_fingerprint(task)}"
        return f"{fingerprints} {seed} {limits.max_evaluations} {limits.max_generations} {limits.time_limit}"

    def _get_fingerprint(self, value: object) -> str:
        if id(value) not in self._fingerprints:
            # Without a file no key outlives this runner, so a unique token saves the hashing.
            is_stored = self._run_log.journal is not None
            fingerprint = self._fingerprinter.compute_fingerprint(value) if is_stored else secrets.token_hex(8)
            self._fingerprints[id(value)] = (value, fingerprint)
        return self._fingerprints[id(value)][1]

    def _execute_and_log(self, trials: list[Trial]) -> None:
        records = self._map_trials(trials)
        bar = tqdm(records, "runs", len(trials), leave=False, delay=PROGRESS_DELAY_SECONDS, disable=not self._progress)
        for key, record in bar:
            self._run_log.add_run(key, record)

    def _map_trials(self, trials: list[Trial]) -> Iterable[tuple[str, dict[str, Any]]]:
        """Yield the result of `execute_trial` for each trial, in the order of completion."""
        if not self._uses_local_processes:
            pool = create_pool(execute_trial, self._workers)
            assert pool is not None
            return map_unordered(pool, trials)
        process_count = -1 if self._workers is None else int(self._workers)
        parallel = joblib.Parallel(  # unlike `create_pool`, it reuses its processes in later calls
            1 if len(trials) == 1 else process_count,
            return_as="generator_unordered",
            initializer=start_watchdog,
            initargs=(os.getpid(),),
        )
        return parallel(map(joblib.delayed(execute_trial), trials))  # type: ignore[no-any-return]


@contextmanager
def open_trial_runner(
    *,
    max_evaluations: int | None = None,
    max_generations: int | None = None,
    time_limit: float | None = None,
    workers: Workers = None,
    checkpoint: PathLike | RunLog | None = None,
    progress: bool = True,
) -> Iterator[TrialRunner]:
    """Yield a runner for the `TrialOptions`, and close its checkpoint afterwards."""
    limits = RunSettings(max_evaluations=max_evaluations, max_generations=max_generations, time_limit=time_limit)
    with open_run_log(checkpoint) as run_log:
        yield TrialRunner(run_log, limits, workers, progress=progress)
