"""Conversion between the text of a cell and the label that it stands for."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from graphmodels.data.domain import encode_labels, format_preview, to_python_scalar

NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?")
BOOLEANS = {"true": True, "false": False}
ANSWERS = {"yes", "no", *BOOLEANS}

_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]")
_GENOTYPE = re.compile(r"(([a-z])[/|]?\2 ?)+", re.IGNORECASE)
# Soft hyphen, zero-width space, direction marks, word joiner and byte-order mark.
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")


def to_text(label: Any) -> str:
    return str(to_python_scalar(label))


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate."""
    return f"'{text}" if _FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def unescape_formula(text: str) -> str:
    """Undo `escape_formula`."""
    return text[1:] if text[:1] == "'" and escape_formula(text[1:]) == text else text


def clean_cell(text: str) -> str:
    """Remove surrounding spaces, quotes that a leading space hid from the parser, and a formula escape."""
    cell = text.strip().strip("\ufeff\u200b")
    if text[:1] == " " and len(cell) > 1 and cell[0] == cell[-1] == '"':
        cell = cell[1:-1].replace('""', '"').strip()
    return unescape_formula(cell).strip()


def normalize_text(text: str) -> str:
    """Return a key that is equal for texts that render identically."""
    visible = text if text.isascii() else unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(visible.split())


def fold_text(text: str) -> str:
    """Return a key that also ignores letter case and compatibility forms, such as full-width letters."""
    return unicodedata.normalize("NFKC", normalize_text(text)).casefold()


def is_literal(text: str) -> bool:
    """Return whether `text` is a number or a boolean."""
    return bool(NUMBER.fullmatch(text)) or text.casefold() in BOOLEANS


def parse_number(text: str) -> int | float | None:
    """Return the value of a number in canonical notation, or None for other text, such as 01 or 1,5."""
    if not _PLAIN_NUMBER.fullmatch(text):
        return None
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _merge_spellings(counts: Counter[str], get_key: Callable[[str], str]) -> dict[str, str]:
    """Map each text to the most frequent text with the same key."""
    most_frequent: dict[str, str] = {}
    return {text: most_frequent.setdefault(get_key(text), text) for text, _ in counts.most_common()}


def infer_labels(variable: Hashable, counts: Counter[str], case: str | None) -> dict[str, Any]:
    """Map each text of a column to a boolean or a number if all are such, and otherwise to one spelling."""
    folded = {text.casefold() for text in counts}
    if folded <= {*BOOLEANS, "0", "1"} and folded & BOOLEANS.keys():
        return {text: text.casefold() in ("true", "1") for text in counts}
    numbers = {text: parse_number(text) for text in counts}
    if all(number is not None and str(number) == text for text, number in numbers.items()):  # 01 and 1.10 stay text
        return numbers
    labels = _merge_spellings(counts, normalize_text)
    is_genotype = all(map(_GENOTYPE.fullmatch, counts)) and any(text.istitle() for text in counts)
    if case == "keep" or (case is None and is_genotype):
        return labels
    folded_labels = _merge_spellings(counts, fold_text)
    for text, label in folded_labels.items():
        if case is None and label != labels[text] and fold_text(text) not in ANSWERS:
            raise ValueError(
                f"column {variable!r} has both {label!r} and {text!r}, which differ only in letter case or form. "
                "Give --case ignore if they mean the same, or --case keep if not"
            )
    return folded_labels


def _index_unique(keys: Sequence[Any]) -> dict[Any, int]:
    """Map each key that occurs exactly once to its index."""
    counts = Counter(keys)
    return {key: index for index, key in enumerate(keys) if counts[key] == 1}


def match_labels(texts: Sequence[str], labels: Sequence[Any], case: str | None) -> list[int]:
    """Return the index in `labels` of each text, or -1. The closest spelling has priority."""
    spellings = list(map(to_text, labels))
    exact = _index_unique(spellings)
    if all(text in exact for text in texts):
        return [exact[text] for text in texts]
    normalized = _index_unique(list(map(normalize_text, spellings)))
    folded = _index_unique(list(map(fold_text, spellings)))
    cells = list(map(clean_cell, texts))
    numeric_indices = encode_labels(labels, [BOOLEANS.get(cell.casefold(), parse_number(cell)) for cell in cells])

    def find_index(text: str, cell: str, numeric_index: int) -> int:
        ignores_case = case == "ignore" or (case is None and not _GENOTYPE.fullmatch(cell))
        folded_index = folded.get(fold_text(cell), -1) if ignores_case else -1
        candidates = exact.get(text, -1), normalized.get(normalize_text(cell), -1), numeric_index, folded_index
        return next((index for index in candidates if index >= 0), -1)

    return list(map(find_index, texts, cells, numeric_indices, strict=True))


def match_columns(names: Sequence[str], variables: Sequence[Any]) -> list[int]:
    """Return the index in `names` of each variable. A model with no column names also matches by position."""
    indices = _index_unique(match_labels(names, variables, "ignore"))
    indices |= _index_unique(match_labels(names, variables, "keep"))
    exact = _index_unique(list(map(str, variables)))
    indices |= _index_unique([exact.get(name) for name in names])
    absent = [variable for index, variable in enumerate(variables) if index not in indices]
    if not absent:
        return [indices[index] for index in range(len(variables))]
    if list(variables) != list(range(len(names))):
        raise ValueError(f"the file lacks the columns {format_preview(absent)}; it has {format_preview(names)}")
    return list(range(len(names)))


def find_columns(requested_names: Sequence[str], names: Sequence[Any]) -> list[int]:
    """Return the index in `names` of each column that an option names."""
    indices = match_labels(requested_names, names, None)
    if -1 in indices:
        raise ValueError(
            f"there is no column {requested_names[indices.index(-1)]!r}; there are {format_preview(names)}"
        )
    return indices
