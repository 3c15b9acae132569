"""Marginals and log Z from the Kikuchi free energy, with optional splitting of the state space.

Small regions cannot represent frustration around a long cycle, as on a torus. Their beliefs then converge to nearly
uniform ones, and log Z is overestimated. Clamping a strongly coupled variable reduces that error (Weller and Jebara
2014), so the most probable subspace is split in two while doing so changes log Z.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Layout
from graphmodels.inference.approximate.free_energy import FreeEnergy, Solution
from graphmodels.inference.approximate.region_selection import select_regions
from graphmodels.inference.factors import Factors
from graphmodels.inference.methods import Kikuchi
from graphmodels.inference.results import ZeroProbabilityError

# By default, splits stop at either limit, so that a query takes seconds. The time is estimated, not measured.
MAX_AUTO_SPLITS = 8
MAX_AUTO_NANOSECONDS = 4e9
# Nor is a subspace split if its probability, or the change in log Z from the split that created it, is below this.
MIN_SPLIT_EFFECT = 0.01
MIN_DEPENDENCE = 1e-6  # in nats; below it the beliefs are a product of marginals, which a split cannot improve


@dataclass(frozen=True)
class _Subspace:
    """`log_mask` is -inf for each excluded state of each variable, and 0 for the others."""

    log_mask: Floats
    solution: Solution
    has_converged: bool = False


def _compute_probabilities(subspaces: list[_Subspace]) -> Floats:
    return softmax([subspace.solution.log_partition for subspace in subspaces])


def _split_mask(subspace: _Subspace, singletons: Layout) -> tuple[Floats, Floats]:
    """Return masks for the most probable state of the most dependent variable, and for its other states."""
    variable = subspace.solution.dependence.argmax()
    states = np.arange(*singletons.offsets[variable : variable + 2])
    mode = states[subspace.solution.probabilities[states].argmax()]
    mode_mask = subspace.log_mask.copy()
    mode_mask[states[states != mode]] = -np.inf
    complement_mask = subspace.log_mask.copy()
    complement_mask[mode] = -np.inf
    return mode_mask, complement_mask


def _solve_halves(
    energy: FreeEnergy, subspace: _Subspace, singletons: Layout, method: Kikuchi
) -> list[tuple[Floats, Solution]]:
    """Split a subspace, and return the mask and solution of each half that has positive probability."""
    halves = []
    # The half with the mode starts from the parent's messages, so that it converges to the same minimum.
    for log_mask, warm_start in zip(_split_mask(subspace, singletons), (subspace.solution, None), strict=True):
        log_potentials = energy.log_potentials + energy.compute_log_potentials(Factors(singletons, log_mask))
        with suppress(ZeroProbabilityError):
            halves.append((log_mask, energy.find_minimum(log_potentials, method.tol, method.max_iter, warm_start)))
    return halves


def propagate_beliefs(factors: Factors, method: Kikuchi) -> tuple[Floats, float]:
    """Return the concatenated marginals of all variables, and the estimate of log Z."""
    energy = FreeEnergy(factors, select_regions(factors.layout, method.regions))
    singletons = Layout.from_singletons(factors.cards)
    root_solution = energy.find_minimum(energy.log_potentials, method.tol, method.max_iter)
    subspaces = [_Subspace(np.zeros(singletons.cell_count), root_solution)]
    elapsed_nanoseconds = root_solution.nanoseconds
    is_automatic = method.splits is None and method.regions == "auto"
    for _ in range(MAX_AUTO_SPLITS if is_automatic else method.splits or 0):
        subspaces.sort(key=lambda subspace: (not subspace.has_converged, subspace.solution.log_partition))
        parent = subspaces[-1]
        if parent.has_converged or parent.solution.dependence.max() < MIN_DEPENDENCE:
            break
        is_negligible = _compute_probabilities(subspaces)[-1] < MIN_SPLIT_EFFECT
        exceeds_budget = elapsed_nanoseconds + 2 * parent.solution.nanoseconds > MAX_AUTO_NANOSECONDS
        if is_automatic and (is_negligible or exceeds_budget):
            break
        halves = _solve_halves(energy, parent, singletons, method)
        elapsed_nanoseconds += sum(solution.nanoseconds for _, solution in halves)
        log_partition = np.logaddexp.reduce([-np.inf, *(solution.log_partition for _, solution in halves)])
        has_converged = is_automatic and abs(log_partition - parent.solution.log_partition) < MIN_SPLIT_EFFECT
        subspaces[-1:] = [_Subspace(log_mask, solution, has_converged) for log_mask, solution in halves]
        if not subspaces:
            raise ZeroProbabilityError
    solutions = [subspace.solution for subspace in subspaces]
    probabilities = _compute_probabilities(subspaces) @ np.array([solution.probabilities for solution in solutions])
    return probabilities, float(np.logaddexp.reduce([solution.log_partition for solution in solutions]))
