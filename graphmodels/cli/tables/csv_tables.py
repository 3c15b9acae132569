"""Tables of labels from CSV files, as people and spreadsheets save them."""

import shlex
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphmodels.cli.tables import headers
from graphmodels.cli.tables.delimited import Grid, TextColumn, read_grid
from graphmodels.cli.tables.missing_markers import POSSIBLE_MARKERS, MissingMarkers
from graphmodels.data import cell_text
from graphmodels.data.categorical import check_categorical
from graphmodels.data.domain import Domain, create_unknown_state_error, format_preview, sort_labels
from graphmodels.io.csv_writing import format_column, generate_csv, quote_source_text

# Text in a numeric column gets a note if it is rarer than this, since it is then probably a missing-value marker.
ROWS_PER_STRAY_WORD = 10


@dataclass(frozen=True)
class ReadOptions:
    """The command-line options for a table. None means that the value is inferred."""

    header: bool | None
    separator: str | None
    skip_rows: int
    encoding: str
    markers: MissingMarkers
    case: str | None
    keep_empty_rows: bool
    drop: Sequence[str]


@dataclass(frozen=True)
class CsvTable:
    """A parsed file. `names` is None if there is no header, and `notes` collects messages for the user."""

    body: Grid
    names: list[str] | None
    options: ReadOptions
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_file(cls, path: Path, options: ReadOptions, domain: Domain | None, keep_all_rows: bool) -> CsvTable:
        """Read a file for the model with `domain`, or for a fit. `keep_all_rows` keeps rows such as ",,"."""
        grid = read_grid(path, options.separator, options.skip_rows, options.encoding, options.keep_empty_rows)
        is_nonempty = np.zeros(len(grid.lines), bool)
        for column in grid.columns:
            is_nonempty |= np.array(list(map(bool, column.cells))).take(column.codes)
        grid = _trim_padding(grid, len(domain.variables) if domain else 0)
        nonempty = grid if is_nonempty.all() else grid.select_rows(is_nonempty)
        has_header = is_nonempty.any() and options.header
        if has_header is None and domain:  # a model rejects annotation rows as unknown states
            has_header = headers.detect_model_header(nonempty, domain, options.markers)
        elif has_header is None:
            has_header = headers.detect_header(nonempty, options.markers)
            headers.reject_annotation_rows(nonempty.select_rows(slice(has_header, None)), has_header, options.markers)
        is_body = grid.lines > (nonempty.lines[0] if has_header else 0)
        is_selected = is_body & (is_nonempty | keep_all_rows | options.keep_empty_rows)
        if not is_selected.any():
            raise ValueError("the file has a header, and no rows" if has_header else "the file has no rows")
        table = cls(grid.select_rows(is_selected), nonempty.get_row(0) if has_header else None, options)
        if skipped_count := np.count_nonzero(is_body & ~is_selected):
            table.notes.append(f"skipped {skipped_count:,} empty rows; --keep-empty-rows reads them as missing values")
        name_counts = Counter(map(cell_text.normalize_text, table.names or []))
        if repeated := [name for name, count in name_counts.items() if name and count > 1]:
            cause = f"line {nonempty.lines[0]} names two columns {format_preview(repeated)}"
            raise ValueError(f"{cause}; if it is data, give --no-header")
        return table

    def infer_frame(self, categorical: Sequence[str]) -> pd.DataFrame:
        """Return the table for a fit, with inferred labels. Columns with no names are numbered from 0."""
        index_names = list(map(str, range(len(self.body.columns))))
        header = self.names or index_names
        names = [name or index_name for name, index_name in zip(header, index_names, strict=True)]
        dropped = cell_text.find_columns(self.options.drop, names)
        declared = cell_text.find_columns(categorical, names)
        is_numbered = header == index_names
        columns: dict[Hashable, Any] = {}
        for index, (name, column) in enumerate(zip(header, self.body.columns, strict=True)):
            if index in dropped or not (name or column.cell_counts):
                continue
            if not name:
                raise ValueError(
                    f"column {index}, counting from 0, has no name. Give --drop {index} if it holds row labels, "
                    "--skip-rows if the first line is a title, or --no-header if it is data"
                )
            variable = index if is_numbered else name
            columns[variable] = self._infer_column(variable, column, index in declared)
        return pd.DataFrame(columns, copy=False)

    def _infer_column(self, variable: Hashable, column: TextColumn, is_declared: bool) -> Any:
        """Return a column as an array of numbers or booleans, or else as a categorical."""
        missing = self.options.markers.select_missing(variable, column.cell_counts)
        counts = Counter({text: count for text, count in column.cell_counts.items() if text not in missing})
        if not counts:
            raise ValueError(f"column {variable!r} is empty or all missing; give --drop {shlex.quote(str(variable))}")
        if not is_declared:
            is_numeric = len(counts) > 2 and all(map(cell_text.NUMBER.fullmatch, counts))
            values = [float(text.replace(",", ".")) if is_numeric else text for text in counts]
            check_categorical(variable, values, counts.total())
        words = [text for text in counts if not cell_text.is_literal(text)]
        is_rare = ROWS_PER_STRAY_WORD * sum(counts[word] for word in words) < counts.total()
        if 0 < len(words) < len(counts) and (is_rare or all(word.casefold() in POSSIBLE_MARKERS for word in words)):
            self.notes.append(f"{words[0]!r} in column {variable!r} is a label; --missing would make it missing")
        labels = cell_text.infer_labels(variable, counts, self.options.case)
        states = sort_labels(set(labels.values()))
        code_by_state = {state: code for code, state in enumerate(states)}
        codes = _recode_column(column, [code_by_state.get(labels.get(cell), -1) for cell in column.cells])
        types = set(map(type, states))
        if is_declared or len(types) > 1 or types == {str} or max(map(abs, states)) >= 2**63:
            return pd.Categorical.from_codes(codes, pd.Index(states, dtype=object if len(types) > 1 else None))
        typed = pd.to_numeric(np.array(states), downcast="integer" if types == {int} else None)
        return typed.take(codes) if codes.min() >= 0 else pd.array(typed).take(codes, allow_fill=True)

    def locate_variables(self, domain: Domain) -> list[int]:
        """Return the column index of each of a model's variables."""
        variables = list(domain.variables)
        if self.names is not None:
            return cell_text.match_columns(self.names, variables)
        width = len(self.body.columns)
        indices = [index for index in range(width) if str(index) not in self.options.drop]
        if len(indices) == len(variables):
            return indices
        if set(variables) <= set(range(width)) and variables != list(range(len(variables))):  # `fit` dropped some
            return variables  # type: ignore[return-value]
        raise ValueError(f"the file has {width} columns and no header, but the model has {len(variables)}; see --drop")

    def _encode_texts(self, column: TextColumn, variable: Hashable, states: Sequence[Any]) -> list[int]:
        """Return the state's code for each of `column.texts`, or -1 for a missing value."""
        missing = self.options.markers.select_missing(variable, column.cell_counts, states)
        codes = cell_text.match_labels(
            list(map(cell_text.unescape_formula, column.texts[1:])), states, self.options.case
        )
        codes = [-1 if cell in missing else code for cell, code in zip(column.cells, [-1, *codes], strict=True)]
        for index, (cell, code) in enumerate(zip(column.cells, codes, strict=True)):
            if code < 0 and cell in column.cell_counts and cell not in missing:
                line = self.body.lines[(column.codes == index).argmax()]
                advice = ". If it marks a missing value, give --missing" if cell.casefold() in POSSIBLE_MARKERS else ""
                raise ValueError(f"line {line}: {create_unknown_state_error(variable, cell, states)}{advice}")
        return codes

    def encode_frame(self, domain: Domain) -> pd.DataFrame:
        """Return a model's columns, as categoricals of its states."""
        indices = self.locate_variables(domain)
        if self.names and (unused := [name for name in np.delete(self.names, indices).tolist() if name]):
            self.notes.append(f"the model does not use the columns {format_preview(unused)}")
        if self.names and domain.variables[0] == 0 and "0" not in self.names:
            self.notes.append("the columns are matched by position, as those of the model have no names")
        columns = {}
        for variable_index, (index, variable) in enumerate(zip(indices, domain.variables, strict=True)):
            column = self.body.columns[index]
            codes = _recode_column(column, self._encode_texts(column, variable, domain.states[variable_index]))
            columns[variable_index] = pd.Categorical.from_codes(codes, domain.create_state_index(variable_index))
        return pd.DataFrame(columns, copy=False).set_axis(pd.Index(domain.variables, tupleize_cols=False), axis=1)

    def generate_imputed_csv(self, imputed: pd.DataFrame, domain: Domain, separator: str) -> Iterator[str]:
        """Yield the file's text, with missing values taken from `imputed`, a completion of `encode_frame`."""
        columns = [
            (column.codes, ["", *(quote_source_text(text, separator) for text in column.texts[1:])])
            for column in self.body.columns
        ]
        for index, states, (variable, series) in zip(
            self.locate_variables(domain), domain.states, imputed.items(), strict=True
        ):
            codes, fields = columns[index]
            state_codes = self._encode_texts(self.body.columns[index], variable, states)
            spellings = dict(zip(reversed(state_codes), reversed(fields), strict=True))
            formatted_codes, formatted = format_column(pd.Series(series.cat.categories), separator)
            state_fields = [spellings.get(code) or formatted[formatted_codes[code]] for code in range(len(states))]
            is_missing = (np.array(state_codes) < 0).take(codes)
            codes = np.where(is_missing, len(fields) + series.cat.codes.to_numpy(int), codes)
            columns[index] = codes.astype(np.min_scalar_type(len(fields) + len(states))), fields + state_fields
        return generate_csv(columns, self.names, separator)

    def build_imputed_frame(self, imputed: pd.DataFrame, domain: Domain) -> pd.DataFrame:
        """Return all columns: the model's from `imputed`, and the others as text."""
        columns = {}
        for index, (_, series) in zip(self.locate_variables(domain), imputed.items(), strict=True):
            columns[index] = series.astype(series.cat.categories.dtype).array
        for index, column in enumerate(self.body.columns):
            if index not in columns:
                texts = [cell_text.unescape_formula(text) or None for text in column.texts]
                columns[index] = pd.array(texts, "str").take(column.codes)
        frame = pd.DataFrame(columns).sort_index(axis=1)
        return frame.set_axis(self.names or range(len(columns)), axis=1)


def _trim_padding(grid: Grid, min_width: int) -> Grid:
    """Drop the empty columns at the edges, but keep at least `min_width` columns."""
    used = [index for index, column in enumerate(grid.columns) if any(column.cells)] or [0]
    start = used[0] if used[-1] + 1 - used[0] >= min_width else 0
    return replace(grid, columns=grid.columns[start : max(used[-1] + 1, min_width)])


def _recode_column(column: TextColumn, codes: list[int]) -> Any:
    """Return the state code of each row, in the smallest signed dtype, given that of each of the column's texts."""
    return np.array(codes, np.min_scalar_type(-max(codes) - 2)).take(column.codes)
