"""Resolves the `algorithm` parameter. Imports are deferred, because the generational algorithms import scikit-learn."""

from collections.abc import Callable

from graphmodels.utils.checks import check_choice
from optimize.core.candidate_source import BaseAlgorithm
from optimize.core.problem import Problem


def get_algorithm_class(parameter_name: str, name: str) -> Callable[..., BaseAlgorithm]:
    """Return the class with that name in `ALGORITHMS`, or raise a ValueError that names the parameter."""
    if name == "auto":
        from optimize.algorithms.adaptive.algorithm import Adaptive

        return Adaptive
    from optimize.algorithms.registry import ALGORITHMS

    return ALGORITHMS[check_choice(parameter_name, name, ALGORITHMS)]


def select_algorithm(algorithm: BaseAlgorithm | str, problem: Problem | None = None) -> BaseAlgorithm:
    """Return an instance. "auto" is the solver if the terms of `problem` are known."""
    if isinstance(algorithm, BaseAlgorithm):
        return algorithm
    if not isinstance(algorithm, str):
        raise TypeError(f'algorithm must be a name or an instance, such as "umda" or UMDA(), not {algorithm!r}')
    if algorithm == "auto" and problem is not None and problem.known_terms is not None:
        from optimize.algorithms.greybox.solver import GreyBox

        return GreyBox()
    return get_algorithm_class("algorithm", algorithm)()
