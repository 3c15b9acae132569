"""`trials` and `experiment`: every algorithm on every problem, with the same seeds."""

from collections.abc import Iterable
from typing import Unpack

import pandas as pd

from graphmodels.utils.checks import check_choice, check_integer
from graphmodels.utils.docstrings import inherit_docstring
from graphmodels.utils.paths import PathLike
from optimize.evaluation.pools import Workers
from optimize.experiments.runner import MAX_TRIALS, TrialOptions, open_trial_runner
from optimize.experiments.summary import COUNT_COLUMNS, summarize
from optimize.experiments.tasks import Algorithms, Problems, label_algorithms, label_problems
from optimize.optimizer.settings import RunSettings
from optimize.storage.run_log import RunLog


@inherit_docstring(RunSettings)
def trials(
    algorithms: Algorithms,
    problems: Problems,
    seeds: int | Iterable[int] = 30,
    *,
    max_evaluations: int | None = None,
    max_generations: int | None = None,
    time_limit: float | None = None,
    workers: Workers = None,
    checkpoint: PathLike | RunLog | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Run each algorithm on each problem with each seed, and return the single runs.

    Every algorithm gets the same instances with the same seeds. A run succeeds when it reaches the `optimum` of a
    `Problem`, the `target` of a `Task`, or all the clauses of a formula. The limits apply to each run.

    Parameters
    ----------
    algorithms : str, BaseAlgorithm, list or dict
        Names in `ALGORITHMS` or instances. The keys of a dict are their labels. "auto" is always `Adaptive()`.
    problems : Problem, Task, list or dict
        The keys of a dict are their labels. A value may be a list of instances, of which seed s takes the one at index
        s modulo their number.
    seeds : int or iterable of int
        The number of seeds, from 0, or the seeds themselves.
    workers : int, concurrent.futures.Executor, distributed.Client or None
        Where to execute the runs. By default in one process for each core.
    checkpoint : path-like or None
        A file that stores each run as it ends. A stored run with the same algorithm, problem, seed and limits is not
        repeated.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    pandas.DataFrame
        A row for each run, with the columns `algorithm`, `problem`, `seed`, `n`, `success`, `fun`, `generations`,
        `nfev`, `nproposed`, `seconds`, `stop_reason` and `trace`. A trace lists `[nfev, nproposed, fun]` for each
        generation that improved.

    Raises
    ------
    ValueError, TypeError
        If a parameter or an algorithm's setting is invalid.

    Examples
    --------
    >>> import optimize
    >>> runs = optimize.trials("umda", optimize.problems.OneMax(20), seeds=2, workers=1)
    >>> runs[["algorithm", "problem", "seed", "success"]]
      algorithm    problem  seed  success
    0      umda  OneMax-20     0     True
    1      umda  OneMax-20     1     True
    """
    labeled_algorithms = label_algorithms(algorithms)
    labeled_tasks = label_problems(problems)
    if not isinstance(seeds, Iterable):
        seeds = range(check_integer("seeds", seeds, 1, MAX_TRIALS))
    checked_seeds = [check_integer("a seed", seed, 0) for seed in seeds]
    with open_trial_runner(
        max_evaluations=max_evaluations,
        max_generations=max_generations,
        time_limit=time_limit,
        workers=workers,
        checkpoint=checkpoint,
        progress=progress,
    ) as runner:
        return runner.run_trials(labeled_algorithms, labeled_tasks, checked_seeds)


@inherit_docstring(summarize, trials)
def experiment(
    algorithms: Algorithms,
    problems: Problems,
    seeds: int | Iterable[int] = 30,
    *,
    count: str = "nfev",
    **options: Unpack[TrialOptions],
) -> pd.DataFrame:
    """Compare algorithms on problems over paired seeds. It is `summarize(trials(...), count)`.

    Parameters
    ----------
    **options
        The keyword parameters of `trials`: the limits of a run, `workers`, `checkpoint` and `progress`.

    Examples
    --------
    >>> import optimize
    >>> problem = optimize.problems.OneMax(20)
    >>> table = optimize.experiment(["umda", "sga"], problem, seeds=3, workers=1)
    >>> table[["algorithm", "runs", "success_rate"]]
      algorithm  runs  success_rate
    0      umda     3           1.0
    1       sga     3           1.0
    """
    check_choice("count", count, COUNT_COLUMNS)
    return summarize(trials(algorithms, problems, seeds, **options), count)
