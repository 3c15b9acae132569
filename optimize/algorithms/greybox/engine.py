"""The interface of the solver's search methods, which are called engines, and the solutions that they share.

Work is a modelled time in nanoseconds. It is computed from operation counts, so a seed reproduces a run.
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

import numpy as np

from optimize.algorithms.greybox.cost import Cost
from optimize.core.arrays import Codes

WORK_PER_SECOND = 1e9
# A time slice grows to this length, which amortises the scheduling and still lets a time limit be met closely.
FULL_TIME_SLICE_WORK = 2e7


class SolutionPool:
    """The state that all engines read. Its rows are over the variables of `cost`.

    Attributes
    ----------
    best_row, best_fitness, is_feasible
        The incumbent. Its fitness is an int where a float would round it.
    local_optima : deque
        The latest results of local search that have not been recombined.
    offspring : deque
        The latest results of recombining those.
    elapsed_work : float
        The sum over time slices of the work of the slowest thread.
    model : estimator or None
        If set, local search starts from its samples.
    """

    def __init__(self, cost: Cost, capacity: int) -> None:
        self.cost = cost
        self.best_row: Codes = np.zeros(cost.variable_count, np.uint8)
        self.best_fitness = -math.inf
        self.is_feasible = False
        self.local_optima: deque[Codes] = deque(maxlen=capacity)
        self.offspring: deque[Codes] = deque(maxlen=capacity)
        self.elapsed_work = 0.0
        self.model: Any = None

    def draw_initial_rows(self, row_count: int, rng: np.random.Generator) -> Codes:
        """Return starting points for local search."""
        if self.model is None:
            return self.cost.draw_random_rows(row_count, rng)
        return np.asarray(self.model.sample(row_count, random_state=int(rng.integers(2**32))))


class Proof(Enum):
    """What a complete method has established."""

    OPTIMAL = auto()  # no solution is better than both the returned rows and the incumbent
    INFEASIBLE = auto()  # every solution violates a hard constraint
    UNSATISFIABLE = auto()  # every solution violates at least one soft clause


class SliceResult(NamedTuple):
    """The solutions that an engine found in one time slice, and the work that it did."""

    rows: Sequence[Codes] | Codes
    work: float
    proof: Proof | None = None


class Engine(ABC):
    """One thread's state of a search method. The pool does not change while engines run.

    Attributes
    ----------
    weight : float
        The engine's relative amount of work while it finds no improvement.
    is_parallel : bool
        Whether each thread has an instance. Otherwise there is only one.
    startup_work, startup_work_per_occurrence : float
        The work before the first result. The other engines get that much first, so an easy problem does not pay it.
    output_queue : deque or None
        The queue of the pool to which the portfolio appends the rows of the last time slice.
    """

    weight: ClassVar[float]
    is_parallel: ClassVar[bool] = True
    startup_work: ClassVar[float] = 0.0
    startup_work_per_occurrence: ClassVar[float] = 0.0

    def __init__(self, pool: SolutionPool, rng: np.random.Generator) -> None:
        self.pool = pool
        self.cost = pool.cost
        self.rng = rng
        self.output_queue: deque[Codes] | None = pool.local_optima

    @classmethod
    def estimate_startup_work(cls, cost: Cost) -> float:
        return cls.startup_work + cls.startup_work_per_occurrence * cost.size

    def prepare_slice(self) -> bool:
        """Return whether there is anything to do. Engines are prepared one at a time, so this may change the pool."""
        return True

    @abstractmethod
    def run_slice(self, work: float, remaining_seconds: float) -> SliceResult:
        """Search for about `work`. An indivisible step may take longer, but should fit in `remaining_seconds`."""
