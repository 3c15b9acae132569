"""The engines that improve a solution by solving a subproblem of low treewidth exactly.

A subproblem is over blocks of variables. In state s of its block, a variable has the code
(row[variable] + s × shifts[variable]) modulo its cardinality. A variable of block -1 is fixed.
"""

import numpy as np
from numpy.typing import NDArray

import graphmodels as gm
from cython_ext.containers.arrays import Indices
from cython_ext.solvers.subproblems import Restriction, grow_region, label_blocks
from graphmodels.utils.checks import draw_seed
from optimize.algorithms.greybox.engine import WORK_PER_SECOND, Engine, SliceResult, SolutionPool
from optimize.algorithms.greybox.junction_tree import WORK_PER_CELL, WORK_PER_OCCURRENCE, estimate_ordering_work
from optimize.core.arrays import Codes

# One subproblem takes at most about 0.1 s. The limits on its size keep its elimination order within that.
MAX_SUBPROBLEM_WORK = 1e8
MAX_BLOCKS = 30_000
MAX_REGION_OCCURRENCES = 50_000
# A clause becomes a table over at most this many blocks. Its other blocks are fixed.
MAX_BLOCKS_PER_CLAUSE = 6
# The best clique size differs by problem, so each subproblem draws its limit on a clique's cells.
LOG2_CLIQUE_CELLS_RANGE = (9, 13)
# Noise of this fraction of the median term breaks ties at random, so that the search crosses plateaus.
TIE_BREAKING_NOISE = 1e-8
# A region starts small, so that it does not delay an easy problem, and grows with the work of the search.
INITIAL_REGION_OCCURRENCES = 500
WORK_PER_REGION_OCCURRENCE = 4000
# Each recombination draws its number of parents: few suit a large lattice, and many suit a random graph.
PARENT_COUNTS = (4, 8, 12)
IDENTICAL_PARENTS_WORK = 1e5


class _SubproblemEngine(Engine):
    """Solves subproblems. Its results are not local optima from independent starts, so they join no queue."""

    def __init__(self, pool: SolutionPool, rng: np.random.Generator) -> None:
        super().__init__(pool, rng)
        self.output_queue = None

    def _select_region(self, roots: Indices, occurrence_count: float) -> NDArray[np.bool_]:
        """Return a mask of variables that is grown breadth first from random roots."""
        return grow_region(self.cost.scopes, self.cost.terms_by_variable, self.rng.permutation(roots), occurrence_count)

    def _solve_subproblem(
        self, row: Codes, blocks: Indices, shifts: Indices, block_cards: Indices, remaining_seconds: float
    ) -> SliceResult:
        """Return the best row over a subset of the blocks that has low treewidth. It is no worse than `row`."""
        cost = self.cost
        base_row = row.astype(np.int32)
        seed = draw_seed(self.rng)
        restriction = Restriction(cost.terms, base_row, blocks, shifts, block_cards, MAX_BLOCKS_PER_CLAUSE, seed)
        layout, costs = restriction.build_tables(2 * cost.total_cost)  # a violation outweighs all other terms
        noise = TIE_BREAKING_NOISE * cost.median_cost * self.rng.random(len(costs))
        factors = gm.Factors(layout, noise - costs)
        # At worst every table is added to every cell of one clique.
        cells_within_budget = min(MAX_SUBPROBLEM_WORK, WORK_PER_SECOND * remaining_seconds) / (1 + len(layout))
        max_clique_cells = min(2 ** self.rng.uniform(*LOG2_CLIQUE_CELLS_RANGE), cells_within_budget)
        block_states, cell_count = gm.conditional_mode(factors, max_clique_cells, self.rng)
        states = np.append(block_states, [0])[blocks]  # block -1 has state 0
        work = WORK_PER_OCCURRENCE * cost.size + estimate_ordering_work(factors.layout) + WORK_PER_CELL * cell_count
        return SliceResult([(base_row + states * shifts) % cost.cards], work)


class SubnetworkEngine(_SubproblemEngine):
    """Large neighbourhood search around the incumbent (Hamze and de Freitas 2004, Selby 2014)."""

    weight = 0.1
    startup_work = 2e6
    startup_work_per_occurrence = 100.0

    def run_slice(self, work: float, remaining_seconds: float) -> SliceResult:
        variable_count = self.cost.variable_count
        region_size = INITIAL_REGION_OCCURRENCES + self.pool.elapsed_work / WORK_PER_REGION_OCCURRENCE
        roots = np.arange(variable_count, dtype=np.int32)
        is_free = self._select_region(roots, min(MAX_REGION_OCCURRENCES, region_size))
        blocks = np.where(is_free, np.cumsum(is_free) - 1, -1).astype(np.int32)  # one for each free variable
        shifts = np.ones(variable_count, np.int32)
        return self._solve_subproblem(self.pool.best_row, blocks, shifts, self.cost.cards[is_free], remaining_seconds)


class RecombinationEngine(_SubproblemEngine):
    """Optimal recombination: connected variables that vary together across the parents form a block.

    With two parents it is partition crossover (Tinós, Whitley and Chicano 2015), and with more it is genetic
    renormalisation (Houdayer and Martin 1999). It alternates between merging local optima into one offspring, and
    merging recent offspring with the incumbent.
    """

    weight = 0.3
    startup_work = 1e6
    startup_work_per_occurrence = 50.0

    def __init__(self, pool: SolutionPool, rng: np.random.Generator) -> None:
        super().__init__(pool, rng)
        self._parents: list[Codes] = []
        self._last_merged_offspring: Codes | None = None

    def prepare_slice(self) -> bool:
        pool = self.pool
        parent_count = PARENT_COUNTS[self.rng.integers(len(PARENT_COUNTS))]
        if pool.offspring and pool.offspring[-1] is not self._last_merged_offspring:
            self._last_merged_offspring = pool.offspring[-1]
            self._parents = [pool.best_row, pool.offspring[-1], *self._sample_earlier_offspring(parent_count)]
            self.output_queue = None
        else:
            self._parents = [pool.local_optima.pop() for _ in range(min(parent_count, len(pool.local_optima)))]
            self.output_queue = pool.offspring
        return bool(self._parents)

    def _sample_earlier_offspring(self, parent_count: int) -> list[Codes]:
        """Return up to `parent_count - 2` of the `2 × parent_count` offspring that precede the latest."""
        offspring = self.pool.offspring
        ages = self.rng.permutation(min(len(offspring) - 1, 2 * parent_count))[: parent_count - 2]
        return [offspring[-2 - age] for age in ages]

    def run_slice(self, work: float, remaining_seconds: float) -> SliceResult:
        cost = self.cost
        parents = np.array(self._parents, np.int32)
        differs = parents != parents[0]
        # Bit k of a variable's pattern is whether parent k differs there from the first parent.
        patterns = (differs << np.arange(len(parents))[:, None]).sum(axis=0)
        if not patterns.any():
            return SliceResult(self._parents[:1], IDENTICAL_PARENTS_WORK)
        blocks = self._partition_variables(patterns)
        alternative_codes = parents[differs.argmax(axis=0), np.arange(cost.variable_count)]
        shifts = np.where(patterns > 0, (alternative_codes - parents[0]) % cost.cards, int(cost.is_quadratic))
        block_cards = np.full(blocks.max() + 1, 2, np.int32)
        return self._solve_subproblem(parents[0], blocks, shifts.astype(np.int32), block_cards, remaining_seconds)

    def _partition_variables(self, patterns: NDArray[np.int64]) -> Indices:
        """Return each variable's block: the connected components of equal patterns, up to about `MAX_BLOCKS`."""
        cost = self.cost
        # Variables on which all parents agree are fixed, unless they are spins, whose clusters can flip as a whole.
        free_patterns = np.where((patterns > 0) | cost.is_quadratic, patterns, -1)
        blocks = label_blocks(cost.scopes, free_patterns)
        if blocks.max() <= MAX_BLOCKS:
            return blocks
        roots = np.flatnonzero(patterns).astype(np.int32)
        is_in_region = self._select_region(roots, cost.size * MAX_BLOCKS / blocks.max())
        return label_blocks(cost.scopes, np.where(is_in_region, free_patterns, -1))
