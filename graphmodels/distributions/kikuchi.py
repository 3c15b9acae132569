"""The Kikuchi approximation of a distribution: k(x) = Π p(x_R)^c_R (Santana 2004, equation 4.2)."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Layout
from graphmodels.distributions.directed import (
    Backoff,
    Counts,
    compute_pseudocounts,
    count_tables,
    estimate_conditionals,
    has_large_tables,
)
from graphmodels.distributions.field import Field
from graphmodels.inference.factors import Factors, compute_log
from graphmodels.structure.clique_graph import build_clique_families, build_clique_ordering
from graphmodels.structure.graph import Graph
from graphmodels.structure.region_graph import RegionGraph, build_region_graph

# The range of the number of pseudo-rows: from no effect, to a multiple of the rows that leaves no dependence.
MIN_PSEUDO_ROWS = 0.01
MAX_PSEUDO_ROW_FACTOR = 100
LOG_PSEUDO_ROW_TOLERANCE = 0.05  # the likelihood is flat near its maximum


def _shrink_regions(
    counter: Counts, regions: RegionGraph, layout: Layout, counts: Floats, prior: float, backoff: Backoff
) -> Floats:
    """Return pseudocounts that shrink every region towards the product of its variables' marginals.

    All regions get the same number of pseudo-rows, so that their tables still agree where they overlap. That number
    maximises the leave-one-out value of Σ c log p(region), which on a chordal graph is the log-likelihood.
    """
    from scipy.optimize import minimize_scalar

    marginals = estimate_conditionals(counter, Layout.from_singletons(layout.cards), prior, backoff=backoff)
    products = np.exp(_sum_over_scopes(layout, marginals))
    sizes = np.diff(layout.offsets)
    totals = np.add.reduceat(counts, layout.offsets[:-1])
    occupied = np.flatnonzero(counts)
    region = np.searchsorted(layout.offsets, occupied, "right") - 1
    weights = regions.coefficients[region] * counts[occupied]
    removed = np.minimum(counts[occupied], 1)
    leave_one_out_counts = counts[occupied] - removed + 2 * prior / sizes[region]
    leave_one_out_totals = totals[region] - removed + 2 * prior
    occupied_products = products[occupied]

    def compute_loss(log_row_count: float) -> float:
        row_count = np.exp(log_row_count)
        probabilities = (leave_one_out_counts + row_count * occupied_products) / (leave_one_out_totals + row_count)
        return -float(weights @ compute_log(probabilities))

    bounds = np.log(MIN_PSEUDO_ROWS), np.log(max(counter.total_weight, 1) * MAX_PSEUDO_ROW_FACTOR)
    result = minimize_scalar(
        compute_loss, bounds=bounds, args=(), method="bounded", options={"xatol": LOG_PSEUDO_ROW_TOLERANCE}
    )
    return products * math.exp(result.x)


def _sum_over_scopes(layout: Layout, marginals: Factors) -> Floats:
    """Return, for each cell of each table, the sum of the log marginals of its variables' states."""
    sizes = np.diff(layout.offsets)
    scope = np.repeat(np.arange(len(layout)), sizes)
    cell = np.arange(layout.cell_count)
    remainder = cell - layout.offsets[scope]
    sums = np.zeros(layout.cell_count)
    for depth in range(1, layout.lengths.max() + 1):  # from the last variable, which runs fastest
        is_long_enough = layout.lengths[scope] >= depth
        scope = scope[is_long_enough]
        cell = cell[is_long_enough]
        remainder = remainder[is_long_enough]
        variable = layout.variables[layout.starts[scope + 1] - depth]
        remainder, state = np.divmod(remainder, layout.cards[variable])
        sums[cell] += marginals.log_cells[marginals.layout.offsets[variable] + state]
    return sums


class KikuchiField(Field):
    """The product of the regions' marginals, each raised to its counting number.

    Its `proposal` is the factorisation over the ordered clique graph of the same graph.
    """

    proposal: Factors

    def __init__(
        self, factors: Factors, proposal: Factors, seed: int, regions: RegionGraph, backoff: Backoff | None = None
    ) -> None:
        super().__init__(factors, proposal, seed)
        self.regions = regions
        self.backoff = backoff

    @classmethod
    def from_graph(
        cls,
        counter: Counts,
        variables: Sequence[Hashable],
        graph: Graph,
        prior: float,
        seed: int,
        backoff: Backoff | None,
    ) -> KikuchiField:
        """Estimate the approximation on the maximal cliques of `graph` and their intersections."""
        regions = build_region_graph(variables, graph.cliques)
        layout = Layout.from_scopes(regions.scopes)
        families = build_clique_families(build_clique_ordering(variables, graph))
        return cls._estimate_tables(counter, regions, layout, families, prior, seed, backoff)

    def refit_tables(self, counter: Counts, prior: float) -> KikuchiField:
        """Return a new distribution with the same regions, estimated from `counter`."""
        return self._estimate_tables(
            counter, self.regions, self.factors.layout, self.proposal.layout, prior, self.seed, self.backoff
        )

    @classmethod
    def _estimate_tables(
        cls,
        counter: Counts,
        regions: RegionGraph,
        layout: Layout,
        families: Layout,
        prior: float,
        seed: int,
        backoff: Backoff | None,
    ) -> KikuchiField:
        counts = count_tables(counter, layout)
        if backoff and prior and has_large_tables(layout):
            counts = counts + _shrink_regions(counter, regions, layout, counts, prior, backoff)
        counts = counts + compute_pseudocounts(layout, prior)
        sizes = np.diff(layout.offsets)
        # Each table has its own total where values are missing. One with no rows at all is uniform.
        counts += np.repeat(np.add.reduceat(counts, layout.offsets[:-1]) == 0, sizes)
        log_cells = compute_log(counts / np.repeat(np.add.reduceat(counts, layout.offsets[:-1]), sizes))
        powers = np.repeat(regions.coefficients, sizes)
        # Where an inner region has no weight, the cliques around it have none either: 0 / 0 is 0.
        log_cells[(powers < 0) & np.isneginf(log_cells)] = 0
        log_cells *= powers
        del counts, powers  # to lower the peak memory
        return cls(
            Factors(layout, log_cells),
            estimate_conditionals(counter, families, prior, backoff=backoff),
            seed,
            regions,
            backoff,
        )

    @property
    def parameter_count(self) -> float:
        """The number of free parameters, by inclusion-exclusion over the regions."""
        return float(self.regions.coefficients @ (self.regions.scopes.table_sizes - 1))
