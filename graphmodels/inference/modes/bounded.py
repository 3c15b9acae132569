"""The most probable state of a product of tables within a limit on the work, as a subroutine of solvers."""

import numpy as np

from cython_ext.containers.arrays import Indices
from cython_ext.graphs.min_fill import find_bounded_order
from cython_ext.graphs.triangulation import find_elimination_cliques
from graphmodels.inference.exact import generate_best_states
from graphmodels.inference.factors import Factors
from graphmodels.structure.elimination import Elimination, find_elimination


def exact_mode(factors: Factors, max_cells: float) -> Indices | None:
    """Find the most probable state, if that takes a junction tree of at most `max_cells`.

    Parameters
    ----------
    factors : Factors
        The product to maximise.
    max_cells : float
        The limit on the total number of cells in the junction tree's tables.

    Returns
    -------
    ndarray of int32 or None
        The code of each variable, or None if no such junction tree is found.

    Raises
    ------
    ZeroProbabilityError
        If the product is 0 in every state.
    """
    elimination = find_elimination(factors.layout, max_cells)
    if elimination.cliques is None:
        return None
    return next(generate_best_states(factors, elimination))[0]


def conditional_mode(factors: Factors, clique_cells: float, rng: np.random.Generator) -> tuple[Indices, float]:
    """Fix enough variables at state 0 that the treewidth is low, and find the most probable state of the others.

    Parameters
    ----------
    factors : Factors
        The product to maximise.
    clique_cells : float
        The limit on the number of cells of each clique.
    rng : numpy.random.Generator
        Randomises the choice of the fixed variables.

    Returns
    -------
    state : ndarray of int32
        The code of each variable.
    cell_count : float
        The total number of cells in the junction tree, which measures the work done.
    """
    order, is_fixed = find_bounded_order(factors.layout, 1 + rng.random(len(factors.cards)), clique_cells)
    conditioned = factors.condition_on(np.where(is_fixed, 0, -1).astype(np.int32))
    cliques = find_elimination_cliques(conditioned.layout, order, np.inf)
    assert cliques is not None
    elimination = Elimination.from_cliques(cliques)
    return next(generate_best_states(conditioned, elimination))[0], elimination.cell_count
