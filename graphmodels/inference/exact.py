"""Exact inference by bucket elimination on the junction tree of an elimination order."""

import heapq
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from cython_ext.containers.arrays import Floats, Indices
from cython_ext.containers.scopes import MAX_TABLE_CELLS, Layout
from cython_ext.runtime.resources import require_memory
from cython_ext.vector.bucket_tree import BucketTree
from graphmodels.inference.factors import Factors
from graphmodels.inference.results import ZeroProbabilityError
from graphmodels.structure.elimination import Elimination, find_elimination

LISTED_STATE_OVERHEAD = 800  # bytes of Python objects: six array headers, two tuples and their floats
ADVICE = (
    'Approximate methods: "kikuchi", "bethe" or "gibbs" for marginals, "kikuchi", "bethe" or "ais" for '
    'log Z, and "gibbs" for samples.'
)

type _Query = Literal["sum", "marginals", "maximum", "conditionals"]


class TreewidthError(MemoryError):
    """The junction tree does not fit in the memory limit. Nothing large has been allocated."""


class _CollectedTree(NamedTuple):
    """A bucket tree after the upward pass. `log_total` is the log of the sum, or the maximum, over all states."""

    buckets: BucketTree
    elimination: Elimination
    log_total: float


def _estimate_peak_cells(factors: Factors, buckets: BucketTree, elimination: Elimination, query: _Query) -> float:
    """Return the maximum number of floats that `query` holds at one time, besides the factors."""
    message_sizes = buckets.message_sizes
    if query == "maximum":
        return float(message_sizes.sum())
    if query == "conditionals":  # the ancestral sampler copies them as float32, with states padded to a power of 2
        assert elimination.cliques is not None
        padded_cards = 2.0 ** np.maximum(1, np.ceil(np.log2(elimination.cliques.table_sizes / message_sizes)))
        return float(elimination.cell_count + message_sizes @ padded_cards / 2)
    incoming_sizes = np.bincount(buckets.parents, message_sizes, len(message_sizes) + 1)[:-1]
    live_sizes = np.cumsum(message_sizes - incoming_sizes) + incoming_sizes  # if a message is freed once it is used
    if query == "sum":
        return float(live_sizes.max())
    return float((np.cumsum(message_sizes) + live_sizes).max() + factors.layout.cell_count)


def _collect_messages(factors: Factors, query: _Query, elimination: Elimination | None = None) -> _CollectedTree:
    """Check that `query` fits in memory before any message is computed, and then run the upward pass."""
    elimination = elimination or find_elimination(factors.layout)
    job = f"Exact inference on a junction tree of width {elimination.width}"
    if elimination.cliques is None:
        raise TreewidthError(f"{job} or more is beyond any memory limit. {ADVICE}")
    buckets = BucketTree(factors.layout, factors.log_cells, elimination.cliques)
    cell_count = _estimate_peak_cells(factors, buckets, elimination, query) + factors.layout.cell_count
    try:
        require_memory(8 * cell_count, job, ADVICE)
    except MemoryError as error:
        raise TreewidthError(str(error)) from None
    table_sizes = elimination.cliques.table_sizes if query == "conditionals" else buckets.message_sizes
    if table_sizes.max() > MAX_TABLE_CELLS:
        raise TreewidthError(f"{job} needs a table of over {MAX_TABLE_CELLS:,} cells. {ADVICE}")
    log_total = buckets.collect_messages(maximize=query == "maximum", keep_messages=query != "sum")
    if log_total == -np.inf:
        raise ZeroProbabilityError
    return _CollectedTree(buckets, elimination, log_total)


def compute_log_partition(factors: Factors, elimination: Elimination | None = None) -> float:
    return _collect_messages(factors, "sum", elimination).log_total


def compute_marginals(factors: Factors, scopes: Layout) -> tuple[Floats, float]:
    """Return the concatenated joint marginals of `scopes`, from one calibration, and log Z."""
    unit_factors = Factors(scopes, np.zeros(scopes.cell_count))  # they force each scope into a clique
    tree = _collect_messages(Factors.concatenate([factors, unit_factors]), "marginals")
    cells = tree.buckets.distribute_messages(len(factors.layout))
    totals = np.add.reduceat(cells, scopes.offsets[:-1])
    return cells / np.repeat(totals, np.diff(scopes.offsets)), tree.log_total


def compute_conditionals(factors: Factors) -> Factors:
    """Return the same distribution as a product of conditionals, in topological order."""
    return Factors(*_collect_messages(factors, "conditionals").buckets.compute_conditionals())


def estimate_listed_state_bytes(cards: Indices) -> int:
    """Return the memory that `generate_best_states` holds for each state that it has yielded."""
    return LISTED_STATE_OVERHEAD + 4 * len(cards) + 6 * int(cards.sum())


class _ListedState(NamedTuple):
    """A state that has been yielded, and its remaining deviations in order of their loss in log value.

    A deviation sets one variable to another value. It is an index into the states of all variables, concatenated in
    elimination order.
    """

    state: Indices
    log_value: float
    losses: Floats
    deviations: Indices


def generate_best_states(factors: Factors, elimination: Elimination | None = None) -> Iterator[tuple[Indices, float]]:
    """Yield each state of positive probability with the log of its product, best first (Lawler 1972).

    Variables are assigned in reverse elimination order. A successor of a state copies it up to one of the variables
    that were maximised freely, deviates there, and takes the best values from then on.
    """
    tree = _collect_messages(factors, "maximum", elimination)
    order = tree.elimination.order
    cards = factors.cards[order]
    step_by_deviation = np.repeat(np.arange(len(order)), cards)
    state_offsets = np.cumsum(cards) - cards
    state_bytes = estimate_listed_state_bytes(factors.cards)
    listed: list[_ListedState] = []
    heap: list[tuple[float, int]] = []  # minus the log value of a listed state's next successor, and the state's index

    state = np.zeros(len(order), np.int32)
    free_count = len(order)
    log_value = tree.log_total
    while True:
        losses = tree.buckets.complete_states(state, free_count)
        yield state.copy(), log_value
        require_memory(len(listed) * state_bytes, f"Listing {len(listed):,} states")
        deviations = np.argsort(losses, kind="stable")[: np.isfinite(losses).sum()].astype(np.int32)
        if len(deviations):
            heapq.heappush(heap, (losses[deviations[0]] - log_value, len(listed)))
        listed.append(_ListedState(state, log_value, losses[deviations], deviations))
        if not heap:
            return

        negative_log_value, parent_index = heapq.heappop(heap)
        parent = listed[parent_index]
        listed[parent_index] = _ListedState(parent.state, parent.log_value, parent.losses[1:], parent.deviations[1:])
        if len(parent.deviations) > 1:
            heapq.heappush(heap, (parent.losses[1] - parent.log_value, parent_index))
        log_value = -negative_log_value
        free_count = int(step_by_deviation[parent.deviations[0]])
        state = parent.state.copy()
        state[order[free_count]] = parent.deviations[0] - state_offsets[free_count]
