"""Validation of parameters, with errors that name the parameter."""

import math
import sys
from collections.abc import Collection, Hashable, Iterable
from numbers import Integral

import numpy as np

from cython_ext.containers.arrays import Words
from cython_ext.runtime.resources import require_memory

type Seed = int | np.random.Generator | np.random.RandomState | None


def check_integer(name: str, value: object, minimum: int, maximum: float = math.inf) -> int:
    """Return the parameter `name` as an int. It must be an integer from `minimum` to `maximum`, inclusive."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    check_number(name, value, minimum, maximum)
    return int(value)


def check_number(name: str, value: object, minimum: float = -math.inf, maximum: float = math.inf) -> float:
    """Return the parameter `name` as a float. It must be finite, and from `minimum` to `maximum`, inclusive."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not (value.bit_length() < sys.float_info.max_exp if isinstance(value, int) else math.isfinite(value)):
        raise ValueError(f"{name} must be finite, not {value!r}")
    if not minimum <= float(value) <= maximum:
        bounds = f"at least {minimum:,}" if maximum == math.inf else f"between {minimum:,} and {maximum:,}"
        raise ValueError(f"{name} must be {bounds}, not {value!r}")
    return float(value)


def check_positive(name: str, value: object, maximum: float = math.inf) -> float:
    """Return the parameter `name` as a float. It must be finite, above 0 and at most `maximum`."""
    if check_number(name, value) <= 0:
        raise ValueError(f"{name} must be above 0, not {value!r}")
    return check_number(name, value, 0, maximum)


def check_flag(name: str, value: object) -> bool:
    """Return the parameter `name`, which must be a Python or NumPy boolean."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_choice(name: str, value: object, options: Collection[str]) -> str:
    """Return the parameter `name`, which must be one of `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def check_labels(name: str, value: object) -> tuple[Hashable, ...]:
    """Return the parameter `name`, an iterable of variable labels other than a string, as a tuple."""
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list of variables, not {value!r}")
    return tuple(value)


def check_memory(size: float, job: str) -> None:
    """Raise MemoryError, with `job` as the subject of the message, if `size` bytes exceed the memory limit."""
    require_memory(size, job)


def create_generator(name: str, seed: Seed) -> np.random.Generator:
    """Return `seed` if it is a generator, and otherwise a new one seeded by it. `name` is for error messages."""
    if isinstance(seed, np.random.Generator):
        return seed
    if isinstance(seed, np.random.RandomState):
        return np.random.default_rng(seed.randint(2**32, size=4, dtype=np.uint32))
    return np.random.default_rng(None if seed is None else check_integer(name, seed, 0))


def draw_seed(rng: np.random.Generator) -> int:
    """Return a 64-bit seed for a kernel."""
    return int(rng.bit_generator.random_raw())


def draw_seeds(rng: np.random.Generator, count: int) -> Words:
    """Return `count` 64-bit seeds."""
    return rng.integers(2**64, size=count, dtype=np.uint64)
