"""Recognises the problems of IOHexperimenter (de Nobel et al. 2024), which know their own spaces."""

from typing import Any

import numpy as np

from optimize.core.arrays import Codes


def is_ioh_problem(function: Any) -> bool:
    is_from_ioh = any(cls.__module__.partition(".")[0] == "ioh" for cls in type(function).__mro__)
    return is_from_ioh and hasattr(function, "bounds")


def get_ioh_cardinalities(problem: Any) -> Codes:
    lower_bounds = np.asarray(problem.bounds.lb)
    if lower_bounds.dtype.kind == "f" or lower_bounds.any():
        raise ValueError(
            f"{problem.meta_data.name} is not over integers from 0: wrap it in a function, and pass a space"
        )
    return np.asarray(problem.bounds.ub) + 1
