import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Floats, Indices, Integers
from cython_ext.containers.cost_terms import CostTerms
from cython_ext.containers.scopes import Layout, Scopes

def grow_region(scopes: Scopes, scopes_by_variable: Scopes, roots: Indices, size: float) -> NDArray[np.bool_]: ...
def label_blocks(scopes: Scopes, patterns: NDArray[np.int64]) -> Indices: ...

class Restriction:
    def __init__(
        self,
        terms: CostTerms,
        base_row: Indices,
        blocks: Indices,
        shifts: Indices,
        block_cards: Integers,
        max_clause_length: int,
        seed: int,
    ) -> None: ...
    def build_tables(self, penalty: float) -> tuple[Layout, Floats]: ...
