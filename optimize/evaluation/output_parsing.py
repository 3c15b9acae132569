"""Extracts the objective's value, and its unit, from the text that a program prints."""

import math
import re
from typing import Any, Self

NUMBER = re.compile(r"(?<![\w.])[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|(?:nan|inf|infinity)\b)", re.IGNORECASE)
_PREFIX = r"(?:[kmgtpµμun]i?|kilo|mega|giga|tera|milli|micro|nano)?"
_BASE = r"(?:s|sec|second|b|bp|bit|byte|hz|w|wh|watt|j|joule|g|gram|m|l|v|flop|op)"
_UNIT_WORD = rf"(?:{_PREFIX}{_BASE}|[kgt]i?|min|minute|h|hr|hour|d|day|week|thousand|million|billion)s?"
# Any letters directly after the number are a unit. After a space, or in brackets before it, only a known word is.
_UNIT_AFTER = re.compile(rf"(?:[^\W\d_]+|[ \t]*[%‰]|[^\S\n]+{_UNIT_WORD}\b|[ \t]+\w+(?=/))(?:/\w+)?", re.IGNORECASE)
_UNIT_BEFORE = re.compile(rf"[(\[]({_UNIT_WORD}(?:/\w+)?|%)[)\]][ \t:=]*\Z", re.IGNORECASE)
_MAX_UNIT_LENGTH = 40


class Measurement(float):
    """A number that a program printed, with the unit that it had: the empty string for none."""

    unit: str

    def __new__(cls, value: float, unit: str) -> Self:
        measurement = super().__new__(cls, value)
        measurement.unit = unit
        return measurement

    def __reduce__(self) -> tuple[Any, ...]:
        return Measurement, (float(self), self.unit)


def _find_unit(text: str, start: int, end: int) -> str:
    if match := _UNIT_AFTER.match(text, end):
        unit = match[0].strip()
    elif match := _UNIT_BEFORE.search(text, max(0, start - _MAX_UNIT_LENGTH), start):
        unit = match[1]
    else:
        return ""
    return re.sub(r"(?<=\w{3})s\b", "", unit)  # "1 second" and "2 seconds" have the same unit


def parse_measurement(text: str, start: int, end: int) -> float:
    """Return the number `text[start:end]`, as a `Measurement` unless its unit cannot matter.

    An integer that a float would round is returned as an int.
    """
    value = float(text[start:end])
    if value == 0 or not math.isfinite(value):
        return value
    if re.fullmatch(r"[-+]?\d+", text[start:end]) and int(text[start:end]) != value:
        return int(text[start:end])
    return Measurement(value, _find_unit(text, start, end))


def find_single_number(line: str) -> re.Match[str] | None:
    """Return the only number in the line, or None if there are several or it is part of a word such as 1m30s."""
    matches = list(NUMBER.finditer(line))
    if len(matches) != 1 or re.match(r"[\w.]*\d", line[matches[0].end() :]):
        return None
    return matches[0]
