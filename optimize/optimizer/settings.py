"""The settings that `Optimizer`, `maximize` and `minimize` share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from graphmodels.utils.checks import Seed
from optimize.core.candidate_source import BaseAlgorithm
from optimize.core.constraints import Ones
from optimize.optimizer.result import Result


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """What to search for, and when to stop. The run ends at the first limit that it reaches.

    Parameters
    ----------
    direction : {"maximize", "minimize"}
        Whether larger or smaller values are better.
    algorithm : str or BaseAlgorithm
        A name in `ALGORITHMS`, or an instance. "auto" is `GreyBox()` for an `Additive` problem without constraints or
        noise, and `Adaptive()` otherwise.
    seed : int, numpy.random.Generator or None
        Makes the run reproducible.
    target : float or None
        Stop at this value or a better one. It neither guides nor prolongs the search.
    max_evaluations : int or None
        The budget of evaluations. With no limit on evaluations, generations or time, the run ends when the algorithm
        has converged.
    max_generations : int or None
        The budget of generations. For `Adaptive` a generation is 100 evaluations.
    time_limit : float or None
        The budget in seconds, checked between calls of the objective.
    callback : callable or None
        Called with the current `Result` after each generation. A true return value stops the run.
    x0 : solution, list of solutions, DataFrame or None
        Initial solutions, such as the `evaluations` of an earlier result. Without `y0` they are evaluated first.
    y0 : float, array-like or None
        The values of `x0`. They do not count against the budget.
    feasible : callable or None
        Returns whether a solution may be evaluated. It is called many times for each evaluation, so it must be cheap.
    repair : callable or None
        Returns a feasible solution for any solution. If `feasible` is also given, it gets only infeasible ones.
    ones : int, (int, int) or None
        The number of variables that differ from their first value, or the minimum and maximum of that number.
    noisy : bool
        Whether the same solution may give another value. The run then ends by re-evaluating its best candidates.
        Otherwise no solution is evaluated twice.
    """

    direction: str = "maximize"
    algorithm: BaseAlgorithm | str = "auto"
    seed: Seed = None
    target: float | None = None
    max_evaluations: int | None = None
    max_generations: int | None = None
    time_limit: float | None = None
    callback: Callable[[Result], object] | None = None
    x0: Any = None
    y0: Any = None
    feasible: Callable[[Any], object] | None = None
    repair: Callable[[Any], Any] | None = None
    ones: Ones | None = None
    noisy: bool = False

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Return the settings among the arguments of a public function."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    @property
    def has_constraints(self) -> bool:
        return self.feasible is not None or self.repair is not None or self.ones is not None
