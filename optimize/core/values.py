"""Validation of objective values.

A value is a float, with NaN for a failed evaluation. An integer that a float would round stays an int.
"""

import math
import reprlib
from typing import Any

import numpy as np

# Every integer of smaller magnitude is a float.
MAX_EXACT_INTEGER = 2.0**53
# The factor that turns a value into a fitness, which is higher for better solutions.
SIGNS = {"maximize": 1, "minimize": -1}


def _is_real_number(value: Any) -> bool:
    return hasattr(value, "__float__") and not isinstance(value, str | bytes) and not np.iscomplexobj(value)


def _convert_number(value: Any) -> float:
    try:
        rounded = float(value)
    except OverflowError:
        raise ValueError("the objective's value must be finite or infinity, but it overflows a float") from None
    if MAX_EXACT_INTEGER <= abs(rounded) < math.inf and not isinstance(value, float):
        exact = int(value)
        return rounded if exact == rounded else exact
    return rounded


def check_value(value: Any) -> float:
    """Return the value that the objective returned for one solution."""
    if isinstance(value, float | int | np.integer):
        return _convert_number(value)
    if isinstance(value, list | tuple) or np.ndim(value):
        shape = getattr(value, "shape", (len(value),))
        raise ValueError(f"the objective must return one number for a solution, but it returned shape {shape}")
    if not _is_real_number(value):
        raise TypeError(f"the objective must return a real number, not {reprlib.repr(value)}")
    return _convert_number(value)


def check_values(values: Any, count: int, source: str) -> list[float]:
    """Return `count` values as a list, with NaN for a masked one. `source` names them in an error."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{source} must be one number for each of {count} solutions") from None
    if array.dtype.kind not in "biuf" and not all(map(_is_real_number, array.flat)):
        raise TypeError(f"{source} must be real numbers, not {reprlib.repr(values)}")
    if array.shape != (count,):
        raise ValueError(
            f"{source} must have shape ({count},), one number for each solution, but the shape is {array.shape}"
        )
    floats = np.array(list(map(_convert_number, array)), float) if array.dtype == object else array.astype(float)
    if np.ma.isMA(values):
        floats[np.ma.getmaskarray(values)] = np.nan
    checked: list[float] = floats.tolist()
    # NumPy has already rounded the integers of a list that also holds floats.
    originals = values if isinstance(values, list | tuple) else array
    for index in np.flatnonzero(abs(floats) >= MAX_EXACT_INTEGER).tolist():
        checked[index] = _convert_number(originals[index])
    return checked
