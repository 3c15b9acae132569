"""Search spaces: conversion between the user's solutions and rows of integer codes."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import islice
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from graphmodels.utils.checks import check_integer
from optimize.core.arrays import Codes

if TYPE_CHECKING:
    import pandas as pd

type SpaceLike = int | Sequence[int] | Codes | Mapping[Any, Iterable[Any]]

MAX_VARIABLES = 10**7
MAX_CHOICES = 2**16  # a code is a uint16
# A space with more free variables has over 2**64 solutions and cannot be exhausted, so its size need not be exact.
MAX_COUNTED_VARIABLES = 64


class Space:
    """A space whose solutions are integer arrays, with entry `v` in `range(cards[v])`.

    Attributes
    ----------
    cards : ndarray of int
        The cardinality of each variable.
    names : sequence
        The name of each variable.
    dtype : numpy.dtype
        The smallest type that holds every code.
    size : int
        The number of solutions, or a lower bound of at least 2**64.
    """

    def __init__(self, cards: Codes) -> None:
        self.cards = cards
        self.names: Sequence[Hashable] = range(len(cards))
        self.dtype = np.dtype(np.uint8 if cards.max() <= 256 else np.uint16)
        self.size = math.prod(cards[cards > 1][:MAX_COUNTED_VARIABLES].tolist())

    @property
    def choices_by_name(self) -> dict[Hashable, list[Any]]:
        """The user's choices for each variable; empty for a space of codes."""
        return {}

    def random(self, row_count: int, rng: np.random.Generator) -> Codes:
        """Return rows of codes drawn uniformly."""
        upper_bound = self.cards if np.ptp(self.cards) else int(self.cards[0])  # a scalar bound is faster
        return rng.integers(upper_bound, size=(row_count, len(self.cards)), dtype=self.dtype)

    def check_codes(self, rows: Any, source: str) -> Codes:
        """Return the rows as codes of this space, or raise a ValueError that names `source`."""
        rows = np.asarray(rows)
        if rows.ndim != 2 or rows.shape[1] != len(self.cards) or rows.dtype.kind not in "biuf":
            raise ValueError(
                f"{source} must be rows of {len(self.cards)} integers, not {rows.dtype} of shape {rows.shape}"
            )
        with np.errstate(invalid="ignore"):
            codes: Codes = rows.astype(self.dtype, order="C", copy=False)
        is_cast_lossy = codes is not rows and (codes != rows).any()
        if is_cast_lossy or (codes.max(initial=0) >= self.cards.min() and (codes >= self.cards).any()):
            row, variable = np.argwhere((codes != rows) | (codes >= self.cards))[0]
            raise ValueError(
                f"{source} has {rows[row, variable]} for variable {variable}, "
                f"which takes 0 to {self.cards[variable] - 1}"
            )
        return codes

    def encode_solutions(self, solutions: Any, source: str) -> Codes:
        """Return the codes of a sequence of solutions. `source` names them in an error."""
        return self.check_codes(solutions, source)

    def encode_input(self, solutions: Any, source: str) -> Codes:
        """Return the codes of one solution, a sequence of them, or a DataFrame with a column for each variable."""
        import pandas as pd

        if isinstance(solutions, pd.DataFrame):
            if missing_names := [name for name in self.names if name not in solutions.columns]:
                raise ValueError(f"{source} has no column {missing_names[0]!r}")
            solutions = self._extract_solutions(solutions[list(self.names)])
        if not hasattr(solutions, "__len__") or isinstance(solutions, str):
            raise TypeError(f"{source} must be a solution or a list of them, not {solutions!r}")
        if not len(solutions):
            return np.empty((0, len(self.cards)), self.dtype)
        is_single = isinstance(solutions, Mapping) or np.isscalar(next(iter(solutions)))
        return self.encode_solutions([solutions] if is_single else solutions, source)

    def _extract_solutions(self, frame: pd.DataFrame) -> Any:
        return frame.to_numpy()

    def decode_row(self, row: Codes) -> Any:
        """Return the solution of one row of codes."""
        return row.astype(np.int64)

    def decode_rows(self, codes: Codes) -> Any:
        """Return the solutions of rows of codes."""
        return codes.astype(np.int64)

    def to_frame(self, codes: Codes) -> pd.DataFrame:
        """Return the solutions as a DataFrame with a column for each variable."""
        import pandas as pd

        return pd.DataFrame(codes.astype(np.int64), copy=False)


class NamedSpace(Space):
    """A space whose solutions are dicts from a variable's name to one of the user's objects."""

    def __init__(self, choices: Mapping[Any, Iterable[Any]]) -> None:
        self.choices = [_check_choices(name, values) for name, values in choices.items()]
        super().__init__(np.array(list(map(len, self.choices))))
        self.names = list(choices)

    @property
    def choices_by_name(self) -> dict[Hashable, list[Any]]:
        return dict(zip(self.names, self.choices, strict=True))

    def _extract_solutions(self, frame: pd.DataFrame) -> Any:
        return frame.to_dict("records")

    def encode_solutions(self, solutions: Any, source: str) -> Codes:
        variables = self.choices_by_name
        rows = []
        for solution in solutions:
            if not isinstance(solution, Mapping) or solution.keys() != variables.keys():
                raise ValueError(f"{source}: a solution must be a dict with the keys {self.names}, not {solution!r}")
            rows.append([_find_code(name, choices, solution[name]) for name, choices in variables.items()])
        return np.array(rows, self.dtype)

    def decode_row(self, row: Codes) -> Any:
        return dict(zip(self.names, map(list.__getitem__, self.choices, row.tolist(), strict=True), strict=True))

    def decode_rows(self, codes: Codes) -> Any:
        return list(map(self.decode_row, codes))

    def to_frame(self, codes: Codes) -> pd.DataFrame:
        import pandas as pd

        columns = [
            _convert_to_series(choices).take(column).reset_index(drop=True)
            for choices, column in zip(self.choices, codes.T, strict=True)
        ]
        return pd.DataFrame(dict(enumerate(columns))).set_axis(pd.Index(self.names, tupleize_cols=False), axis=1)


def _convert_to_series(choices: list[Any]) -> pd.Series:
    """Infer a dtype unless a choice is None, which would become NaN."""
    import pandas as pd

    series = pd.Series(choices, dtype=object)
    return series if any(choice is None for choice in choices) else series.infer_objects()


def _resembles_bounds(values: Any) -> bool:
    """Return whether other libraries would read the value as a range: `(low, high)` or `(low, high, "log")`."""
    if not isinstance(values, tuple) or len(values) not in (2, 3):
        return False
    low, high, *scale = values
    if not all(isinstance(bound, Real) for bound in (low, high)):
        return False
    if scale:
        return isinstance(scale[0], str) and re.fullmatch(r"log|log.?uniform|uniform|linear", scale[0]) is not None
    are_integers = isinstance(low, Integral) and isinstance(high, Integral)
    return not (are_integers and abs(int(high) - int(low)) == 1)  # both readings of (0, 1) have the same values


def _check_choices(name: Hashable, values: Any) -> list[Any]:
    if isinstance(values, Mapping):
        raise ValueError(
            f"space[{name!r}] is a dict, which is ambiguous. Write a list of choices, such as {list(values)!r:.100}, "
            "and give each nested parameter its own key in the space."
        )
    if _resembles_bounds(values):
        low, high = values[:2]
        grid = f"range({low}, {high} + 1)" if isinstance(low + high, Integral) else f"np.linspace({low}, {high}, 100)"
        raise ValueError(
            f"space[{name!r}]={values!r} is ambiguous. Write {[low, high]!r} for these two choices, or {grid} for "
            "the values between them."
        )
    if isinstance(values, str | bytes | set | frozenset) or not isinstance(values, Iterable):
        raise TypeError(f"the choices of {name!r} must be a list, in a fixed order, not {values!r}")
    choices = list(islice(values, MAX_CHOICES + 1))
    if not 1 <= len(choices) <= MAX_CHOICES:
        raise ValueError(f"{name!r} must have between 1 and {MAX_CHOICES:,} choices")
    keys = {(type(choice), choice) if isinstance(choice, str | int | float) else id(choice) for choice in choices}
    if len(keys) < len(choices):
        raise ValueError(f"the choices of {name!r} repeat a value")
    return choices


def _is_equal(choice: Any, value: Any) -> bool:
    are_both_nan = all(isinstance(item, float) and math.isnan(item) for item in (choice, value))
    return are_both_nan or np.array_equal(choice, value)


def _find_code(name: Hashable, choices: list[Any], value: Any) -> int:
    # Identity takes precedence, and then the type, because 1 and True are equal.
    for code, choice in enumerate(choices):
        if choice is value:
            return code
    equal_codes = [code for code, choice in enumerate(choices) if _is_equal(choice, value)]
    if not equal_codes:
        raise ValueError(f"{value!r} is not one of the choices of {name!r}")
    return min(equal_codes, key=lambda code: type(choices[code]) is not type(value))


def make_space(space: SpaceLike | Space) -> Space:
    """Return the `Space` of a number of bits, a list of cardinalities or a dict of choices."""
    if isinstance(space, Space):
        return space
    if isinstance(space, Integral):
        return Space(np.full(check_integer("the number of bits", space, 1, MAX_VARIABLES), 2))
    if isinstance(space, str) or not isinstance(space, Mapping | Sequence | np.ndarray):
        raise TypeError(f"space must be a number of bits, a list of cardinalities or a dict of choices, not {space!r}")
    check_integer("the number of variables", len(space), 1, MAX_VARIABLES)
    if isinstance(space, Mapping):
        return NamedSpace(space)
    is_integer_vector = isinstance(space, np.ndarray) and space.ndim == 1 and space.dtype.kind in "iu"
    for cardinality in (np.min(space), np.max(space)) if is_integer_vector else space:
        check_integer("a cardinality", cardinality, 1, MAX_CHOICES)
    return Space(np.array(space, np.int64))
