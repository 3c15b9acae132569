"""The limits that end a run."""

import math
import time
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

from graphmodels.utils.checks import check_integer, check_number, check_positive

UNLIMITED = 2**62


class Stopwatch:
    """Measures the time since its creation, without any time that it spent pickled."""

    def __init__(self, elapsed_seconds: float = 0.0) -> None:
        self._start_time = time.monotonic() - elapsed_seconds

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    def restart(self) -> None:
        self._start_time = time.monotonic()

    def __reduce__(self) -> tuple[Any, ...]:
        return Stopwatch, (self.elapsed_seconds,)


@dataclass(frozen=True)
class StoppingCriteria:
    """The user's limits, each None if it is not set. `sign` is 1 when maximising and -1 when minimising."""

    sign: int
    target: float | None = None
    max_evaluations: int | None = None
    max_generations: int | None = None
    time_limit: float | None = None
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    def __post_init__(self) -> None:
        if self.target not in (None, math.inf, -math.inf):
            check_number("target", self.target)
        for name in ("max_evaluations", "max_generations"):
            limit = getattr(self, name)
            if limit is not None:  # 1e6 is accepted as an integer
                check_integer(name, int(limit) if isinstance(limit, float) and limit.is_integer() else limit, 1)
        if self.time_limit is not None:
            check_positive("time_limit", self.time_limit)

    @property
    def has_budget(self) -> bool:
        """Whether evaluations, generations or time are limited. A run without a budget ends when it converges."""
        return any((self.max_evaluations, self.max_generations, self.time_limit))

    @cached_property
    def evaluation_budget(self) -> int:
        return UNLIMITED if self.max_evaluations is None else int(self.max_evaluations)

    @cached_property
    def _target_fitness(self) -> float:
        """Python compares an int with a float exactly, where NumPy would round the int."""
        assert self.target is not None
        return self.sign * (int(self.target) if isinstance(self.target, Integral) else float(self.target))

    def reaches_target(self, value: float) -> bool:
        """Return whether there is a target and `value` is at least as good."""
        return self.target is not None and self.sign * value >= self._target_fitness

    def is_out_of_time(self, fraction: float = 1) -> bool:
        """Return whether that fraction of the time limit has elapsed."""
        return self.time_limit is not None and self.stopwatch.elapsed_seconds >= fraction * self.time_limit
