"""Hill climbing on a black box within a generational algorithm. Each step is an ordinary evaluation."""

from dataclasses import dataclass

import numpy as np

from graphmodels.utils.checks import check_positive
from optimize.core.arrays import Codes, Indices, Values
from optimize.core.space import Space

# Bounds the memory of the list of untried moves. A larger neighbourhood is sampled.
MAX_UNTRIED_MOVES = 2**20


@dataclass(frozen=True)
class HillClimbing:
    """Local search that needs only the objective: part of each generation are neighbours of the best solution.

    A neighbour differs in one variable. The changes that improved are combined in the next generation. At a local
    optimum, no neighbours are proposed until the algorithm finds a better solution.

    Parameters
    ----------
    share : float, default=0.25
        The maximum fraction of a generation that is used for neighbours, in (0, 1].
    """

    share: float = 0.25

    def __post_init__(self) -> None:
        check_positive("share", self.share, 1)


class HillClimber:
    """The state of `HillClimbing` for one population.

    A move changes one variable to another code. Moves are indexed by variable, and then by the shift of its code.
    """

    def __init__(self, settings: HillClimbing, space: Space) -> None:
        self._max_fraction = settings.share
        self._cards = space.cards
        self._move_ends = np.cumsum(space.cards - 1)  # the end of each variable's range of move indices
        self._best_row: Codes | None = None
        self._best_fitness = -np.inf
        self._untried_moves: Indices | None = None  # None until they are drawn for the best row
        self._combined_rows: Codes = np.empty((0, len(space.cards)), space.dtype)  # at most one

    def insert_neighbors(self, rows: Codes, rng: np.random.Generator) -> Codes:
        """Return `rows` with the last ones replaced by neighbours of the best row."""
        if self._best_row is None:
            return rows
        if self._untried_moves is None:
            move_count = int(self._move_ends[-1])
            self._untried_moves = rng.choice(move_count, min(move_count, MAX_UNTRIED_MOVES), replace=False)
        capacity = max(1, int(self._max_fraction * len(rows)))
        moves, self._untried_moves = np.split(self._untried_moves, [capacity - len(self._combined_rows)])
        retained_count = len(rows) - len(moves) - len(self._combined_rows)
        return np.concatenate([rows[:retained_count], self._apply_moves(self._best_row, moves), self._combined_rows])

    def _apply_moves(self, row: Codes, moves: Indices) -> Codes:
        """Return one neighbour of `row` for each move."""
        variables = np.searchsorted(self._move_ends, moves, "right")
        shifts = self._move_ends[variables] - moves
        neighbors = np.tile(row, (len(moves), 1))
        neighbors[np.arange(len(moves)), variables] = (row[variables] + shifts) % self._cards[variables]
        return neighbors

    def observe_generation(self, rows: Codes, fitness: Values) -> None:
        """Move to the generation's best row if it improves, and combine the single changes that improved."""
        self._combined_rows = self._combined_rows[:0]
        if fitness.max() <= self._best_fitness:
            return
        if self._best_row is not None:
            improved_rows = rows[fitness > self._best_fitness]
            is_changed = improved_rows != self._best_row
            is_neighbor = is_changed.sum(axis=1) == 1
            row_indices, variables = np.nonzero(is_changed & is_neighbor[:, None])
            if len(row_indices) > 1:
                self._combined_rows = self._best_row[None].copy()
                self._combined_rows[0, variables] = improved_rows[row_indices, variables]
        self._best_row = rows[fitness.argmax()]
        self._best_fitness = fitness.max()
        self._untried_moves = None
