"""Variables and their states. Users name them by labels, and kernels by variable indices and integer state codes."""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cython_ext.containers.arrays import Indices
from cython_ext.vector.packed_rows import MAX_STATES

type Evidence = Mapping[Any, Any] | None
type States = Sequence[Any]

BINARY_STATES = range(2)
MAX_FLOAT32_INTEGER = 2**24  # float32 holds every integer up to here
MAX_PREVIEW_LENGTH = 8  # values that an error message lists


def format_preview(values: Sequence[Any]) -> str:
    """Format the first few values for an error message."""
    text = ", ".join(repr(to_python_scalar(value)) for value in values[:MAX_PREVIEW_LENGTH])
    return text if len(values) <= MAX_PREVIEW_LENGTH else f"{text}, ... ({len(values):,} in all)"


def to_python_scalar(value: Any) -> Any:
    """Convert a NumPy number or string to the Python type, whose `repr` does not name NumPy."""
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def sort_labels(labels: Iterable[Any]) -> list[Any]:
    """Sort labels by value if they are comparable, and otherwise by type and text, which is also reproducible."""
    labels = list(labels)
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=lambda label: (type(label).__name__, str(label)))


def check_states(variable: Hashable, states: Any) -> States:
    """Validate the states that a user declared. Return a range if they equal their codes, and otherwise a tuple."""
    if not isinstance(states, range):
        if isinstance(states, str | bytes) or not isinstance(states, Iterable):
            raise TypeError(f"the states of {variable!r} must be a list of values, not {states!r}")
        states = tuple(map(to_python_scalar, sort_labels(states) if isinstance(states, set | frozenset) else states))
        if len(set(states)) < len(states):
            raise ValueError(f"the states of {variable!r} repeat a value: {format_preview(states)}")
        if all(type(state) is int for state in states) and states == tuple(range(len(states))):
            states = range(len(states))
    if not states or states[MAX_STATES:]:
        raise ValueError(f"{variable!r} must have between 1 and {MAX_STATES:,} states")
    return states  # type: ignore[no-any-return]


def depends_on_precision(value: Any) -> bool:
    """Return whether `value` is a finite float that float32 may round: a fraction, or a very large number."""
    if not isinstance(value, float | np.floating) or not math.isfinite(value):
        return False
    return not float(value).is_integer() or abs(float(value)) > MAX_FLOAT32_INTEGER


def is_rounded(narrow: Any, wide: Any) -> bool:
    """Return whether `narrow` is the float `wide` as a float32 or float16 column stores it."""
    if not (depends_on_precision(narrow) and depends_on_precision(wide)):
        return False
    with np.errstate(over="ignore"):
        if float(narrow) == float(np.float32(wide)):
            return not float(narrow).is_integer() or float(str(np.float32(narrow))) == float(wide)
        # Distinct labels round alike in float16, like large integers in float32, so only the printed decimal matches.
        is_float16 = float(np.float16(narrow)) == float(narrow)
        return is_float16 and bool(np.float32(str(np.float16(narrow))) == np.float32(wide))


def encode_labels(states: States, values: Iterable[Any]) -> list[int]:
    """Return the code of each value, or -1 for one that is not a state.

    A float that equals no state matches the one that is the same number in another floating-point precision.
    """
    code_by_state = {state: code for code, state in enumerate(states)}
    values = [float(value) if isinstance(value, np.floating) else value for value in values]
    codes = [code_by_state.get(value, -1) for value in values]
    if unmatched := [index for index, code in enumerate(codes) if code < 0 and depends_on_precision(values[index])]:
        float_states = sorted(filter(depends_on_precision, states))
        for index in unmatched:
            value = values[index]
            position = bisect_left(float_states, value)
            neighbours = float_states[max(0, position - 1) : position + 1]
            matches = [state for state in neighbours if is_rounded(state, value) or is_rounded(value, state)]
            if len(matches) == 1:
                codes[index] = code_by_state[matches[0]]
    return codes


def _is_widened_float32(states: States) -> bool:
    """Return whether all states are float32 values, and one prints differently as float64, as 0.1 does."""
    if not all(isinstance(state, float) for state in states):
        return False
    with np.errstate(over="ignore"):
        narrow = np.array(states, np.float32)
    return narrow.tolist() == list(states) and narrow.astype(str).astype(float).tolist() != list(states)


def create_unknown_state_error(variable: Hashable, value: Any, states: States) -> ValueError:
    return ValueError(
        f"unknown state {to_python_scalar(value)!r} of variable {to_python_scalar(variable)!r}; "
        f"its states are {format_preview(states)}"
    )


@dataclass(frozen=True, eq=False)
class Domain:
    """The variable with index v has the label `variables[v]`, and its code c stands for the label `states[v][c]`."""

    variables: Sequence[Hashable]
    states: Sequence[States]

    @cached_property
    def cards(self) -> Indices:
        """The cardinality of each variable: its number of states."""
        return np.fromiter(map(len, self.states), np.int32, len(self.states))

    @cached_property
    def is_coded(self) -> bool:
        """Whether every state is its own code."""
        return all(states == range(len(states)) for states in set(self.states))

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        """The index of each variable. The name of this attribute is part of the fingerprint of a `MarkovNetwork`."""
        return {variable: index for index, variable in enumerate(self.variables)}

    def get_variable_index(self, variable: Hashable) -> int:
        if variable not in self._numbers:
            raise ValueError(
                f"unknown variable {to_python_scalar(variable)!r}; the variables are {format_preview(self.variables)}"
            )
        return self._numbers[variable]

    def encode_evidence(self, evidence: Evidence) -> Indices | None:
        """Return the code of each observed variable and -1 for the others, or None if there is no evidence."""
        if evidence is not None and not isinstance(evidence, Mapping | pd.Series):
            raise TypeError(f"evidence must be a dict of variable: state, not {type(evidence).__name__}")
        if evidence is None or not len(evidence):
            return None
        codes = np.full(len(self.variables), -1, np.int32)
        for variable, state in evidence.items():
            index = self.get_variable_index(variable)
            (codes[index],) = encode_labels(self.states[index], [state])
            if codes[index] < 0:
                raise create_unknown_state_error(variable, state, self.states[index])
        return codes

    def get_states_by_variable(self) -> dict[Hashable, list[Any]]:
        return dict(zip(self.variables, map(list, self.states), strict=True))

    def create_state_index(self, variable_index: int) -> pd.Index:
        """Return the states of a variable as a pandas index."""
        states = self.states[variable_index]
        if _is_widened_float32(states):  # a float32 index finds the state under either precision
            return pd.Index(list(states), np.float32)
        return pd.Index(states if isinstance(states, range) else list(states), tupleize_cols=False)
