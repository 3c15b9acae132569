import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Layout, Scopes

VARIATES: NDArray[np.float32]

class CostTerms:
    tables: Layout
    clauses: Scopes
    variable_count: int
    def __init__(self, tables: Layout, cells: Floats, clauses: Scopes, weights: Floats) -> None: ...
    def to_spin_form(self) -> tuple[Floats, Scopes, Floats]: ...
