"""Executes a whole run: opens the workers and the checkpoint, drives the loop, and handles its errors."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from optimize.core.problem import Problem
from optimize.core.space import Space, SpaceLike, make_space
from optimize.evaluation.command import Command
from optimize.evaluation.driver import Driver
from optimize.evaluation.ioh_problems import get_ioh_cardinalities, is_ioh_problem
from optimize.evaluation.objective import Objective
from optimize.evaluation.pools import WorkerPool, create_pool
from optimize.evaluation.progress_bar import is_interactive_session
from optimize.evaluation.resumption import Resumption
from optimize.evaluation.settings import EvaluationSettings
from optimize.optimizer.result import Result
from optimize.optimizer.run import Run
from optimize.optimizer.settings import RunSettings
from optimize.storage.checkpoint import Checkpoint, ReplayDivergedError


class Interrupted(KeyboardInterrupt):
    """The exception that Ctrl-C raises during a run.

    Parameters
    ----------
    result : Result
        The run so far, which becomes the attribute `result`.
    """

    def __init__(self, result: Result) -> None:
        super().__init__(f"the best value so far is {result.fun}, at {result.x!r}; see this exception's result")
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return Interrupted, (self.result,)


def _resolve_domain(function: Callable[[Any], Any], space: SpaceLike | None) -> Space | Problem:
    """Return the problem if it is searched on its own space, and otherwise the space."""
    if not callable(function):
        raise TypeError(f"the objective must be a function, not {type(function).__name__}")
    if isinstance(function, Problem):
        if isinstance(space, Mapping):
            raise TypeError(f"{function!r} takes arrays of codes, not the dicts of a named space")
        if space is None or np.array_equal(make_space(space).cards, function.cards):
            return function
    if space is not None:
        return make_space(space)
    if is_ioh_problem(function):
        return make_space(get_ioh_cardinalities(function))
    raise TypeError("a space is needed: a number of bits, a list of cardinalities or a dict of choices")


def execute_run(
    function: Callable[[Any], Any], space: SpaceLike | None, settings: RunSettings, evaluation: EvaluationSettings
) -> Result:
    """Optimise `function` over `space`, as `maximize` and `minimize` do."""
    domain = _resolve_domain(function, space)
    original_seed = deepcopy(settings.seed)
    run = Run(domain, settings, may_lose_results=False)  # rejects an invalid setting before anything is opened
    objective = Objective(function, run.state.space, evaluation.vectorized, settings.direction)
    with ExitStack() as stack:
        limits_threads = not isinstance(function, Command)
        worker_function = objective.get_worker_function()
        if pool := create_pool(worker_function, evaluation.workers, evaluation.timeout, limits_threads=limits_threads):
            stack.enter_context(closing(pool))
        if evaluation.checkpoint is None:
            return _drive_run(run, objective, pool, None, evaluation)
        resumption = Resumption(evaluation.checkpoint, objective, evaluation.objective_id, settings.direction)
        stack.enter_context(closing(resumption))
        resumption.verify_objective(pool, noisy=settings.noisy)
        seed = resumption.checkpoint.choose_seed(original_seed)

        def resume_run(*, warm_start: bool) -> Result:
            resumed_run = Run(domain, replace(settings, seed=deepcopy(seed)), may_lose_results=False)
            resumed_run.load_evaluations(*resumption.begin_run(seed, warm_start=warm_start))
            return _drive_run(resumed_run, objective, pool, resumption.checkpoint, evaluation)

        if not (evaluation.asynchronous and pool):  # the order of an asynchronous run cannot be replayed
            with suppress(ReplayDivergedError):
                return resume_run(warm_start=False)
        return resume_run(warm_start=True)


def _drive_run(
    run: Run,
    objective: Objective,
    pool: WorkerPool | None,
    checkpoint: Checkpoint | None,
    evaluation: EvaluationSettings,
) -> Result:
    driver = Driver(run, objective, pool, checkpoint, evaluation.batch_size, evaluation.on_error == "fail")
    shows_progress = is_interactive_session() if evaluation.progress is None else evaluation.progress
    try:
        driver.run_to_completion(asynchronous=evaluation.asynchronous, shows_progress=shows_progress)
    except KeyboardInterrupt:
        raise Interrupted(replace(run.get_result(), stop_reason="interrupted")) from None
    except Exception as error:
        _attach_result(error, run)
        raise
    result = run.get_result()
    if result.x is not None:
        return result
    if checkpoint:  # the next run should evaluate them again
        checkpoint.discard_failures()
    cause = driver.first_error
    if cause is None:
        raise ValueError(f"the objective returned NaN for all {result.nfev:,} solutions that it was given")
    raise ValueError(
        f"the objective failed for all {result.nfev:,} solutions that it was given; "
        f"the first error was {type(cause).__name__}: {cause}"
    ) from cause


def _attach_result(error: Exception, run: Run) -> None:
    with suppress(AttributeError):  # the exception is frozen
        if run.state.evaluation_count and not hasattr(error, "result"):
            error.result = replace(run.get_result(), stop_reason="error")  # type: ignore[attr-defined]
            error.add_note(f"The exception's result has the {run.state.evaluation_count:,} evaluations so far.")
