"""The view that an algorithm has of its run."""

from typing import Protocol

import numpy as np

from optimize.core.archive import Archive
from optimize.core.arrays import Indices, Values
from optimize.core.constraints import Constraints
from optimize.core.problem import Problem
from optimize.core.space import Space
from optimize.core.stopping import StoppingCriteria


class SearchContext(Protocol):
    """The settings and progress of a run, read-only, and the few events that an algorithm reports to it.

    An algorithm sees solutions as rows of codes with integer IDs, and values as fitness: higher is better, and -inf is
    a failed evaluation. Decoding, the direction, budgets and the result are the concern of the run.
    """

    @property
    def space(self) -> Space: ...

    @property
    def rng(self) -> np.random.Generator: ...

    @property
    def problem(self) -> Problem | None:
        """The objective, if it is a `Problem`."""

    @property
    def constraints(self) -> Constraints | None:
        """An algorithm must repair its rows with these, or skip those that need repair."""

    @property
    def stopping(self) -> StoppingCriteria: ...

    @property
    def archive(self) -> Archive:
        """Converts between rows and solution IDs, and has the status of each solution."""

    @property
    def noisy(self) -> bool: ...

    @property
    def may_lose_results(self) -> bool:
        """Whether a pending solution may never get a value, as with a user's own ask-and-tell loop."""

    @property
    def stop_reason(self) -> str | None: ...

    @property
    def evaluation_count(self) -> int: ...

    @property
    def pending_count(self) -> int: ...

    @property
    def known_count(self) -> int:
        """The number of distinct solutions that have a value."""

    @property
    def unvisited_count(self) -> int:
        """The number of solutions that are neither evaluated, pending nor known to be infeasible."""

    @property
    def incumbent_id(self) -> int | None:
        """The best solution so far."""

    @property
    def incumbent_fitness(self) -> float: ...

    @property
    def last_improvement(self) -> int:
        """The evaluation count at which the incumbent was found."""

    def get_fitnesses(self, solution_ids: Indices) -> Values:
        """Return the fitness of each solution, with -inf for one that has no value."""

    def get_fitness(self, solution_id: int) -> float:
        """`get_fitnesses` for one solution, without the overhead of NumPy calls."""

    def count_repeats(self, count: int) -> None:
        """Report proposals that the archive answered without an evaluation."""

    def mark_infeasible(self, solution_id: int) -> None:
        """Report a new solution that violates the constraints, and will not be evaluated."""

    def request_stop(self, reason: str) -> None:
        """End the run, unless it already has a stop reason."""

    def check_stopping_criteria(self) -> None:
        """End the run if the target, the evaluation budget, the time limit or the size of the space is reached."""

    def end_generation(self, values: Values, population_size: int, stop_reason: str | None = None) -> None:
        """Add a row to the history and run the callback. A proof or `max_generations` precedes `stop_reason`."""
