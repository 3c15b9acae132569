"""Calls the user's function, and validates what it returns."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from optimize.core.arrays import Codes
from optimize.core.problem import Problem
from optimize.core.space import NamedSpace, Space
from optimize.core.values import SIGNS, check_value, check_values
from optimize.evaluation.output_parsing import Measurement


def _decode_copies(space: Space, codes: Codes) -> Any:
    """Return solutions that the objective may modify."""
    if not isinstance(space, NamedSpace):
        return space.decode_rows(codes)
    return [
        {name: value.copy() if type(value) in (list, dict, set) else value for name, value in solution.items()}
        for solution in space.decode_rows(codes)
    ]


def _call_on_codes(function: Callable[[Any], Any], space: Space, vectorized: bool, codes: Codes) -> Any:
    solutions = _decode_copies(space, codes)
    return function(solutions if vectorized else solutions[0])


class Objective:
    """The user's function over a space. A `Problem` takes rows of codes as they are, and many at once.

    Attributes
    ----------
    unit : str or None
        The unit of the values that a command has printed so far.
    """

    def __init__(self, function: Callable[[Any], Any], space: Space, vectorized: bool, direction: str) -> None:
        self.function = function
        self.space = space
        self.is_problem = isinstance(function, Problem)
        self.vectorized = vectorized or self.is_problem
        self.unit: str | None = None
        # A problem marks an infeasible solution with the worst value in its own direction, which may not be the run's.
        self._infeasible_value = None
        if isinstance(function, Problem) and function.direction != direction:
            self._infeasible_value = -SIGNS[function.direction] * np.inf

    def decode_arguments(self, codes: Codes) -> Any:
        """Return the solutions in the form that the function takes."""
        return codes if self.is_problem else _decode_copies(self.space, codes)

    def get_worker_function(self) -> Callable[[Any], Any]:
        """Return what a worker calls. Named choices are pickled with the function, to preserve their identity."""
        if isinstance(self.space, NamedSpace):
            return partial(_call_on_codes, self.function, self.space, self.vectorized)
        return self.function

    def get_worker_argument(self, codes: Codes) -> Any:
        """Return the argument of the worker function for these solutions: one, unless it is vectorised."""
        if isinstance(self.space, NamedSpace):
            return codes
        solutions = self.decode_arguments(codes)
        return solutions if self.vectorized else solutions[0]

    def check_output(self, output: Any, count: int) -> list[float]:
        """Return the values of `count` solutions from what the function returned."""
        if self.is_problem:
            if self._infeasible_value is not None:
                output = np.where(output == self._infeasible_value, -output, output)
            return list(output.tolist())
        if self.vectorized:
            for value in output if isinstance(output, list | tuple) else ():
                self._check_unit(value)
            return check_values(output, count, "what the objective returns")
        self._check_unit(output)
        return [check_value(output)]

    def _check_unit(self, value: Any) -> None:
        if not isinstance(value, Measurement):
            return
        if self.unit not in (None, value.unit):
            raise ValueError(
                f"the command printed {value:g} with the unit {value.unit!r}, but earlier values have the unit "
                f"{self.unit!r}. Make it print every value in one unit."
            )
        self.unit = value.unit
