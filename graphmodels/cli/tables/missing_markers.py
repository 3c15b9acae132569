"""Texts that mark a missing value in a table file."""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from graphmodels.data.cell_text import match_labels, parse_number

DEFAULT_MARKERS = ("?", "NA", "N/A", "n/a", "#N/A", "<NA>", "nan", "NaN", "NULL", "null")
# These can be real answers, so they are labels unless --missing lists them. Messages suggest the option.
POSSIBLE_MARKERS = {"none", "-", "--", ".", "missing", *map(str.casefold, DEFAULT_MARKERS)}

_TWO_LETTER_CODE = re.compile("[A-Z]{2}")


@dataclass
class MissingMarkers:
    """A list of markers, and a record of how they were applied.

    Attributes
    ----------
    custom : list of str or None
        The markers that replace `DEFAULT_MARKERS`. A number matches in any notation: -9 covers -9.0.
    overrides_states : bool
        Whether a marker is missing even in a column where the model has it as a state.
    matched : set of str
        The markers that were read as missing values.
    states_by_variable : dict
        For each variable, a marker that was read as one of its states.
    """

    custom: list[str] | None = None
    overrides_states: bool = False
    matched: set[str] = field(default_factory=set)
    states_by_variable: dict[Hashable, str] = field(default_factory=dict)

    @cached_property
    def _numeric_markers(self) -> set[float]:
        return {number for number in map(parse_number, self.custom or ()) if number is not None}

    def __contains__(self, text: str) -> bool:
        if self.custom is None:
            return text in DEFAULT_MARKERS
        return text in self.custom or (bool(self._numeric_markers) and parse_number(text) in self._numeric_markers)

    def select_missing(self, variable: Hashable, texts: Collection[str], states: Sequence[Any] = ()) -> set[str]:
        """Return those of a column's distinct `texts` that are missing values. `states` are the model's."""
        markers = {text for text in texts if text in self}
        if not markers:
            return markers
        state_texts = list(map(str, states))
        marker_states = [] if self.overrides_states else [text for text in state_texts if text in self]
        for marker in sorted(markers):
            if match_labels([marker], marker_states, None) != [-1]:
                markers.remove(marker)
                self.states_by_variable[variable] = marker
        if self.custom is None and "NA" in markers:
            labels = {text for text in [*texts, *state_texts] if text and text not in self}
            codes = sorted(filter(_TWO_LETTER_CODE.fullmatch, labels))
            if 2 * len(codes) > len(labels):
                raise ValueError(
                    f"'NA' in column {variable!r} may be a missing value, or a code like {codes[0]!r}. "
                    "Give --missing NA if it is missing; if it is a code, list the other markers, or --missing ''"
                )
        self.matched |= markers
        return markers

    def get_notes(self) -> list[str]:
        """Describe the decisions that the user did not make explicitly."""
        notes = [
            f"{marker!r} is a state of column {variable!r} in the model; --missing would make it a missing value"
            for variable, marker in self.states_by_variable.items()
        ][:1]
        if self.matched and self.custom is None:
            markers = ", ".join(map(repr, sorted(self.matched)))
            notes.append(f"read {markers} as missing; --missing replaces the list of markers")
        return notes
