"""The fast path from a numeric table to packed rows, for state codes and for integers that fit in a byte.

`cells` is always the result of `Table.get_numeric_cells`. A function returns None where the fast path does not apply;
the caller then uses `labels.py`, which also reports invalid values.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from cython_ext.containers.arrays import Words
from cython_ext.encoding.recoding import mark_values, recode_values
from cython_ext.runtime.threads import parallel_for
from cython_ext.vector.packed_rows import PackedRows, get_code_dtype
from cython_ext.vector.sparse_rows import SparseRows
from graphmodels.data.categorical import check_categorical
from graphmodels.data.domain import BINARY_STATES, Domain, States
from graphmodels.data.tables import Table

BLOCK_ROWS = 64  # packed rows are stored in blocks of one machine word
CHUNK_CELLS = 2**18  # converted at a time, so that the temporary arrays stay in the cache
MIN_FRAME_CHUNK_BLOCKS = 128  # pandas has an overhead for each column of each slice, so a frame's chunks are longer
HEAD_ROWS = 1024  # from which the states of a long table are guessed
MIN_ROWS_TO_GUESS = 4 * HEAD_ROWS  # in a shorter table, a scan of all rows costs little more
INT8_VALUES = range(-128, 128)
MISSING_BYTE = -128  # stands for NaN
UNKNOWN_CODE = 255
# Up to this fraction of non-zero cells, pairs are counted faster from the entries than from bit planes.
MAX_SPARSE_DENSITY = 0.02


def _get_dense_rows(cells: Any, rows: slice) -> NDArray[Any]:
    if isinstance(cells, pd.DataFrame):
        return cells.iloc[rows].to_numpy()
    return cells[rows] if isinstance(cells, np.ndarray) else cells[rows].toarray()


def _process_chunks(cells: Any, process_chunk: Callable[[slice, NDArray[Any]], None]) -> None:
    """Call `process_chunk` in parallel on each slice of block indices, with the rows of those blocks as an array."""
    row_count, column_count = cells.shape
    min_block_count = MIN_FRAME_CHUNK_BLOCKS if isinstance(cells, pd.DataFrame) else 1
    block_count = max(min_block_count, CHUNK_CELLS // (BLOCK_ROWS * column_count))

    def process_range(start: int, stop: int) -> None:
        for block in range(start * block_count, stop * block_count, block_count):
            rows = slice(BLOCK_ROWS * block, BLOCK_ROWS * (block + block_count))
            process_chunk(slice(block, block + block_count), _get_dense_rows(cells, rows))

    if row_count:
        parallel_for(process_range, -(-row_count // (BLOCK_ROWS * block_count)), row_count * column_count)


def _convert_to_bytes(chunk: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.bool_] | None]:
    """Return a copy with one byte a cell, and the mask of missing values if there are any.

    Raises ValueError unless every cell is NaN or an integer from -127 to 127.
    """
    with np.errstate(invalid="ignore"):
        integers = chunk.astype(np.int8)
    is_changed = integers != chunk
    if integers.min() == MISSING_BYTE and (chunk == MISSING_BYTE).any():
        raise ValueError(f"the value {MISSING_BYTE} is reserved for missing values")
    if not is_changed.any():
        return np.ascontiguousarray(integers).view(np.uint8), None
    if (is_changed != np.isnan(chunk)).any():
        raise ValueError("a value does not fit in int8")
    return np.ascontiguousarray(np.where(is_changed, np.int8(MISSING_BYTE), integers)).view(np.uint8), is_changed


def _is_dense_integer_table(cells: Any) -> bool:
    if isinstance(cells, np.ndarray):
        return bool(cells.dtype.kind != "f")
    return not sparse.issparse(cells) and all(dtype.kind != "f" for dtype in cells.dtypes)


def _find_distinct_values(cells: Any) -> list[list[int]] | None:
    """Return the sorted distinct values of each column, or None if one is not an integer from -127 to 127."""
    occurs = np.zeros((cells.shape[1], len(INT8_VALUES)), np.uint8)
    try:
        _process_chunks(cells, lambda _, chunk: mark_values(_convert_to_bytes(chunk)[0], occurs))
    except ValueError:
        return None
    occurs[:, MISSING_BYTE] = 0
    columns, value_indices = np.nonzero(np.roll(occurs, -INT8_VALUES.start, axis=1))
    distinct_values: list[list[int]] = [[] for _ in occurs]
    for column, value_index in zip(columns.tolist(), value_indices.tolist(), strict=True):
        distinct_values[column].append(INT8_VALUES[value_index])
    return distinct_values


def _wrap_sparse_codes(matrix: Any, domain: Domain) -> PackedRows | None:
    """Return rows that keep the sparse representation, if the matrix is sparse enough and holds only codes."""
    if matrix.nnz > MAX_SPARSE_DENSITY * matrix.shape[0] * matrix.shape[1]:
        return None
    with np.errstate(invalid="ignore"):
        codes = matrix.data.astype(get_code_dtype(domain.cards))
    if (codes != matrix.data).any() or (codes >= domain.cards[matrix.indices]).any():
        return None
    has_explicit_zeros = not codes.all()
    code_matrix = sparse.csr_array((codes, matrix.indices, matrix.indptr), matrix.shape, copy=has_explicit_zeros)
    if has_explicit_zeros:
        code_matrix.eliminate_zeros()
    return SparseRows(domain.cards, code_matrix)


def _build_code_table(domain: Domain) -> NDArray[np.uint8]:
    """Return the code of each byte value, indexed by [variable, byte]."""
    if domain.cards.max() > UNKNOWN_CODE:
        raise ValueError("the codes do not fit in a byte")
    code_table = np.full((len(domain.cards), len(INT8_VALUES)), UNKNOWN_CODE, np.uint8)
    for variable, states in enumerate(domain.states):
        for code, state in enumerate(states):
            if isinstance(state, int | float) and state in INT8_VALUES:
                code_table[variable, int(state)] = code
    code_table[:, MISSING_BYTE] = 0
    return code_table


def _pack_by_chunks(cells: Any, domain: Domain) -> PackedRows:
    """Pack cells that may need recoding or have missing values. Raises ValueError if a value is not a state."""
    rows = PackedRows.zeros(domain.cards, cells.shape[0])
    code_table = None if domain.is_coded else _build_code_table(domain)
    mask_cards = np.full_like(domain.cards, 2)
    missing_blocks: list[tuple[slice, Words]] = []

    def pack_chunk(blocks: slice, codes: NDArray[Any]) -> None:
        if code_table is not None or codes.dtype.kind == "f":
            codes, missing_mask = _convert_to_bytes(codes)
            if code_table is None:
                codes = codes.view(np.int8)
            else:
                recode_values(codes, code_table)
            if missing_mask is not None:
                missing_blocks.append((blocks, PackedRows.from_codes(missing_mask, mask_cards).blocks))
                codes *= ~missing_mask
        rows.blocks[blocks] = PackedRows.from_codes(codes, domain.cards).blocks

    _process_chunks(cells, pack_chunk)
    if missing_blocks:
        rows.observed_mask = PackedRows.zeros(mask_cards, rows.row_count)
        for blocks, missing_words in missing_blocks:
            rows.observed_mask.blocks[blocks] = missing_words
        np.invert(rows.observed_mask.blocks, out=rows.observed_mask.blocks)
    return rows


def pack_numbers(cells: Any, domain: Domain) -> PackedRows | None:
    """Pack a table whose states are known. Return None if a value is not a state, or needs the general path."""
    if domain.is_coded and sparse.issparse(cells) and (rows := _wrap_sparse_codes(cells, domain)):
        return rows
    try:
        if not (domain.is_coded and _is_dense_integer_table(cells)):
            return _pack_by_chunks(cells, domain)
        if isinstance(cells, np.ndarray):
            return PackedRows.from_codes(cells, domain.cards)
        return PackedRows.from_columns([column.to_numpy() for _, column in cells.items()], domain.cards)
    except ValueError:
        return None


def _guess_coded_domain(cells: Any, variables: Sequence[Hashable]) -> Domain | None:
    """Return the domain of a long, non-binary table if the first rows of each column have exactly the codes 0..k."""
    if cells.shape[0] < MIN_ROWS_TO_GUESS or not _is_dense_integer_table(cells):
        return None
    head = _get_dense_rows(cells, slice(HEAD_ROWS))
    distinct_values = _find_distinct_values(head) if head.max() > 1 else None
    if distinct_values is None:
        return None
    if any(len(values) < 2 or values != list(range(len(values))) for values in distinct_values):
        return None
    return Domain(variables, [range(len(values)) for values in distinct_values])


def _scan_domain(table: Table, cells: Any, declared_states: list[States | None], mean_weight: float) -> Domain | None:
    """Return the domain in which the undeclared states are the values in all rows, unless the table is binary."""
    distinct_values = _find_distinct_values(cells)
    if distinct_values is None or not all(distinct_values) or all(set(values) <= {0, 1} for values in distinct_values):
        return None
    all_states = []
    columns = zip(table.variables, table.dtypes, declared_states, distinct_values, strict=True)
    for variable, dtype, declared, values in columns:
        if declared is not None:
            all_states.append(declared)
            continue
        if len(values) > 2:
            check_categorical(variable, values, mean_weight * table.row_count)
        if values == list(range(len(values))):
            all_states.append(range(len(values)))
        else:
            all_states.append(tuple(map(float, values) if dtype.kind == "f" else values))
    return Domain(table.variables, all_states)


def infer_and_pack_numbers(
    table: Table, declared_states: list[States | None], mean_weight: float
) -> tuple[Domain, PackedRows] | None:
    """Do the work of `infer_and_pack_labels` for a numeric table.

    Packing verifies a domain, so the domains that need no scan of the table are tried first.
    """
    cells = table.get_numeric_cells()
    if cells is None:
        return None
    domain = _guess_coded_domain(cells, table.variables) if set(declared_states) == {None} else None
    if domain and (rows := pack_numbers(cells, domain)):
        return domain, rows
    domain = Domain(table.variables, [states or BINARY_STATES for states in declared_states])
    is_plausible = None not in declared_states or set(domain.states) == {BINARY_STATES}
    if is_plausible and (rows := pack_numbers(cells, domain)):
        return domain, rows
    domain = _scan_domain(table, cells, declared_states, mean_weight)
    if domain and (rows := pack_numbers(cells, domain)):
        return domain, rows
    return None
