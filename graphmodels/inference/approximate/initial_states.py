"""Initial states of Markov chains: ancestral samples, or arbitrary states of positive probability."""

import numpy as np

from cython_ext.containers.arrays import Indices, Integers
from cython_ext.containers.scopes import Layout
from cython_ext.inference.support_search import SupportSearch
from cython_ext.runtime.resources import require_memory
from cython_ext.vector.ancestral import AncestralSampler
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.inference.factors import Factors
from graphmodels.inference.results import ConvergenceError, ZeroProbabilityError
from graphmodels.utils.checks import draw_seed

# Finding a state of positive probability is NP-hard, so the table cells that one search may read are limited.
MAX_OPERATIONS_PER_SEARCH = 1e10
# Chains with a common initial state agree even if they do not mix, so the minimum number of searches is always made.
# More are made, up to the maximum, while the total of their operations is within the budget.
MIN_SEARCH_COUNT = 8
MAX_SEARCH_COUNT = 1024
OPERATION_BUDGET = 2e8


def build_uniform_conditionals(cards: Indices) -> Factors:
    return Factors(Layout.from_singletons(cards), np.repeat(-np.log(cards), cards))


def sample_ancestrally(conditionals: Factors, row_count: int, rng: np.random.Generator) -> PackedRows:
    """Draw exact samples of a product of conditionals that is in topological order."""
    return AncestralSampler(conditionals.layout, conditionals.log_cells).sample_rows(row_count, draw_seed(rng))


def _search_support(factors: Factors, max_count: int, rng: np.random.Generator) -> list[Integers]:
    """Return 1 to `max_count` states of positive probability, each from a randomised constraint search."""
    search = SupportSearch(factors.layout, factors.log_cells)
    states: list[Integers] = []
    while len(states) < max_count and (len(states) < MIN_SEARCH_COUNT or search.operation_count < OPERATION_BUDGET):
        try:
            state = search.find_state(draw_seed(rng), search.operation_count + MAX_OPERATIONS_PER_SEARCH)
        except TimeoutError:
            raise ConvergenceError(
                "the search for a state of positive probability timed out: the zeros form a hard constraint problem"
            ) from None
        if state is None:
            raise ZeroProbabilityError
        states.append(state)
    return states


def find_possible_states(factors: Factors, row_count: int, rng: np.random.Generator) -> PackedRows:
    """Return overdispersed states of positive probability. They repeat if they are expensive to find."""
    if not factors.has_zeros:
        return sample_ancestrally(build_uniform_conditionals(factors.cards), row_count, rng)
    states = _search_support(factors, min(max(row_count, 1), MAX_SEARCH_COUNT), rng)
    words = PackedRows.from_codes(np.array(states), factors.cards).to_words()
    require_memory(words[0].nbytes * row_count, f"A table of {row_count:,} rows")
    return PackedRows.from_words(words[np.arange(row_count) % len(states)], factors.cards)
