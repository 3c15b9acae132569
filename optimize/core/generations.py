"""Adapts a search that proposes and observes whole generations to the `CandidateSource` interface."""

from abc import abstractmethod
from itertools import filterfalse
from typing import Any, Protocol

import numpy as np

from optimize.core.archive import EVALUATED, NEW, PENDING
from optimize.core.arrays import Codes, Indices, Values
from optimize.core.candidate_source import BaseAlgorithm, CandidateSource
from optimize.core.search_context import SearchContext
from optimize.core.space import Space
from optimize.core.stopping import UNLIMITED

# A run has stalled after this many consecutive generations with no new solution.
STALL_LIMIT = 30
# If only evaluations are limited, a generation with a smaller fraction of new solutions counts as stalled too, since a
# converged population would take hours to spend the budget.
MIN_NEW_FRACTION = 0.01


class Search(Protocol):
    """One run of a generational algorithm. Calls of `propose` and `observe` alternate."""

    @property
    def model(self) -> Any:
        """The last fitted model, or None."""

    @property
    def population_size(self) -> int: ...

    @property
    def settled(self) -> bool:
        """Whether the search has converged. This ends only a run that has no budget."""

    def propose(self) -> Codes | None:
        """Return the rows of a generation, which may repeat solutions, or None if the search cannot continue."""

    def observe(self, rows: Codes, fitness: Values) -> None:
        """Receive the fitness of a generation. Higher is better, and -inf is a failed evaluation."""


class Algorithm(BaseAlgorithm):
    """Base class of algorithms that propose a generation of solutions and observe its fitness.

    A subclass holds settings only, and implements `start`. Workers, checkpoints, constraints and experiments need no
    further code.
    """

    @abstractmethod
    def start(self, space: Space, rng: np.random.Generator) -> Search:
        """Start one run.

        Parameters
        ----------
        space : Space
            Has `cards`, the cardinality of each variable, and `random(row_count, rng)`.
        rng : numpy.random.Generator
            The source of all randomness in the run.

        Returns
        -------
        Search
            An object with the methods `propose()` and `observe(rows, fitness)`, and the attributes `model`,
            `population_size` and `settled`.
        """

    def create_source(self, context: SearchContext) -> CandidateSource:
        return GenerationSource(self.start(context.space, context.rng), context)


def get_generation_weight(row_count: int, population_size: int) -> float:
    """Return what a step counts for against a stall limit: 1 if it renews at least half of the population."""
    return min(1.0, 2 * row_count / population_size)


def rank_by_fitness(fitness: Values) -> Indices:
    """Return the indices in order of decreasing fitness, with ties in their original order."""
    return np.argsort(-fitness, kind="stable")


class GenerationSource(CandidateSource):
    """Issues a generation in batches of any size, and passes its fitness to the search when it is complete.

    A generation also ends when more solutions are requested and at least half of it is reported. Its pending rows then
    count as failures. With less than half reported, one request returns nothing, and the next proposes a new
    generation. Late and unsolicited solutions replace rows of the next generation.
    """

    default_batch_size = UNLIMITED

    def __init__(self, search: Search, context: SearchContext) -> None:
        self._search = search
        self._context = context
        self._archive = context.archive
        has_other_limit = context.stopping.max_generations or context.stopping.time_limit
        self._min_new_fraction = 0 if has_other_limit else MIN_NEW_FRACTION
        self._stalled_generation_count = 0.0
        self._last_improvement = 0
        self._unsolicited_ids: list[int] = []
        self._has_returned_nothing = False
        # The current generation, or None between generations.
        self._rows: Codes | None = None
        self._solution_ids: Indices = np.empty(0, np.intp)
        self._new_indices: Indices = np.empty(0, np.intp)  # of the first row of each solution that needs a value
        self._unissued_ids: list[int] = []  # the next one last
        self._unreported_ids: set[int] = set()
        self._inserted_count = 0  # of unsolicited rows

    def get_model(self) -> Any:
        return self._search.model

    def update_progress(self) -> None:
        if self._rows is not None:
            is_unissued = len(self._unissued_ids) == len(self._new_indices)
            if self._unsolicited_ids and is_unissued and not self._inserted_count:
                self._begin_generation(self._rows)
                self._end_generation_if_complete()
            elif self._context.stop_reason:
                self._end_generation_if_complete()
        while self._context.stop_reason is None and self._rows is None:
            self._advance_generation()

    def _advance_generation(self) -> None:
        if self._archive.is_full:
            self._context.request_stop("memory_limit")
            return
        rows = self._propose_rows()
        if rows is None:
            self._context.request_stop("converged")
            return
        self._begin_generation(rows)
        if len(self._new_indices) > self._min_new_fraction * len(rows):
            self._stalled_generation_count = 0
        else:
            self._stalled_generation_count += get_generation_weight(len(rows), self._search.population_size)
        self._context.check_stopping_criteria()
        self._end_generation_if_complete()

    def _propose_rows(self) -> Codes | None:
        rows = self._search.propose()
        constraints = self._context.constraints
        if rows is None or constraints is None:
            return rows
        return np.array([constraints.repair_row(row) for row in rows])

    def _begin_generation(self, rows: Codes) -> None:
        if self._unsolicited_ids:
            unsolicited_ids = np.array(self._unsolicited_ids)
            self._unsolicited_ids = []
            ranking = rank_by_fitness(self._context.get_fitnesses(unsolicited_ids))
            rows = self._insert_unsolicited_rows(rows, self._archive.get_codes(unsolicited_ids[ranking[: len(rows)]]))
        self._rows = rows
        self._solution_ids = self._archive.add_rows(rows)
        self._new_indices = self._archive.find_first_occurrences(self._solution_ids, NEW)
        self._unissued_ids = self._solution_ids[self._new_indices[::-1]].tolist()
        self._unreported_ids = set(self._unissued_ids)

    def _insert_unsolicited_rows(self, rows: Codes, unsolicited_rows: Codes) -> Codes:
        """Return the generation with evaluated rows that the search did not propose, which come best first."""
        self._inserted_count = len(unsolicited_rows)
        return np.concatenate([unsolicited_rows, rows[len(unsolicited_rows) :]])

    def issue_solutions(self, max_count: int) -> list[int]:
        if not self._unissued_ids and self._rows is not None:
            if 2 * len(self._unreported_ids) <= len(self._new_indices):
                self._end_generation(len(self._solution_ids))
                self.update_progress()
            elif self._has_returned_nothing:
                self._replace_generation()
            else:
                self._has_returned_nothing = True
                return []
        self._has_returned_nothing = False
        issued_ids: list[int] = []
        while self._unissued_ids and len(issued_ids) < max_count and not self._context.stop_reason:
            next_ids = np.array(self._unissued_ids[len(issued_ids) - max_count :][::-1])
            del self._unissued_ids[-len(next_ids) :]
            issued_ids += next_ids[self._archive.statuses[next_ids] == NEW].tolist()
        return issued_ids

    def _replace_generation(self) -> None:
        rows = self._propose_rows()
        if rows is not None:
            self._unsolicited_ids += self._solution_ids[
                self._archive.statuses[self._solution_ids] == EVALUATED
            ].tolist()
            self._begin_generation(rows)

    def receive_evaluations(self, solution_ids: list[int]) -> None:
        self._unsolicited_ids += filterfalse(self._unreported_ids.__contains__, solution_ids)
        self._unreported_ids.difference_update(solution_ids)
        self._end_generation_if_complete()

    def _end_generation_if_complete(self) -> None:
        """End the generation if all of it is reported, or if the run has stopped within it."""
        if self._rows is None:
            return
        stop_reason = self._context.stop_reason
        if not self._unreported_ids:
            self._end_generation(len(self._solution_ids))
        elif stop_reason == "target" or (stop_reason and not self._context.pending_count):
            is_reported = self._archive.statuses[self._solution_ids[self._new_indices]] > PENDING
            if is_reported.any():
                self._end_generation(int(self._new_indices[is_reported][-1]) + 1)

    def _end_generation(self, proposed_count: int) -> None:
        """End the generation, of which the first `proposed_count` rows count as proposed."""
        rows = self._rows
        assert rows is not None
        solution_ids = self._solution_ids[:proposed_count]
        new_count = int((self._new_indices < proposed_count).sum())
        self._context.count_repeats(max(0, proposed_count - self._inserted_count - new_count))
        self._rows = None
        self._unissued_ids = []
        self._unreported_ids = set()
        self._inserted_count = 0
        population_size = self._search.population_size  # before `observe` restarts with another
        if proposed_count == len(rows):
            self._search.observe(rows, self._context.get_fitnesses(solution_ids))
        if self._context.last_improvement > self._last_improvement:
            self._last_improvement = self._context.last_improvement
            self._stalled_generation_count = 0
        values = self._archive.values[solution_ids[self._archive.statuses[solution_ids] == EVALUATED]]
        self._context.end_generation(values, population_size, self._get_stop_reason())

    def _get_stop_reason(self) -> str | None:
        """Return why the search should end after this generation, if it should."""
        if self._stalled_generation_count >= STALL_LIMIT:
            return "stalled"
        return "converged" if self._search.settled and not self._context.stopping.has_budget else None
