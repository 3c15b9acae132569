"""The interface between a run and its algorithm."""

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import Any

from optimize.core.search_context import SearchContext


class LazyModel(partial[Any]):
    """A function that builds a model when `Result.model` is first read."""


class CandidateSource(ABC):
    """One run of an algorithm: it issues solutions in batches of any size, and receives their values in any order.

    Solutions are passed by their IDs in the archive of the `SearchContext`, which also has their fitness.

    Attributes
    ----------
    default_batch_size : int
        The number of solutions to request when the user sets no batch size.
    is_picklable : bool
        If False, the run is pickled as its sequence of requests and values.
    """

    default_batch_size = 1
    is_picklable = True

    @abstractmethod
    def issue_solutions(self, max_count: int) -> list[int]:
        """Return up to `max_count` distinct new solutions. Earlier ones may still be pending."""

    @abstractmethod
    def receive_evaluations(self, solution_ids: list[int]) -> None:
        """Learn from solutions that have just got a value, whether or not this source issued them."""

    @abstractmethod
    def update_progress(self) -> None:
        """End a generation that is due, and stop the run if there is nothing more to issue."""

    def get_model(self) -> Any:
        """Return what was last learnt about the objective, a `LazyModel` of that, or None."""
        return None

    def get_fitness_bound(self) -> float:
        """Return a fitness that provably no solution exceeds."""
        return math.inf

    def recommend_solutions(self) -> list[int]:
        """Return the most promising solutions of a noisy objective, best first, if a model can rank them."""
        return []


class BaseAlgorithm(ABC):
    """The immutable settings of an optimisation algorithm. One instance serves any number of runs.

    To write an algorithm that works in generations, subclass `Algorithm`.
    """

    @abstractmethod
    def create_source(self, context: SearchContext) -> CandidateSource:
        """Start one run.

        Parameters
        ----------
        context : SearchContext
            The space, the random generator and the progress of the run.

        Returns
        -------
        CandidateSource
            The state of the algorithm in that run.
        """
