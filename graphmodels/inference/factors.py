"""A product of tables over variable indices: the form in which every model is passed to the kernels.

Throughout `inference` and `distributions`, `evidence` is an array with the state code of each observed variable and
-1 for each free one, or None if nothing is observed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cython_ext.containers.arrays import Floats, Indices
from cython_ext.containers.scopes import Layout
from cython_ext.inference.conditioning import condition_tables
from cython_ext.vector.packed_rows import PackedRows
from cython_ext.vector.scoring import sum_tables

MIN_LOG_SHIFT = -1e300  # replaces a maximum of -inf in log-sum-exp, since subtracting that would give NaN


@dataclass(frozen=True, eq=False)
class Factors:
    """A product of non-negative tables in flat arrays, over variable indices and state codes.

    This is the low-level form of a `MarkovNetwork`, from its `to_factors`. Solvers use it to avoid the cost of labels.

    Parameters
    ----------
    layout : Layout
        The cardinality of each variable, the scope of each table, and the table's offset in `log_cells`.
    log_cells : ndarray of float
        The natural logarithms of the tables, concatenated, with -inf for a zero. The last variable runs fastest.
    """

    layout: Layout
    log_cells: Floats

    @classmethod
    def concatenate(cls, parts: Sequence[Factors]) -> Factors:
        """Multiply several products over the same variables.

        Parameters
        ----------
        parts : sequence of Factors
            The products.

        Returns
        -------
        Factors
            All their tables, in order.
        """
        layout = Layout.concatenate([part.layout for part in parts])
        return cls(layout, np.concatenate([part.log_cells for part in parts]))

    @property
    def cards(self) -> Indices:
        """The cardinality of each variable: its number of states."""
        return self.layout.cards

    @cached_property
    def has_zeros(self) -> bool:
        """Whether any table has a zero."""
        return bool(self.log_cells.min(initial=0) == -np.inf)

    def compute_log_product(self, rows: PackedRows) -> Floats:
        """Evaluate the product at each row.

        Parameters
        ----------
        rows : PackedRows
            State codes. A table is skipped for a row in which one of its variables is missing.

        Returns
        -------
        ndarray of float
            The logarithm of each row's product.
        """
        parts = [sum_tables(self.layout, self.log_cells, chunk) for _, chunk in rows.iter_chunks()]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def condition_on(self, evidence: Indices | None) -> Factors:
        """Slice the tables at the observed states.

        Parameters
        ----------
        evidence : ndarray of int32 or None
            The code of each observed variable, and -1 for each free one.

        Returns
        -------
        Factors
            The product in which each observed variable has a single state.
        """
        if evidence is None:
            if self.cards.min() > 1:
                return self
            evidence = np.full(len(self.cards), -1, np.int32)
        return Factors(*condition_tables(self.layout, self.log_cells, evidence))

    def divide_by_constant(self, log_constant: float) -> Factors:
        """Divide the product by a constant, spread over all tables so that none overflows.

        Parameters
        ----------
        log_constant : float
            The logarithm of the constant.

        Returns
        -------
        Factors
            The scaled product.
        """
        return Factors(self.layout, self.log_cells - log_constant / len(self.layout))

    def list_log_tables(self) -> list[tuple[list[int], Floats]]:
        """Split `log_cells` into tables.

        Returns
        -------
        list of (list of int, ndarray)
            The scope of each table, and a view of its logarithms with one axis for each variable.
        """
        pairs = zip(self.layout.to_lists(), np.split(self.log_cells, self.layout.offsets[1:-1]), strict=False)
        return [(scope, cells.reshape(self.cards[scope])) for scope, cells in pairs]


def compute_log_state_count(cards: Indices, evidence: Indices | None) -> float:
    """Return the log of the number of joint states of the free variables."""
    return float(np.log(cards if evidence is None else cards[evidence < 0]).sum())


def compute_log(values: Floats) -> Floats:
    """Return `np.log(values)`, without a warning for zeros."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def exponentiate_table(scope: object, log_table: Floats) -> Floats:
    """Return `np.exp(log_table)`. Raises ValueError, naming `scope`, if its maximum overflows or underflows."""
    maximum = log_table.max()
    if maximum > np.log(np.finfo(float).max) or -np.inf < maximum < np.log(np.finfo(float).tiny):
        raise ValueError(f"the table over {scope} reaches exp({maximum:.0f}), beyond float64; rescale the factors")
    return np.exp(log_table)
