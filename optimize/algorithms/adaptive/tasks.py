"""Searches are written as generators, called tasks, so that many can wait for their evaluations at once."""

import math
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from optimize.core.arrays import Codes, Indices
from optimize.core.space import Space

# Yields rows and is sent their fitness: -inf for a failure, and NaN for a lost result. The dispatcher may repair an
# infeasible row in place.
type SearchTask[Output] = Generator[list[Codes], list[float], Output]
# Variables, and their new codes.
type Move = tuple[Indices | int, Any]


class Neighbors(list[Codes]):
    """Rows that each differ from `parent` by one move."""

    parent: Codes


@dataclass
class TaskContext:
    """What all tasks of a run share. `parallelism` is the number of evaluations that the caller runs at once."""

    space: Space
    rng: np.random.Generator
    crosses_plateaus: bool
    parallelism: int = 1

    def draw_random_row(self) -> Codes:
        row: Codes = self.space.random(1, self.rng)[0]
        return row


@dataclass
class SearchPoint:
    """The current solution of a local search."""

    row: Codes
    fitness: float = -math.inf

    @classmethod
    def evaluate_row(cls, row: Codes) -> SearchTask[SearchPoint]:
        """Return a search point at `row`. A lost result counts as a failure."""
        (fitness,) = yield [row]
        return cls(row, fitness if fitness > -math.inf else -math.inf)

    def apply_moves(self, moves: Iterable[Move]) -> Codes:
        """Return a copy of the row with the moves applied."""
        row = self.row.copy()
        for variables, codes in moves:
            row[variables] = codes
        return row

    def try_moves(self, moves: list[Move], *, accepts_ties: bool) -> SearchTask[list[float]]:
        """Evaluate the moves in parallel, then the improving ones combined, and go to the best. Return each gain."""
        rows = Neighbors([self.apply_moves([move]) for move in moves])
        rows.parent = self.row
        fitnesses = yield rows
        gains = [0.0 if fitness == self.fitness else fitness - self.fitness for fitness in fitnesses]
        if len(moves) > 1:
            improving_moves = [move for move, gain in zip(moves, gains, strict=True) if gain > 0]
            if len(improving_moves) > 1:
                rows.append(self.apply_moves(improving_moves))
                fitnesses = fitnesses + (yield rows[-1:])
        for row, fitness in zip(rows, fitnesses, strict=True):
            if fitness > self.fitness or (accepts_ties and fitness == self.fitness):
                self.row = row
                self.fitness = fitness
        return gains
