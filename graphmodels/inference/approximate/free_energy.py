"""Minimisation of the Kikuchi free energy, F = Σ_α Σ q_α log(q_α / ψ_α) + Σ_β c_β Σ q_β log q_β.

α runs over the outer regions, whose potentials ψ are products of the model's factors. β runs over the inner regions,
whose counting numbers are c. Their beliefs q must be marginals of the outer beliefs. A sweep updates every inner region
once, and its "change" is the largest change in a probability.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Layout, Scopes
from cython_ext.graphs.regions import find_supersets
from cython_ext.vector.region_beliefs import RegionBeliefs, gather_factors
from graphmodels.inference.approximate.anderson import AndersonAccelerator, subtract_logs
from graphmodels.inference.factors import Factors
from graphmodels.inference.results import ConvergenceError, ZeroProbabilityError
from graphmodels.structure.elimination import compute_sweep_order
from graphmodels.structure.region_graph import RegionGraph, find_maximal_scopes

ROUNDING_ERROR = 1e-13  # a smaller change is a fixed point in float64
# A loop has stalled if its change does not halve within this many sweeps. The double loop converges more slowly.
SINGLE_LOOP_STALL_LIMIT = 50
DOUBLE_LOOP_STALL_LIMIT = 3000
# Beliefs that diverge towards 0 and 1 change little as probabilities, so their logarithms must be this stable too.
MAX_LOG_BELIEF_CHANGE = 1e-3
# An inner loop ends when its change falls to this fraction of the first. A stall halves it, down to the minimum.
INNER_TOLERANCE = 0.3
MIN_INNER_TOLERANCE = 0.01
SWEEPS_PER_EXTRAPOLATION = 3  # amortises the cost of an extrapolation
# For this many sweeps the double loop continues below `tol`, since a short run gains full precision cheaply.
FULL_PRECISION_SWEEPS = 500


@dataclass(frozen=True)
class Solution:
    """A local minimum of the free energy.

    `log_partition` is -F, and `probabilities` are the concatenated marginals. `dependence` is each variable's part of
    the total correlation of its regions. `nanoseconds` is the estimated cost of the run.
    """

    log_partition: float
    probabilities: Floats
    dependence: Floats
    messages: Floats
    nanoseconds: float


class FreeEnergy:
    """The free energy of `factors` on a region graph. `log_potentials` has the tables of its outer regions."""

    def __init__(self, factors: Factors, regions: RegionGraph) -> None:
        scopes = regions.scopes.to_lists()
        is_outer = find_maximal_scopes(regions.scopes)
        # The single variables are always the first inner regions, so that their beliefs are the marginals.
        counting_numbers: dict[tuple[int, ...], int] = {(variable,): 0 for variable in range(len(factors.cards))}
        counting_numbers |= {tuple(scopes[index]): regions.coefficients[index] for index in np.flatnonzero(~is_outer)}
        self._outer = Layout.from_lists(factors.cards, [scopes[index] for index in np.flatnonzero(is_outer)])
        self._inner = Layout.from_lists(factors.cards, list(counting_numbers))
        self._counting_numbers = np.array(list(counting_numbers.values()), float)
        self._outer_by_inner = find_supersets(self._inner, self._outer)
        self._sweep_order = compute_sweep_order(self._outer_by_inner.build_incidence())
        self.log_potentials = self.compute_log_potentials(factors)

    def compute_log_potentials(self, factors: Factors) -> Floats:
        """Multiply each factor into an outer region that contains it, and return the log tables of those regions."""
        outer_by_factor = find_supersets(factors.layout, self._outer)
        if not outer_by_factor.lengths.all():
            raise ValueError(f"factor {outer_by_factor.lengths.argmin()} lies within none of the regions")
        return gather_factors(factors.layout, factors.log_cells, self._outer, outer_by_factor)

    def find_minimum(
        self, log_potentials: Floats, tol: float, max_iter: int, warm_start: Solution | None = None
    ) -> Solution:
        """Try plain message passing, and fall back to the slower double loop, which decreases F monotonically."""
        beliefs = RegionBeliefs(self._outer, log_potentials, self._inner, self._outer_by_inner)
        if warm_start is not None:
            beliefs.shift_messages(np.where(np.isfinite(warm_start.messages), warm_start.messages, 0))
        change, sweep_count = self._run_single_loop(beliefs, max_iter)
        if not change <= tol and sweep_count < max_iter:
            beliefs = RegionBeliefs(self._outer, log_potentials, self._inner, self._outer_by_inner)
            change, double_loop_sweep_count = self._run_double_loop(beliefs, tol, max_iter - sweep_count)
            sweep_count += double_loop_sweep_count
        if not change <= tol:
            raise ConvergenceError(
                f"belief propagation has not converged after {sweep_count:,} sweeps: the beliefs still change by "
                f"{change:.2g}, above tol={tol:g}. Raise max_iter or tol in method=Kikuchi(...), or use other regions"
            )
        return self._build_solution(beliefs, log_potentials, sweep_count)

    def _build_solution(self, beliefs: RegionBeliefs, log_potentials: Floats, sweep_count: int) -> Solution:
        outer_beliefs = np.exp(beliefs.outer_beliefs)
        inner_beliefs = np.exp(beliefs.inner_beliefs)
        outer_entropies = np.add.reduceat(entr(outer_beliefs), self._outer.offsets[:-1])
        inner_entropies = np.add.reduceat(entr(inner_beliefs), self._inner.offsets[:-1])
        variable_entropies = inner_entropies[: self._inner.variable_count]
        expected_log_potential = (outer_beliefs * np.where(outer_beliefs > 0, log_potentials, 0)).sum()
        dependence = _distribute_total_correlation(self._outer, outer_entropies, variable_entropies)
        dependence += _distribute_total_correlation(self._inner, inner_entropies, variable_entropies)
        return Solution(
            log_partition=float(
                expected_log_potential + outer_entropies.sum() + self._counting_numbers @ inner_entropies
            ),
            probabilities=inner_beliefs[: self._inner.cards.sum()],
            dependence=dependence,
            messages=beliefs.messages,
            nanoseconds=sweep_count * beliefs.sweep_nanoseconds,
        )

    def _run_single_loop(self, beliefs: RegionBeliefs, max_iter: int) -> tuple[float, int]:
        """Run generalised belief propagation. Return the last change, or inf on failure, and the number of sweeps.

        Sweeps alternate in direction, which solves a tree in two.
        """
        if (self._outer_by_inner.lengths + self._counting_numbers).min() <= 0:  # the update is undefined
            return np.inf, 0
        checkpoint_change = np.inf
        for sweep_count in range(1, max_iter + 1):
            previous_beliefs = beliefs.inner_beliefs.copy()
            order = self._sweep_order if sweep_count % 2 else self._sweep_order[::-1]
            change = beliefs.run_sweep(order, self._counting_numbers, self._counting_numbers, previous_beliefs)
            if not ROUNDING_ERROR < change < np.inf:
                break
            if sweep_count % SINGLE_LOOP_STALL_LIMIT == 0:
                if change > checkpoint_change / 2:
                    break
                checkpoint_change = change
        log_change = np.abs(subtract_logs(beliefs.inner_beliefs, previous_beliefs)).max()
        if beliefs.has_underflow or not log_change < MAX_LOG_BELIEF_CHANGE:
            return np.inf, sweep_count
        return change, sweep_count

    def _run_double_loop(self, beliefs: RegionBeliefs, tol: float, max_iter: int) -> tuple[float, int]:
        """Run the double loop of Heskes, Albers and Kappen (2003). Return the last change and the number of sweeps.

        The concave terms, those with c < 0, are replaced by their tangents at the current beliefs. That gives a convex
        upper bound on F, which the inner loop minimises, so F decreases in each outer iteration.
        """
        convex_numbers = np.maximum(self._counting_numbers, 0)
        inner_tolerance = INNER_TOLERANCE
        sweep_count = 0
        checkpoint_change = np.inf
        checkpoint_sweep = 0
        while True:
            tangent_point = beliefs.inner_beliefs.copy()
            change = self._run_bound_sweep(beliefs, convex_numbers, tangent_point)
            sweep_count += 1
            if change <= (min(ROUNDING_ERROR, tol) if sweep_count < FULL_PRECISION_SWEEPS else tol):
                return change, sweep_count
            sweep_count += self._run_inner_loop(
                beliefs, convex_numbers, tangent_point, inner_tolerance * change, max_iter - sweep_count
            )
            if sweep_count >= max_iter:
                return change, sweep_count
            if change <= checkpoint_change / 2:
                checkpoint_change = change
                checkpoint_sweep = sweep_count
            elif sweep_count - checkpoint_sweep > DOUBLE_LOOP_STALL_LIMIT:
                inner_tolerance = max(inner_tolerance / 2, MIN_INNER_TOLERANCE)
                checkpoint_sweep = sweep_count

    def _run_inner_loop(
        self, beliefs: RegionBeliefs, convex_numbers: Floats, tangent_point: Floats, tol: float, max_iter: int
    ) -> int:
        """Sweep until the change is at most `tol`, and return the number of sweeps.

        Under strong couplings plain sweeps converge only as 1 / t, so the messages are extrapolated. An extrapolation
        that more than doubles the change is rolled back.
        """
        accelerator = AndersonAccelerator()
        min_change = np.inf
        previous_messages = beliefs.messages.copy()
        for sweep_count in range(1, max_iter + 1):
            change = self._run_bound_sweep(beliefs, convex_numbers, tangent_point)
            if change <= tol:
                return sweep_count
            if sweep_count % SWEEPS_PER_EXTRAPOLATION:
                continue
            if change > 2 * min_change:
                beliefs.shift_messages(accelerator.compute_rollback(beliefs.messages))
                accelerator = AndersonAccelerator()
                min_change = np.inf
            else:
                beliefs.shift_messages(accelerator.compute_correction(previous_messages, beliefs.messages))
                min_change = min(min_change, change)
            previous_messages = beliefs.messages.copy()
        return max_iter

    def _run_bound_sweep(self, beliefs: RegionBeliefs, convex_numbers: Floats, tangent_point: Floats) -> float:
        """Run one sweep on the convex bound, and return its change."""
        change = beliefs.run_sweep(self._sweep_order, self._counting_numbers, convex_numbers, tangent_point)
        if change == np.inf:  # a belief is 0 in every state
            raise ZeroProbabilityError
        return change


def _distribute_total_correlation(regions: Scopes, region_entropies: Floats, variable_entropies: Floats) -> Floats:
    """Divide each region's total correlation equally among its variables, and return the sum for each variable."""
    total_correlations = np.add.reduceat(variable_entropies[regions.variables], regions.starts[:-1]) - region_entropies
    contributions = np.repeat(total_correlations / regions.lengths, regions.lengths)
    return np.bincount(regions.variables, contributions, len(variable_entropies)).astype(float)
