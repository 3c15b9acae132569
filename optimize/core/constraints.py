"""Constraints that are known before evaluation, and the repair of solutions that violate them."""

from collections import deque
from collections.abc import Callable
from itertools import combinations, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphmodels.utils.checks import check_integer, draw_seed
from optimize.core.arrays import Codes, Indices
from optimize.core.space import Space

type Ones = int | tuple[int, int]
type Mask = NDArray[np.bool_]

# Random rows that are tested in search of the first feasible one: a few seconds for a cheap `feasible`.
MAX_FEASIBILITY_TRIALS = 100_000
# A move of up to this many variables is first repaired by one compensating change, of which so many are tried.
MAX_SMALL_MOVE_SIZE = 2
MAX_COMPENSATING_CHANGES = 256
# Recent feasible rows that serve as references. A feasible corner is preferred, since moving to it only undoes choices.
REFERENCE_COUNT = 64
CORNER_PROBABILITY = 0.8
# Pairs of changes are searched if so many single ones all fail, which suggests an equality, and for linear time.
MIN_PAIR_SEARCH_SIZE = 4
PAIR_TRIALS_PER_VARIABLE = 4


def check_ones(ones: Ones | None, cards: Codes, name: str = "ones") -> tuple[int, int]:
    """Return the minimum and maximum number of non-zero codes that `ones` allows."""
    free_count = int(np.count_nonzero(cards > 1))
    if ones is None:
        return 0, free_count
    bounds = ones if isinstance(ones, tuple | list) else (ones, ones)
    if len(bounds) != 2:
        raise ValueError(f"{name} must be a number or a pair (minimum, maximum), not {ones!r}")
    minimum = check_integer(name, bounds[0], 0, free_count)
    maximum = check_integer(f"the maximum of {name}", bounds[1], minimum)
    return minimum, min(free_count, maximum)


def repair_ones(
    rows: Codes, cards: Codes, bounds: tuple[int, int], rng: np.random.Generator, protected: Mask | int = 0
) -> Codes:
    """Return the rows with non-zero codes added or removed at random. The `protected` variables change last."""
    counts = np.count_nonzero(rows, axis=1)
    target_counts = counts.clip(*bounds)
    violating = np.flatnonzero(counts != target_counts)
    if not len(violating):
        return rows
    # The lowest keys become ones: first the current ones, then the zeros, and never a variable of one value.
    priorities = np.where(rows[violating] == 0, 2 + protected, -1 * protected)
    keys = rng.random(rows[violating].shape) + priorities + 4 * (cards < 2)
    is_one = keys.argsort(axis=1).argsort(axis=1) < target_counts[violating, None]
    random_codes = rng.integers(1, np.maximum(2, cards), keys.shape)
    repaired = rows.copy()
    repaired[violating] = is_one * np.where(rows[violating] > 0, rows[violating], random_codes)
    return repaired


class Constraints:
    """The `feasible`, `repair` and `ones` parameters of a run.

    `feasible` is a black box that is cheap to call. An infeasible row is moved towards a feasible reference until it is
    feasible, and then as far back as possible, so that it ends on the boundary of the feasible region.
    """

    def __init__(
        self,
        space: Space,
        feasible: Callable[[Any], object] | None,
        repair: Callable[[Any], Any] | None,
        ones: Ones | None,
        rng: np.random.Generator,
    ) -> None:
        for name, function in (("feasible", feasible), ("repair", repair)):
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be a function of a solution, not {function!r}")
        self._space = space
        self._feasible = feasible
        self._repair = repair
        self._ones = None if ones is None else check_ones(ones, space.cards)
        self._rng = np.random.default_rng(draw_seed(rng))
        self._references: deque[Codes] = deque(maxlen=REFERENCE_COUNT)
        self._feasible_corners: list[Codes] | None = None

    @property
    def has_repair_function(self) -> bool:
        return self._repair is not None

    def add_references(self, rows: Codes) -> None:
        """Remember feasible rows, towards which infeasible ones can be moved."""
        self._references.extend(rows.copy())

    def is_feasible(self, row: Codes) -> bool:
        """Return whether the row satisfies `ones` and `feasible`."""
        if self._ones and not self._ones[0] <= np.count_nonzero(row) <= self._ones[1]:
            return False
        if self._feasible is None:
            return True
        output = self._feasible(self._space.decode_row(row))
        if output is None or getattr(output, "shape", None):
            raise TypeError(f"feasible must return True or False for one solution, not {output!r}")
        return bool(output)

    def needs_repair(self, row: Codes) -> bool:
        """Return whether the row is infeasible or, with only a `repair` function, is changed by that."""
        if not self.is_feasible(row):
            return True
        return self._feasible is None and not np.array_equal(self._call_repair_function(row), row)

    def repair_row(self, row: Codes, parent: Codes | None = None) -> Codes:
        """Return a feasible row near `row`. Its differences from a feasible `parent` are the last to be undone."""
        is_changed = np.zeros(len(row), bool) if parent is None else row != parent
        if self._ones:
            row = repair_ones(row[None], self._space.cards, self._ones, self._rng, is_changed)[0]
        if self._feasible is None or not self.is_feasible(row):
            row = self._call_repair_function(row)
            if not self.is_feasible(row):
                is_small_move = 0 < is_changed.sum() <= MAX_SMALL_MOVE_SIZE
                compensated = self._find_compensating_change(row, is_changed) if is_small_move else None
                row = self._move_towards_reference(row, is_changed) if compensated is None else compensated
        self._references.append(row)
        return row

    def _call_repair_function(self, row: Codes) -> Codes:
        if self._repair is None:
            return row
        solution = self._repair(self._space.decode_row(row))
        if solution is None:
            raise TypeError("repair must return a solution, not None")
        repaired: Codes = self._space.encode_solutions([solution], "what repair returns")[0].copy()
        return repaired

    def _find_compensating_change(self, row: Codes, is_changed: Mask) -> Codes | None:
        """Return a feasible row that differs from `row` in one other variable, if one is found."""
        cards = self._space.cards
        variables = self._rng.permutation(np.flatnonzero(~is_changed & (cards > 1)))[:MAX_COMPENSATING_CHANGES]
        codes = (row[variables] + self._rng.integers(1, cards[variables])) % cards[variables]
        trial = row.copy()
        for variable, code in zip(variables.tolist(), codes.tolist(), strict=True):
            trial[variable] = code
            if self.is_feasible(trial):
                return trial
            trial[variable] = row[variable]
        return None

    def _move_towards_reference(self, row: Codes, is_changed: Mask) -> Codes:
        reference = self._choose_reference()
        variables = self._rng.permutation(np.flatnonzero(reference != row))
        variables = variables[np.argsort(is_changed[variables], kind="stable")].tolist()
        trial = row.copy()
        for index, variable in enumerate(variables):
            trial[variable] = reference[variable]
            if self.is_feasible(trial):
                self._restore_variables(trial, row, variables[index::-1])
                return trial
        raise ValueError("feasible must give the same answer each time for the same solution")

    def _restore_variables(self, trial: Codes, row: Codes, variables: list[int]) -> None:
        """Copy as many of the variables from `row` into the feasible `trial` as keep it feasible."""
        unrestored = [variable for variable in variables if not self._try_restore(trial, row, variable)]
        # Under an equality constraint no single change is feasible, but a pair may be.
        if len(unrestored) == len(variables) >= MIN_PAIR_SEARCH_SIZE:
            for first, second in islice(combinations(unrestored, 2), PAIR_TRIALS_PER_VARIABLE * len(row)):
                if trial[first] != row[first] and trial[second] != row[second]:
                    self._try_restore(trial, row, np.array([first, second]))

    def _try_restore(self, trial: Codes, row: Codes, variables: int | Indices) -> bool:
        previous_codes = trial[variables]
        trial[variables] = row[variables]
        if self.is_feasible(trial):
            return True
        trial[variables] = previous_codes
        return False

    def _choose_reference(self) -> Codes:
        """Return a feasible row: a corner of the space, a recent row, or a random one."""
        cards = self._space.cards
        corners = [np.zeros(len(cards), self._space.dtype), (cards - 1).astype(self._space.dtype)]
        if self._feasible_corners is None:
            self._feasible_corners = list(filter(self.is_feasible, corners))
        if self._feasible_corners and (not self._references or self._rng.random() < CORNER_PROBABILITY):
            return self._feasible_corners[self._rng.integers(len(self._feasible_corners))]
        if self._references:
            return self._references[self._rng.integers(len(self._references))]
        return self._search_feasible_row(corners)

    def _search_feasible_row(self, corners: list[Codes]) -> Codes:
        """Test in turn a row at a log-uniform distance from each corner, and a uniform row."""
        cards = self._space.cards
        for trial_index in range(MAX_FEASIBILITY_TRIALS):
            is_uniform = trial_index % 3 == 2
            random_fraction = 1 if is_uniform else (0.5 / len(cards)) ** self._rng.random()
            rows = self._space.random(1, self._rng)
            np.copyto(rows, corners[trial_index % 3 % 2], where=self._rng.random(len(cards)) >= random_fraction)
            if self._ones:
                rows = repair_ones(rows, cards, self._ones, self._rng)
            row = self._call_repair_function(rows[0])
            if self.is_feasible(row):
                return row
        raise ValueError(
            f"none of {MAX_FEASIBILITY_TRIALS:,} solutions tried was feasible: pass one as x0, or a repair function"
        )
