import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Scopes

def limit_degree(edges: Scopes, max_degree: int, max_contexts: float, significant_count: int) -> NDArray[np.bool_]: ...
def find_maximal_cliques(edges: Scopes, strengths: Floats, max_cliques: int) -> Scopes: ...
