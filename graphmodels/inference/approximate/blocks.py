"""The blocks of variables that a Gibbs sampler resamples jointly."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import permutations
from typing import Any

import numpy as np

from cython_ext.containers.arrays import Floats, Indices
from cython_ext.containers.scopes import Layout
from graphmodels.inference.factors import Factors

# Resampling a block enumerates its joint states. Automatic blocks stay cheap, and the user's may cost more.
MAX_GROWN_BLOCK_STATES = 256
MAX_BLOCK_STATES = 2**16
ZERO_STRENGTH = 50.0  # in nats: a zero counts as this far below its table's maximum, so that strengths are finite

type Couplings = dict[int, dict[int, float]]  # the interaction strength of each variable with each neighbour


def build_gibbs_blocks(factors: Factors, blocks: int | Iterable[Iterable[Any]]) -> Layout:
    """Return blocks that cover every variable with more than one state.

    `blocks` is the parameter of `Gibbs`: lists of variable indices, or the size of the blocks to grow.
    """
    cards = factors.cards
    free_variables = np.flatnonzero(cards > 1)
    if isinstance(blocks, Iterable):
        groups = [[variable for variable in dict.fromkeys(block) if cards[variable] > 1] for block in blocks]
    elif blocks > 1:
        couplings = _compute_couplings(factors)
        grown_blocks = (_grow_block(variable, blocks, couplings, cards) for variable in free_variables.tolist())
        groups = list(map(list, dict.fromkeys(grown_blocks)))
    else:
        return Layout.from_rows(cards, free_variables[:, None])
    covered = {variable for group in groups for variable in group}
    singletons = [[variable] for variable in free_variables if variable not in covered]
    layout = Layout.from_lists(cards, [*filter(None, groups), *singletons])
    if layout.table_sizes.max(initial=1) > MAX_BLOCK_STATES:
        raise ValueError(f"a block has {layout.table_sizes.max():,.0f} states, and the limit is {MAX_BLOCK_STATES:,}")
    return layout


def _measure_interaction(log_table: Floats) -> float:
    """Return the range of a log table after its main effects are removed."""
    residuals = np.maximum(log_table, log_table.max() - ZERO_STRENGTH)
    for axis in range(residuals.ndim):
        other_axes = tuple(other for other in range(residuals.ndim) if other != axis)
        residuals = residuals - residuals.mean(other_axes, keepdims=True)
    return float(np.ptp(residuals))


def _compute_couplings(factors: Factors) -> Couplings:
    couplings: Couplings = defaultdict(lambda: defaultdict(float))
    for scope, log_table in factors.list_log_tables():
        if len(scope) > 1:
            strength = _measure_interaction(log_table)
            for first, second in permutations(scope, 2):
                couplings[first][second] += strength
    return couplings


def _grow_block(start: int, max_size: int, couplings: Couplings, cards: Indices) -> tuple[int, ...]:
    """Start from one variable, and repeatedly add the variable that is most strongly coupled to the block."""
    block = [start]
    state_count = int(cards[start])
    block_couplings = defaultdict(float, couplings[start])
    while len(block) < max_size and block_couplings:
        candidate = max(block_couplings, key=block_couplings.__getitem__)
        del block_couplings[candidate]
        if state_count * cards[candidate] <= MAX_GROWN_BLOCK_STATES:
            block.append(candidate)
            state_count *= int(cards[candidate])
            for neighbor in couplings[candidate].keys() - block:
                block_couplings[neighbor] += couplings[candidate][neighbor]
    return tuple(sorted(block))
