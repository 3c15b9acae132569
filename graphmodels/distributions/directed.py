"""Bayesian networks: products of conditional tables, which are normalised by construction, and their estimation."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cython_ext.containers.arrays import Floats, Integers
from cython_ext.containers.scopes import Layout
from cython_ext.inference.backoff import MAX_UNPOOLED_STATES, MAX_UNSMOOTHED_CELLS, estimate_with_backoff
from cython_ext.runtime.resources import require_memory
from cython_ext.vector.counting import TableCounter
from graphmodels.distributions.field import Field
from graphmodels.inference.factors import Factors, compute_log
from graphmodels.inference.results import Estimate
from graphmodels.structure.clique_graph import CliqueOrdering, build_clique_families
from graphmodels.structure.directed_graph import get_children

BYTES_PER_CELL = 48  # the counts, and the arrays that they are normalised with


class Counts(Protocol):
    """A source of contingency tables, such as a `TableCounter`."""

    @property
    def total_weight(self) -> float: ...

    def count_tables(self, layout: Layout) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Backoff:
    """Selects the shrinkage of large tables towards smaller ones.

    For a mixture's component, `pooled_counts` has the counts of each variable's states in all the components together.
    """

    pooled_counts: Floats | None = None

    @classmethod
    def from_pooled_rows(cls, counter: TableCounter) -> Backoff:
        cards = counter.rows.cards
        return cls(counter.count_tables(Layout.from_singletons(cards)) if cards.max() > MAX_UNPOOLED_STATES else None)


def has_large_tables(layout: Layout) -> bool:
    return bool(np.diff(layout.offsets).max(initial=0) > MAX_UNSMOOTHED_CELLS)


def count_tables(counter: Counts, layout: Layout) -> Floats:
    """Return the counts of all cells, or raise MemoryError if their estimates would not fit in memory."""
    require_memory(
        BYTES_PER_CELL * layout.cell_count, f"Estimating tables of {layout.cell_count:,} cells", "Use a sparser graph."
    )
    return counter.count_tables(layout)


def compute_pseudocounts(layout: Layout, prior: float) -> Floats:
    """Return pseudocounts that spread 2 × `prior` rows evenly over each table.

    On k binary variables that is 2^-(k-1) × prior a cell (Santana 2004, equation 2.16). Tables that are smoothed in
    this way agree wherever they overlap, as marginals must.
    """
    sizes = np.diff(layout.offsets)
    return np.repeat(2 * prior / sizes, sizes)


def estimate_conditionals(
    counter: Counts, families: Layout, prior: float, ties: Integers | None = None, backoff: Backoff | None = None
) -> Factors:
    """Estimate the table of each family, whose last variable is the child.

    Cells with the same index in `ties` pool their counts. Without `backoff`, a configuration of the parents that has no
    weight gets the uniform distribution.
    """
    counts = count_tables(counter, families)
    if backoff and prior and (has_large_tables(families) or backoff.pooled_counts is not None):
        return Factors(families, compute_log(estimate_with_backoff(families, counts, prior, backoff.pooled_counts)))
    counts = counts + compute_pseudocounts(families, prior)
    if ties is not None:
        counts = np.bincount(ties, counts).astype(float)[ties]
    # Each configuration of the parents has one run of cells, with a cell for each state of the child.
    child_cards = families.cards[get_children(families)]
    run_lengths = np.repeat(child_cards, np.diff(families.offsets) // child_cards)
    totals = np.repeat(np.add.reduceat(counts, np.cumsum(run_lengths) - run_lengths), run_lengths)
    if not totals.all():
        counts[totals == 0] = 1
        totals = np.where(totals == 0, np.repeat(run_lengths, run_lengths), totals)
    return Factors(families, compute_log(counts / totals))


class Directed(Field):
    """A product of `conditionals` in topological order.

    `structure` holds the cliques from which the families were derived, if any. `ties` and `backoff` are the arguments
    of `estimate_conditionals`, which `refit_tables` uses again.
    """

    def __init__(
        self,
        conditionals: Factors,
        structure: CliqueOrdering | None = None,
        ties: Integers | None = None,
        backoff: Backoff | None = None,
    ) -> None:
        super().__init__(conditionals, proposal=conditionals)
        self.normaliser = Estimate(0)
        self.structure = structure
        self.ties = ties
        self.backoff = backoff

    @classmethod
    def from_families(cls, counter: Counts, families: Layout, prior: float, backoff: Backoff | None = None) -> Directed:
        return cls(estimate_conditionals(counter, families, prior, backoff=backoff), backoff=backoff)

    @classmethod
    def from_cliques(
        cls, counter: Counts, structure: CliqueOrdering, prior: float, backoff: Backoff | None = None
    ) -> Directed:
        conditionals = estimate_conditionals(counter, build_clique_families(structure), prior, backoff=backoff)
        return cls(conditionals, structure, backoff=backoff)

    def refit_tables(self, counter: Counts, prior: float) -> Directed:
        """Return a new distribution with the same structure, estimated from `counter`."""
        conditionals = estimate_conditionals(counter, self.factors.layout, prior, self.ties, self.backoff)
        return Directed(conditionals, self.structure, self.ties, self.backoff)

    @property
    def parameter_count(self) -> float:
        """The number of free parameters, ignoring ties."""
        families = self.factors.layout
        return float(families.table_sizes @ (1 - 1 / families.cards[get_children(families)]))

    def compute_conditionals(self, conditioned: Factors) -> Factors:
        is_unconditioned = conditioned.cards is self.factors.cards or (conditioned.cards == self.factors.cards).all()
        return self.factors if is_unconditioned else super().compute_conditionals(conditioned)

    def to_factors(self) -> Factors:
        return self.factors
