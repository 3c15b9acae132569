from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Layout

MAX_UNSMOOTHED_CELLS: int
MAX_UNPOOLED_STATES: int

def estimate_with_backoff(
    families: Layout, counts: Floats, prior: float, pooled_counts: Floats | None = None
) -> Floats: ...
