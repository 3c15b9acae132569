"""One interface to the types of input table: arrays, data frames and sparse matrices."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from cython_ext.runtime.resources import require_memory
from graphmodels.data.domain import format_preview
from graphmodels.data.frames import convert_to_pandas

if TYPE_CHECKING:
    from narwhals.typing import IntoFrame

type TableLike = ArrayLike | pd.DataFrame | IntoFrame | sparse.sparray[Any, Any] | sparse.spmatrix[Any]
type Rows = NDArray[Any] | pd.DataFrame

# A longer DataFrame is read in slices or by column, so that no copy of it is held in memory.
MAX_COPIED_FRAME_ROWS = 2**13
# The entries of a sparse matrix are already in memory, but each column also gets Python objects and arrays.
BYTES_PER_SPARSE_COLUMN = 256


@dataclass(frozen=True)
class Table:
    """A two-dimensional array, a DataFrame or a sparse matrix, with at least one column."""

    cells: Any

    @classmethod
    def from_input(cls, X: TableLike) -> Table:
        """Validate the parameter `X`. Some of the messages contain phrases that scikit-learn's checks require."""
        cells = convert_to_pandas(X)
        if isinstance(cells, pd.DataFrame):
            if not cells.columns.is_unique:
                repeated = cells.columns[cells.columns.duplicated()].tolist()
                raise ValueError(f"X has more than one column named {format_preview(repeated)}")
        elif sparse.issparse(X):
            cells = cells.tocsr()
            if not cells.has_canonical_format:
                cells = cells.copy()
                cells.sum_duplicates()
        elif not np.ma.is_masked(cells):
            cells = _convert_to_array(cells)
        if cells.ndim != 2:
            raise ValueError(f"X must have two dimensions, but its shape is {cells.shape}. Reshape your data")
        if cells.shape[1] == 0:
            raise ValueError(f"X has no columns: 0 feature(s) (shape={cells.shape}) while a minimum of 1 is required.")
        column_bytes = BYTES_PER_SPARSE_COLUMN if sparse.issparse(cells) else cells.shape[0] / 8
        require_memory(cells.shape[1] * column_bytes, f"A table of shape {cells.shape}")
        return cls(cells)

    @property
    def row_count(self) -> int:
        return int(self.cells.shape[0])

    @property
    def is_frame(self) -> bool:
        return isinstance(self.cells, pd.DataFrame)

    @property
    def column_index(self) -> pd.Index | None:
        return self.cells.columns if self.is_frame else None

    @property
    def variables(self) -> Sequence[Hashable]:
        return self.cells.columns.tolist() if self.is_frame else range(self.cells.shape[1])

    @property
    def dtypes(self) -> list[Any]:
        return self.cells.dtypes.tolist() if self.is_frame else [self.cells.dtype] * self.cells.shape[1]

    def get_numeric_cells(self) -> Any:
        """Return an array, a sparse matrix or a DataFrame if all cells are numbers or all are booleans, else None."""
        dtypes = set(self.dtypes) if self.is_frame else {self.cells.dtype}
        kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in dtypes}
        if not (kinds <= set("iuf") or kinds == {"b"}) or isinstance(self.cells, np.ma.MaskedArray):
            return None
        if not self.is_frame:
            return self.cells
        with suppress(ValueError):
            return np.asarray(self.cells, copy=False)
        return self.cells.to_numpy() if self.row_count <= MAX_COPIED_FRAME_ROWS else self.cells

    def iter_columns(self) -> Iterator[Any]:
        if self.is_frame:
            return (column for _, column in self.cells.items())
        if isinstance(self.cells, np.ndarray):
            return iter(self.cells.T)
        by_column = self.cells.tocsc()
        return (by_column[:, [index]].toarray().ravel() for index in range(by_column.shape[1]))


def _convert_to_array(X: Any) -> NDArray[Any]:
    try:
        cells = np.asarray(X)
    except ValueError:
        raise ValueError("the rows of X differ in length") from None
    if cells.ndim == 0:
        raise TypeError(f"X must be an array, a DataFrame or a sparse matrix, not {type(X).__name__}")
    # NumPy would turn the numbers in a list that also has strings into strings.
    return np.asarray(X, object) if cells.dtype.kind in "US" and isinstance(X, list | tuple) else cells
