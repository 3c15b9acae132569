"""The search for a variable elimination order whose junction tree has few table cells."""

from dataclasses import dataclass

import numpy as np

from cython_ext.containers.arrays import Indices
from cython_ext.containers.scopes import Scopes
from cython_ext.graphs.min_fill import find_min_fill_order
from cython_ext.graphs.triangulation import find_elimination_cliques

MAX_CELLS = 1e18  # no machine can process a larger junction tree, so a search is abandoned there
MAX_RANDOMIZED_CELLS = 1e14  # randomised restarts are unlikely to make a larger one tractable
# The search may take about as long as inference on the best order so far, up to a limit. Times are estimated from
# sizes and not measured, so that the order is reproducible.
SEARCH_NANOSECONDS_PER_CELL = 0.7
MAX_SEARCH_NANOSECONDS = 5e8
NOISE_LEVELS = (0, 0.3, 1, 2)  # relative noise on the fill of a restart, from tie-breaking only to a loose ranking


@dataclass(frozen=True)
class Elimination:
    """The clique of each elimination step, with the eliminated variable first.

    `cliques` is None if the search exceeded its cell limit. `width` and `cell_count` are then lower bounds for the
    order that was abandoned.
    """

    cliques: Scopes | None
    width: int
    cell_count: float

    @classmethod
    def from_cliques(cls, cliques: Scopes) -> Elimination:
        return cls(cliques, int(cliques.lengths.max()) - 1, float(cliques.table_sizes.sum()))

    @property
    def order(self) -> Indices:
        assert self.cliques is not None
        return self.cliques.variables[self.cliques.starts[:-1]]


def _estimate_attempt_nanoseconds(scopes: Scopes, width: int) -> float:
    """Return the cost of one min-fill run: a fixed overhead, reading the scopes, and a fill update for each step."""
    return 5e4 + 40.0 * len(scopes.variables) + scopes.variable_count * (200 + 2.0 * width**2)


def _find_randomized_order(scopes: Scopes, max_cells: float, rng: np.random.Generator) -> Indices | None:
    """Run min-fill with random noise. Half of the runs weight a fill edge by the cardinalities of its endpoints."""
    variable_count = scopes.variable_count
    weights = scopes.cards.astype(np.int64) if rng.random() < 0.5 else np.ones(variable_count, np.int64)
    scales = 1 + rng.choice(NOISE_LEVELS) * rng.random(variable_count)
    offsets = 2 * rng.random(variable_count)
    return find_min_fill_order(scopes, weights, scales, offsets, max_cells)[0]


def find_elimination(scopes: Scopes, max_cells: float = MAX_CELLS) -> Elimination:
    """Return the order with the fewest cells among min-fill, a sweep, and randomised restarts of min-fill."""
    variable_count = scopes.variable_count
    tie_breakers = 1 - 1 / scopes.cards  # below one fill edge, and smaller for fewer states
    order, width, cell_count = find_min_fill_order(
        scopes, np.ones(variable_count, np.int64), np.ones(variable_count), tie_breakers, max_cells
    )
    best = Elimination(None if order is None else find_elimination_cliques(scopes, order, np.inf), width, cell_count)
    attempt_nanoseconds = _estimate_attempt_nanoseconds(scopes, width)
    elapsed_nanoseconds = attempt_nanoseconds
    rng = None  # created after the sweep, since most searches end before it
    while elapsed_nanoseconds < min(SEARCH_NANOSECONDS_PER_CELL * best.cell_count, MAX_SEARCH_NANOSECONDS):
        cell_limit = min(best.cell_count, max_cells)
        if rng is None:
            order = compute_sweep_order(scopes)
            rng = np.random.default_rng(0)
        elif best.cell_count > min(max_cells, MAX_RANDOMIZED_CELLS):
            break
        else:
            order = _find_randomized_order(scopes, cell_limit, rng)
        cliques = None if order is None else find_elimination_cliques(scopes, order, cell_limit)
        if cliques is not None:
            best = Elimination.from_cliques(cliques)
        elapsed_nanoseconds += attempt_nanoseconds
    return best


def compute_sweep_order(scopes: Scopes) -> Indices:
    """Return the reverse Cuthill-McKee order. It crosses a lattice with one frontier, where min-fill opens many."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    shape = (len(scopes), scopes.variable_count)
    incidence = csr_array((np.ones(len(scopes.variables), bool), scopes.variables, scopes.starts), shape=shape)
    adjacency = (incidence.T @ incidence).tocsr()
    return np.ascontiguousarray(reverse_cuthill_mckee(adjacency, symmetric_mode=True), np.int32)
