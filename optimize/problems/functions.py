"""The test functions of appendix A.2 of the thesis. All are on bits, and are maximised."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.utils.checks import check_integer, check_positive
from graphmodels.utils.docstrings import inherit_docstring
from optimize.core.arrays import Codes, Values
from optimize.core.problem import Problem
from optimize.core.space import MAX_VARIABLES
from optimize.problems.additive import Additive
from optimize.problems.torus import build_square_grid

MAX_DECEPTIVE_ORDER = 20  # a block's table has 2**k cells
# Decimal values are stored as integers over a scale, so that their sums are exact.
F3_VALUES = (9, 8, 0, 10)  # by the number of ones
F3_SCALE = 10
CUBAN_VALUES = (595, 200, 595, 100, 1000, 50, 90, 150)  # by three bits, read as a binary number
CUBAN_SCALE = 1000
# The state of a block of HIFF. The state of two adjacent blocks is the bitwise or of theirs.
ALL_ZEROS = 1
ALL_ONES = 2
MIXED = ALL_ZEROS | ALL_ONES


def _build_unitation_table(values: Sequence[float]) -> Values:
    """Return the flat table of a function on `len(values) - 1` bits that is `values[u]` where u bits are 1."""
    return np.asarray(values, float)[np.bitwise_count(np.arange(2 ** (len(values) - 1)))]


def _split_into_blocks(n: int, block_size: int) -> list[range]:
    if check_integer("n", n, block_size, MAX_VARIABLES) % block_size:
        raise ValueError(f"n must be a multiple of {block_size}, not {n}")
    return [range(start, start + block_size) for start in range(0, n, block_size)]


class _UnitationProblem(Problem):
    """A function of the number of ones alone.

    Parameters
    ----------
    n : int
        The number of bits.
    """

    def _set_values(self, values_by_unitation: ArrayLike) -> None:
        self._values_by_unitation = np.asarray(values_by_unitation, float)
        self.optimum = float(self._values_by_unitation.max())

    def _values(self, codes: Codes) -> Values:
        return self._values_by_unitation[codes.sum(axis=1)]  # type: ignore[no-any-return]


@inherit_docstring()
class OneMax(_UnitationProblem):
    """The number of ones.

    Examples
    --------
    >>> from optimize.problems import OneMax
    >>> OneMax(3)([[1, 0, 1], [0, 0, 1]])
    array([2., 1.])
    """

    def __init__(self, n: int) -> None:
        super().__init__(n)
        self._set_values(np.arange(n + 1))

    @property
    def scopes(self) -> list[list[int]]:
        return [[variable] for variable in range(self.n)]


@inherit_docstring()
class BigJump(_UnitationProblem):
    """The number of ones up to n - m, then 0, and k n for all ones (thesis, equation A.2).

    Parameters
    ----------
    m : int
        The distance from the local optima to the global one.
    k : float
        The value of the global optimum, as a multiple of `n`.
    """

    def __init__(self, n: int, m: int = 3, k: float = 1) -> None:
        super().__init__(n)
        unitations = np.arange(n)
        slope_values = np.where(unitations <= n - check_integer("m", m, 1, n), unitations, 0)
        self._set_values(np.append(slope_values, check_positive("k", k) * n))


@inherit_docstring()
class Symmetric(_UnitationProblem):
    """The number of ones or the number of zeros, whichever is larger (thesis, equation A.6)."""

    def __init__(self, n: int) -> None:
        super().__init__(n)
        unitations = np.arange(n + 1)
        self._set_values(np.maximum(unitations, n - unitations))


@inherit_docstring()
class F3Deceptive(Additive):
    """A sum over blocks of three bits, worth 0.9, 0.8, 0 and 1 for zero to three ones (thesis, equation A.3).

    Parameters
    ----------
    n : int
        The number of bits, a multiple of 3.
    """

    def __init__(self, n: int) -> None:
        table = _build_unitation_table(F3_VALUES)
        super().__init__(n, [(block, table) for block in _split_into_blocks(n, 3)], scale=F3_SCALE)
        self.optimum = n / 3


@inherit_docstring()
class Deceptive(Additive):
    """A sum of traps: a block of k bits with u ones is worth k if u = k, else k - 1 - u (thesis, equation A.4).

    Parameters
    ----------
    n : int
        The number of bits, a multiple of `k`.
    k : int
        The size of a block.
    """

    def __init__(self, n: int, k: int = 4) -> None:
        check_integer("k", k, 1, MAX_DECEPTIVE_ORDER)
        table = _build_unitation_table([*reversed(range(k)), k])
        super().__init__(n, [(block, table) for block in _split_into_blocks(n, k)])
        self.optimum = float(n)


@inherit_docstring()
class NF3Deceptive(Additive):
    """F3Deceptive on all bits but the first, which selects the function or its complement (thesis, equation A.7).

    If the first bit is 0, each block is worth 1 minus its value in `F3Deceptive`.

    Parameters
    ----------
    n : int
        The number of bits, 1 more than a multiple of 3.
    """

    def __init__(self, n: int) -> None:
        if check_integer("n", n, 4) % 3 != 1:
            raise ValueError(f"n must be 1 more than a multiple of 3, not {n}")
        block_table = _build_unitation_table(F3_VALUES)
        table = np.append(F3_SCALE - block_table, block_table)
        scopes = [[0, *(variable + 1 for variable in block)] for block in _split_into_blocks(n - 1, 3)]
        super().__init__(n, [(scope, table) for scope in scopes], scale=F3_SCALE)
        self.optimum = (n - 1) / 3


@inherit_docstring()
class IsoPeak(Additive):
    """A chain of m = n - 1 overlapping pairs with an isolated optimum at all ones (thesis, equation A.5).

    The first pair is worth m for 11. Each other pair is worth m for 00, and m - 1 for 11.

    Parameters
    ----------
    n : int
        The number of bits, at least 2.
    """

    def __init__(self, n: int) -> None:
        m = check_integer("n", n, 2, MAX_VARIABLES) - 1
        first_term = ((0, 1), [0, 0, 0, m])
        other_terms = [((variable, variable + 1), [m, 0, 0, m - 1]) for variable in range(1, m)]
        super().__init__(n, [first_term, *other_terms])
        self.optimum = float(m * (m - 1) + 1)


@inherit_docstring()
class IsoTorus(Additive):
    """A function on an m × m torus with an isolated optimum at all ones (thesis, equation A.8).

    Each cell has a term on itself and its four neighbours. That of the first cell is m² for all ones. Each other is m
    for all zeros, and m - 1 for all ones.

    Parameters
    ----------
    n : int
        The number of bits, a square of at least 9.
    """

    def __init__(self, n: int) -> None:
        grid = build_square_grid(n, min_side=3)
        m = len(grid)
        neighbors = [np.roll(grid, step, axis) for axis in (0, 1) for step in (1, -1)]
        first_scope, *other_scopes = np.stack([grid, *neighbors], -1).reshape(n, 5).tolist()
        first_table = _build_unitation_table([0, 0, 0, 0, 0, m * m])
        other_table = _build_unitation_table([m, 0, 0, 0, 0, m - 1])
        super().__init__(n, [(first_scope, first_table), *((scope, other_table) for scope in other_scopes)])
        self.optimum = float(m**3 - m + 1)


@inherit_docstring()
class Cuban5(Additive):
    """A chain of overlapping blocks of five bits, under two conflicting functions in turn (thesis, equation A.9).

    Parameters
    ----------
    n : int
        The number of bits, 5 more than a multiple of 8.
    """

    def __init__(self, n: int) -> None:
        if check_integer("n", n, 5, MAX_VARIABLES) % 8 != 5:
            raise ValueError(f"n must be 5 more than a multiple of 8, not {n}")
        bits = np.indices((2,) * 5)
        a, b, c, d, e = bits
        unitations = bits.sum(axis=0)
        even_table = 4 * np.array(CUBAN_VALUES)[4 * a + 2 * b + c] * (b == d) * (c == e)
        odd_table = CUBAN_SCALE * np.where(e == 0, unitations, a * (unitations - 2))
        tables = [odd_table if index % 2 else even_table for index in range(n // 4)]
        terms = [(range(4 * index, 4 * index + 5), table) for index, table in enumerate(tables)]
        super().__init__(n, terms, scale=CUBAN_SCALE)
        # Dynamic programming over the last bit of each block, which is the first bit of the next.
        best_sums = np.zeros(2)
        for table in tables:
            best_sums = (best_sums[:, None] + table.max(axis=(1, 2, 3))).max(axis=0)
        self.optimum = float(best_sums.max() / CUBAN_SCALE)


@inherit_docstring()
class HIFF(Problem):
    """Hierarchical if-and-only-if (thesis, equation A.10).

    The value is the total size of the aligned blocks of 1, 2, 4, ... bits whose bits are all equal.

    Parameters
    ----------
    n : int
        The number of bits, a power of 2.
    """

    def __init__(self, n: int) -> None:
        super().__init__(n)
        if n & (n - 1):
            raise ValueError(f"n must be a power of 2, not {n}")
        self.optimum = float(n * self.n.bit_length())

    def _values(self, codes: Codes) -> Values:
        totals = np.full(len(codes), float(self.n))
        block_states = np.ascontiguousarray(codes.T) + ALL_ZEROS  # bit 1 becomes ALL_ONES
        block_size = 1
        while block_size < self.n:
            block_size *= 2
            block_states = block_states[::2] | block_states[1::2]
            totals += block_size * np.count_nonzero(block_states != MIXED, axis=0)
        return totals
