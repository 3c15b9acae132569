from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from cython_ext.vector.family_scores import FamilyScores

class StructureSearch:
    parents: list[list[int]]
    leaves: list[list[tuple[tuple[int, int], ...]]]
    moves: list[tuple[float, int, int]]
    def __init__(
        self,
        scores: FamilyScores,
        parameter_penalty: float,
        max_parents: int,
        uses_trees: bool,
        is_acyclic: bool,
        allows_removal: bool,
        constraints: NDArray[np.int8] | None = None,
    ) -> None: ...
    def set_arcs(self, arcs: Iterable[Sequence[int]]) -> None: ...
    def apply_moves(self, max_moves: int, escapes: bool = False) -> None: ...
