"""`maximize` and `minimize`: a whole run in one call."""

from collections.abc import Callable
from typing import Any

from graphmodels.utils.checks import Seed
from graphmodels.utils.docstrings import inherit_docstring
from graphmodels.utils.paths import PathLike
from optimize.core.candidate_source import BaseAlgorithm
from optimize.core.constraints import Ones
from optimize.core.space import SpaceLike
from optimize.evaluation.execution import execute_run
from optimize.evaluation.pools import Workers
from optimize.evaluation.settings import EvaluationSettings
from optimize.optimizer.result import Result
from optimize.optimizer.settings import RunSettings


def _execute_arguments(arguments: dict[str, Any], direction: str) -> Result:
    settings = RunSettings.from_arguments(arguments | {"direction": direction})
    return execute_run(arguments["f"], arguments["space"], settings, EvaluationSettings.from_arguments(arguments))


@inherit_docstring(RunSettings, EvaluationSettings)
def maximize(
    f: Callable[[Any], Any],
    space: SpaceLike | None = None,
    *,
    algorithm: BaseAlgorithm | str = "auto",
    seed: Seed = None,
    target: float | None = None,
    max_evaluations: int | None = None,
    max_generations: int | None = None,
    time_limit: float | None = None,
    callback: Callable[[Result], object] | None = None,
    x0: Any = None,
    y0: Any = None,
    feasible: Callable[[Any], object] | None = None,
    repair: Callable[[Any], Any] | None = None,
    ones: Ones | None = None,
    noisy: bool = False,
    vectorized: bool = False,
    workers: Workers = None,
    batch_size: int | None = None,
    asynchronous: bool = False,
    on_error: str = "raise",
    timeout: float | None = None,
    checkpoint: PathLike | None = None,
    objective_id: str | None = None,
    progress: bool | None = None,
) -> Result:
    """Search a space for the solution with the largest value.

    Unlike in `scipy.optimize`, the second argument is the space and not a starting point.

    Parameters
    ----------
    f : callable
        The objective. It gets an int64 array, or a dict for a space of named choices, and returns a number. NaN marks a
        failed evaluation.
    space : int, sequence of int, dict or None
        A number of bits, the cardinality of each variable, or a dict from names to lists of choices. A `Problem` or an
        `ioh` problem needs none.

    Returns
    -------
    Result
        The best solution `x`, its value `fun`, and every evaluation.

    Raises
    ------
    ValueError
        If a parameter is invalid, the checkpoint belongs to another objective, or every evaluation fails.
    Interrupted
        On Ctrl-C, with the result so far.

    Examples
    --------
    >>> import optimize
    >>> result = optimize.maximize(lambda x: (x[1:] != x[:-1]).sum(), 20, seed=0)
    >>> result.fun
    19.0
    """
    return _execute_arguments(locals(), "maximize")


@inherit_docstring(maximize)
def minimize(
    f: Callable[[Any], Any],
    space: SpaceLike | None = None,
    *,
    algorithm: BaseAlgorithm | str = "auto",
    seed: Seed = None,
    target: float | None = None,
    max_evaluations: int | None = None,
    max_generations: int | None = None,
    time_limit: float | None = None,
    callback: Callable[[Result], object] | None = None,
    x0: Any = None,
    y0: Any = None,
    feasible: Callable[[Any], object] | None = None,
    repair: Callable[[Any], Any] | None = None,
    ones: Ones | None = None,
    noisy: bool = False,
    vectorized: bool = False,
    workers: Workers = None,
    batch_size: int | None = None,
    asynchronous: bool = False,
    on_error: str = "raise",
    timeout: float | None = None,
    checkpoint: PathLike | None = None,
    objective_id: str | None = None,
    progress: bool | None = None,
) -> Result:
    """Search a space for the solution with the smallest value.

    Unlike in `scipy.optimize`, the second argument is the space and not a starting point.

    Examples
    --------
    >>> import optimize
    >>> space = {"level": range(1, 10), "mmap": [False, True]}
    >>> optimize.minimize(lambda x: abs(x["level"] - 3) + x["mmap"], space, seed=0).x
    {'level': 3, 'mmap': False}
    """
    return _execute_arguments(locals(), "minimize")
