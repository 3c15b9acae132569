from cython_ext.containers.arrays import Indices
from cython_ext.containers.scopes import Scopes

def find_elimination_cliques(scopes: Scopes, order: Indices, max_cells: float) -> Scopes | None: ...
