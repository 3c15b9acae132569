"""Detection of a header, and of the titles, units, totals and notes that spreadsheets add.

The labels in a row of data recur in their columns. Where that is not decisive, the error names the option.
"""

import numpy as np

from graphmodels.cli.tables.delimited import Grid
from graphmodels.cli.tables.missing_markers import POSSIBLE_MARKERS, MissingMarkers
from graphmodels.data.cell_text import ANSWERS, fold_text, is_literal, match_labels
from graphmodels.data.domain import Domain

# In a shorter column, a label that occurs once is ordinary, and no evidence of a name.
MIN_EVIDENCE_ROWS = 16
# A column's labels repeat if they occur twice on average, with this many further rows for each that occurs once.
ROWS_PER_SINGLETON = 4
MAX_HEADER_COPY_FRACTION = 1 / 8  # a first row that recurs more often is data, not the header of concatenated files
COLUMNS_PER_OUTLIER = 4  # 0, 1, 2, ... is a header only if more than one in this many numbers is atypical of its column
OVERRIDE_ADVICE = "or give --header or --no-header to take the rows as they are"


class _RowComparison:
    """How the non-empty cells of a row compare with their columns, leaving out the row and its copies."""

    def __init__(self, grid: Grid, index: int, markers: MissingMarkers) -> None:
        self.cells = grid.get_row(index)
        self.line = int(grid.lines[index])
        is_copy = np.ones(len(grid.lines), bool)
        for column in grid.columns:
            is_copy &= column.codes == column.codes[index]
        self.copy_lines = np.setdiff1d(grid.lines[is_copy], [self.line])
        self.labels = [cell for cell in self.cells if cell and cell not in markers]
        self.is_literal = all(is_literal(cell) or cell.casefold() in ANSWERS for cell in self.labels)
        self.is_long = len(grid.lines) > MIN_EVIDENCE_ROWS
        self.recurring_count = 0  # cells that occur elsewhere in their column, or are missing-value markers
        self.mistyped_count = 0  # text among numbers, or the reverse
        self.outlier_count = 0  # mistyped cells, and unique cells in a column whose other labels repeat
        for cell, column in zip(self.cells, grid.columns, strict=True):
            counts = column.cell_counts.copy()
            counts[cell] -= 1 + len(self.copy_lines)
            others = {text: count for text, count in counts.items() if count > 0 and text not in markers}
            if cell in markers or fold_text(cell) in map(fold_text, others):
                self.recurring_count += 1
            elif cell and cell.casefold() not in POSSIBLE_MARKERS:
                types = {is_literal(text) for text in others if text.casefold() not in POSSIBLE_MARKERS}
                is_mistyped = types == {not is_literal(cell)}
                singleton_count = list(others.values()).count(1)
                is_repetitive = sum(others.values()) >= max(2 * len(others), 3) + ROWS_PER_SINGLETON * singleton_count
                self.mistyped_count += is_mistyped
                self.outlier_count += is_mistyped or is_repetitive
        self.is_outlier = 2 * self.outlier_count >= max(1, len(self.labels))


def _create_ambiguity_error(line: int) -> ValueError:
    return ValueError(
        f"line {line} may be a header or a row of data. Give --header if it names the columns, or --no-header if not"
    )


def _is_column_numbering(cells: list[str]) -> bool:
    """Return whether `cells` are 0, 1, ..., as pandas writes by default, or 1, 2, 3, ..."""
    start = 1 if cells[0] == "1" and len(cells) > 2 else 0
    return cells == list(map(str, range(start, start + len(cells))))


def detect_header(grid: Grid, markers: MissingMarkers) -> bool:
    """Return whether the first row is a header. `grid` has no empty rows."""
    first = _RowComparison(grid, 0, markers)
    if len(grid.lines) == 1 and not first.is_literal:
        raise ValueError("the file has a header, and no rows; if its only line is data, give --no-header")
    widths = [sum(map(bool, grid.get_row(index))) for index in range(min(len(grid.lines), MIN_EVIDENCE_ROWS))]
    if first.cells[0] and 2 * widths[0] <= max(widths) and not first.recurring_count and not first.is_literal:
        header_index = next(index for index, width in enumerate(widths) if 2 * width > max(widths))
        raise ValueError(
            f"line {first.line} looks like a title. Give --skip-rows {grid.lines[header_index] - 1}, {OVERRIDE_ADVICE}"
        )
    name_count = first.outlier_count if first.is_long else first.mistyped_count
    if _is_column_numbering(first.cells):
        if name_count > len(first.cells) // COLUMNS_PER_OUTLIER and not len(first.copy_lines):
            return True
        raise _create_ambiguity_error(first.line)
    if len(first.copy_lines) > max(1, len(grid.lines) * MAX_HEADER_COPY_FRACTION):
        return False
    if not first.is_literal and (name_count > 2 * first.recurring_count):
        if len(first.copy_lines):
            raise ValueError(
                f"line {first.copy_lines[0]} repeats line {first.line}. Remove it if it is a header, {OVERRIDE_ADVICE}"
            )
        return True
    has_duplicates = len(set(first.labels)) < len(first.labels)
    recurs = not first.outlier_count if first.is_long else first.recurring_count == widths[0] or len(first.copy_lines)
    if not first.mistyped_count and (first.is_literal or first.recurring_count) and (recurs or has_duplicates):
        return False
    raise _create_ambiguity_error(first.line)


def detect_model_header(grid: Grid, domain: Domain, markers: MissingMarkers) -> bool:
    """Return whether the first row holds the names of a model's variables rather than their states."""
    cells = grid.get_row(0)
    pairs = [(cell, states) for cell, states in zip(cells, domain.states, strict=False) if cell and cell not in markers]
    state_count = sum(match_labels([cell], states, None) != [-1] for cell, states in pairs)
    name_count = len(set(match_labels(cells, domain.variables, "ignore")) - {-1})
    is_numbered = all(isinstance(variable, int) for variable in domain.variables)
    has_all_names = name_count == len(domain.variables)
    is_numbering = is_numbered and _is_column_numbering(cells)
    if state_count == len(pairs):
        if is_numbering or (has_all_names and not is_numbered):
            raise _create_ambiguity_error(int(grid.lines[0]))
        return False
    if is_numbering or has_all_names or (not is_numbered and 2 * name_count > len(domain.variables)):
        return True
    # A row with any state is data, whose other cells are then reported as unknown states.
    return not state_count and detect_header(grid, markers)


def reject_annotation_rows(body: Grid, has_header: bool, markers: MissingMarkers) -> None:
    """Raise ValueError for a second header or units at the top of `body`, and totals or a note at the bottom."""
    if len(body.lines) < 3:
        return
    first = _RowComparison(body, 0, markers)
    is_full = len(first.labels) >= min(2, len(body.columns))
    is_names = is_full and first.is_outlier and not first.is_literal
    if has_header and is_names and not len(first.copy_lines):
        raise ValueError(
            f"line {first.line} looks like a header too. Give --skip-rows {first.line - 1} if the lines above it are "
            f"a title, remove it if it holds units, {OVERRIDE_ADVICE}"
        )
    last = _RowComparison(body, -1, markers)
    is_note = len(body.columns) > 1 and last.labels == last.cells[:1] and not last.is_literal
    is_summary = last.is_long and last.outlier_count > max(1, last.recurring_count)
    is_total = last.cells[0].casefold() in ("total", "totals", "sum", "grand total")
    if (is_total or (last.is_outlier and (is_note or is_summary))) and not len(last.copy_lines):
        raise ValueError(f"line {last.line} looks like a total or a note. Remove it, {OVERRIDE_ADVICE}")
