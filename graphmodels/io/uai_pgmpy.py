"""The differences between pgmpy's UAI files and the format."""

import numpy as np

from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Layout
from graphmodels.inference.factors import Factors, exponentiate_table
from graphmodels.utils.tokens import TokenReader

ROUNDING_TOLERANCE = 0.02  # in the sum of a distribution whose entries have two decimals
FLOAT_TOLERANCE = 1e-9


def _compute_normalization_error(cells: Floats, row_indices: np.ndarray, is_checked: np.ndarray) -> float:
    """Return the largest distance from 1 of a row's sum, over the rows of the checked cells."""
    return float(abs(np.bincount(row_indices, cells)[row_indices[is_checked]] - 1).max(initial=0))


def _has_pgmpy_layout(reader: TokenReader, factor_count: int) -> bool:
    """Return whether the file has pgmpy's lines: one blank line, one line for each table, and no final line break."""
    return reader.line_numbers[-1] == 5 + 3 * factor_count and not reader.ends_with_line_break


def order_bayes_cells(reader: TokenReader, layout: Layout, cells: Floats) -> Floats:
    """Return the cells of a BAYES file with the last variable fastest. pgmpy writes the first variable fastest.

    The order is recognised by which reading gives conditional distributions. Unnormalised tables keep the standard.
    """
    if not len(layout) or not layout.lengths.all():
        return cells
    sizes = np.diff(layout.offsets)
    child_cards = np.repeat(layout.cards[layout.variables[layout.starts[1:] - 1]], sizes)
    offsets = np.repeat(layout.offsets[:-1], sizes)
    indices = np.arange(len(cells)) - offsets
    row_counts = np.repeat(sizes, sizes) // child_cards
    has_parents = np.repeat(layout.lengths > 1, sizes)
    standard_error = _compute_normalization_error(cells, offsets + indices // child_cards, has_parents)
    transposed_error = _compute_normalization_error(cells, offsets + indices % row_counts, has_parents)
    is_transposed = transposed_error <= ROUNDING_TOLERANCE and 2 * transposed_error + FLOAT_TOLERANCE < standard_error
    is_ambiguous = transposed_error <= standard_error + ROUNDING_TOLERANCE and _has_pgmpy_layout(reader, len(layout))
    if not (is_transposed or is_ambiguous):
        return cells
    tables = zip(layout.to_lists(), np.split(cells, layout.offsets[1:-1]), strict=True)
    transposed = np.concatenate([table.reshape(layout.cards[scope], order="F").ravel() for scope, table in tables])
    if not is_transposed and not np.allclose(transposed, cells, rtol=0, atol=FLOAT_TOLERANCE):
        raise reader.create_error(
            "the file is laid out as pgmpy writes it, with transposed tables, but their sums do not confirm that. "
            "Use MarkovNetwork.from_pgmpy; or, if the last variable runs fastest, change BAYES to MARKOV",
            0,
        )
    return transposed


def list_portable_tables(factors: Factors) -> list[tuple[list[int], Floats]]:
    """Return tables with the same product, in a form that pgmpy reads correctly.

    pgmpy can drop one of two equal factors, misparses a table of one entry, and knows a variable only by its edges.
    """
    log_tables: dict[frozenset[int], tuple[list[int], Floats]] = {}
    log_constant = 0.0
    for scope, log_table in factors.list_log_tables():
        if log_table.size == 1 and factors.cards.max() > 1:
            log_constant += log_table.item()
            continue
        first_scope, log_product = log_tables.get(frozenset(scope), (scope, np.zeros(())))
        log_tables[frozenset(scope)] = first_scope, log_product + log_table.transpose([*map(scope.index, first_scope)])
    connected = {variable for scope in log_tables if len(scope) > 1 for variable in scope}
    # The two variables with the fewest states, but over 1 if possible, give the smallest connecting tables.
    hubs = np.lexsort((factors.cards, factors.cards == 1))[:2].tolist()
    for variable in sorted(range(len(factors.cards)), key=lambda variable: variable == hubs[0]):
        if variable not in connected:
            scope = sorted({variable, hubs[-1] if variable == hubs[0] else hubs[0]})
            log_tables.setdefault(frozenset(scope), (scope, np.zeros(factors.cards[scope])))
            connected.update(scope)
    log_scale = log_constant / len(log_tables)
    return [(scope, exponentiate_table(scope, log_table + log_scale)) for scope, log_table in log_tables.values()]
