"""The public ask-and-tell interface."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphmodels.utils.checks import Seed, check_integer
from graphmodels.utils.docstrings import inherit_docstring
from optimize.core.candidate_source import BaseAlgorithm
from optimize.core.constraints import Ones
from optimize.core.problem import Problem
from optimize.core.space import Space, SpaceLike, make_space
from optimize.core.values import check_values
from optimize.optimizer.replay import RecordedRun
from optimize.optimizer.result import Result
from optimize.optimizer.settings import RunSettings


@inherit_docstring(RunSettings)
class Optimizer:
    """An optimiser for your own evaluation loop: `ask` for solutions, and `tell` their values.

    Several batches may be pending at once. An optimizer pickles with its random state.

    Parameters
    ----------
    space : int, sequence of int, dict or Problem
        A number of bits, the cardinality of each variable, a dict from names to choices, or a problem.

    Raises
    ------
    ValueError, TypeError
        If a parameter is invalid.

    Examples
    --------
    >>> import optimize
    >>> optimizer = optimize.Optimizer(10, max_evaluations=200, seed=0)
    >>> while not optimizer.should_stop():
    ...     solutions = optimizer.ask(8)
    ...     optimizer.tell(solutions, solutions.sum(axis=1))
    >>> optimizer.result.fun
    10.0
    """

    def __init__(
        self,
        space: SpaceLike | Space | Problem,
        *,
        direction: str = "maximize",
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
    ) -> None:
        settings = RunSettings.from_arguments(locals())
        self._run = RecordedRun(space if isinstance(space, Problem) else make_space(space), settings)

    @property
    def result(self) -> Result:
        """A snapshot of the run so far."""
        return self._run.get_result()

    @property
    def unvisited_count(self) -> int:
        """The number of solutions that are neither evaluated, pending nor known to be infeasible.

        :meta private:
        """
        return self._run.state.unvisited_count

    def ask(self, n: int | None = None) -> Any:
        """Return solutions to evaluate.

        Parameters
        ----------
        n : int or None, default=None
            The maximum number of solutions. By default 1, or the remainder of a generational algorithm's generation.

        Returns
        -------
        ndarray of shape (solution_count, variable_count) or list of dict
            There may be fewer than `n`, or none, at the end of the run or of a generation.
        """
        max_count = self._run.source.default_batch_size if n is None else check_integer("n", n, 1)
        return self._run.get_solutions(self._run.issue_solutions(max_count))

    def tell(self, solutions: Any, values: Any) -> None:
        """Report the values of solutions, in any order, whether or not `ask` returned them.

        Unless the objective is noisy, a solution that is reported twice keeps its first value.

        Parameters
        ----------
        solutions : array-like of shape (solution_count, variable_count) or list of dict
            The evaluated solutions.
        values : array-like of shape (solution_count,)
            Their values, with NaN for a failed evaluation.

        Raises
        ------
        ValueError
            If a solution is outside the space or violates the constraints. Nothing is then recorded.
        """
        if not hasattr(solutions, "__len__"):
            raise TypeError(f"solutions must be a list or an array, not {type(solutions).__name__}")
        if np.isscalar(values):
            raise TypeError("tell takes a list of solutions and a list of values; for one, use tell([x], [value])")
        checked_values = check_values(values, len(solutions), "values")
        if not checked_values:
            return
        rows = self._run.state.space.encode_solutions(solutions, "solutions")
        self._run.check_feasibility(rows, "solutions")
        indices, solution_ids = self._run.select_new_evaluations(rows)
        self._run.report_values(solution_ids, [checked_values[index] for index in indices])

    def should_stop(self) -> bool:
        """Return whether the run has ended.

        Returns
        -------
        bool
            True if `ask` will never return another solution.
        """
        return self._run.should_stop()
