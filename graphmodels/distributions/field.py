"""A Markov random field: a product of factors, divided by the partition function Z."""

import math
from functools import cached_property
from itertools import islice

import numpy as np

from cython_ext.containers.arrays import Floats, Indices, Integers, Words
from cython_ext.containers.scopes import Layout, Scopes
from cython_ext.inference.missing_values import MissingValueEliminator
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.inference import exact
from graphmodels.inference.approximate.gibbs import GibbsChains
from graphmodels.inference.approximate.importance import run_annealed_importance_sampling, run_importance_sampling
from graphmodels.inference.approximate.initial_states import sample_ancestrally
from graphmodels.inference.approximate.propagation import propagate_beliefs
from graphmodels.inference.factors import Factors, compute_log_state_count
from graphmodels.inference.methods import AIS, Gibbs, Kikuchi, Method
from graphmodels.inference.results import Estimate, StateProbabilities, ZeroProbabilityError
from graphmodels.structure.elimination import find_elimination

# EM needs log Z in every iteration, so it must take milliseconds: it is exact up to this many cells, and else sampled.
CHEAP_NORMALISER_CELLS = 2**18
CHEAP_NORMALISER_SAMPLES = 2048
# A row eliminates only its missing values, so an order is useful even if the whole junction tree is intractable.
MAX_ORDER_CELLS = 1e12


class Field:
    """Implements `Distribution`. A row that the missing-value kernel rejects as too wide goes to general inference.

    `proposal` is a product of conditionals that approximates the field, from which sampling methods start. `seed`
    seeds the estimates of Z. The names of the attributes are part of the fingerprint of a `MarkovNetwork`.
    """

    def __init__(self, factors: Factors, proposal: Factors | None = None, seed: int = 0) -> None:
        self.factors = factors
        self.proposal = proposal
        self.seed = seed

    @property
    def scopes(self) -> Scopes:
        return self.factors.layout

    @property
    def tractable_model(self) -> Field:
        return self

    @cached_property
    def normaliser(self) -> Estimate:
        return self.compute_log_partition(None, "auto", np.random.default_rng(self.seed))

    def approximate_normaliser(self) -> float:
        """Return log Z if it is known or cheap, and otherwise an importance sampling estimate that tends to be low."""
        if "normaliser" in vars(self):
            return self.normaliser
        elimination = find_elimination(self.scopes, CHEAP_NORMALISER_CELLS)
        if elimination.cliques is not None or self.proposal is None:
            return exact.compute_log_partition(self.factors, elimination)
        rng = np.random.default_rng(self.seed)
        return run_importance_sampling(self.factors, self.proposal, CHEAP_NORMALISER_SAMPLES, rng)

    @cached_property
    def _elimination_order(self) -> tuple[Indices, float]:
        """An order and the cells of its junction tree. If the search fails, variables in fewer factors come first."""
        elimination = find_elimination(self.scopes, MAX_ORDER_CELLS)
        if elimination.cliques is None:
            return np.argsort(self.scopes.build_incidence().lengths, kind="stable").astype(np.int32), np.inf
        return elimination.order, elimination.cell_count

    def create_eliminator(self) -> MissingValueEliminator:
        """Return the kernel that runs variable elimination over the missing values of each row."""
        return MissingValueEliminator(self.factors.layout, self.factors.log_cells, *self._elimination_order)

    def compute_log_mass(self, rows: PackedRows, stderr: Floats | None = None) -> Floats:
        """Return the unnormalised `compute_log_prob`: the log of the factors' product, summed over missing values."""
        log_masses = self.factors.compute_log_product(rows)
        if rows.observed_mask is None:
            return log_masses
        log_masses += self.create_eliminator().compute_log_sums(rows)
        for row in np.flatnonzero(np.isnan(log_masses)):
            try:
                estimate = self.compute_log_partition(rows.get_evidence(row), "auto", np.random.default_rng(self.seed))
            except ZeroProbabilityError:
                estimate = Estimate(-np.inf)
            log_masses[row] = estimate
            if stderr is not None:
                stderr[row] = max(stderr[row], estimate.stderr)
        return log_masses

    def compute_log_prob(self, rows: PackedRows, stderr: Floats | None = None) -> Floats:
        log_probs = self.compute_log_mass(rows, stderr)
        if self.normaliser:
            log_probs -= self.normaliser
        return log_probs

    def find_best_completions(self, rows: PackedRows) -> Words:
        words, log_values = self.create_eliminator().complete_rows(rows, np.arange(rows.row_count), None)
        for row in np.flatnonzero(np.isnan(log_values)):
            words[row] = PackedRows.from_codes(self.find_most_probable(1, rows.get_evidence(row)), rows.cards).words
        return words

    def draw_completions(self, rows: PackedRows, row_indices: Integers, seeds: Words) -> Words:
        words, log_values = self.create_eliminator().complete_rows(
            rows, row_indices.astype(np.int64, copy=False), seeds
        )
        for row in np.unique(row_indices[np.isnan(log_values)]):
            draws = np.flatnonzero(row_indices == row)
            rng = np.random.default_rng(seeds[draws[0]])
            words[draws] = self.sample_rows(len(draws), rows.get_evidence(row), "auto", rng).words
        return words

    def compute_log_partition(self, evidence: Indices | None, method: Method, rng: np.random.Generator) -> Estimate:
        """Return the log of the factors' sum over the states that agree with the evidence."""
        factors = self.factors.condition_on(evidence)
        if isinstance(method, Kikuchi):
            return Estimate(propagate_beliefs(factors, method)[1], math.nan)
        if isinstance(method, str):
            try:
                return Estimate(exact.compute_log_partition(factors))
            except exact.TreewidthError:
                if method == "exact":
                    raise
        proposal = self.proposal if evidence is None else None
        return run_annealed_importance_sampling(factors, proposal, method if isinstance(method, AIS) else AIS(), rng)

    def compute_marginals(
        self, evidence: Indices | None, method: Method, rng: np.random.Generator
    ) -> StateProbabilities:
        factors = self.factors.condition_on(evidence)
        if isinstance(method, Gibbs):
            return GibbsChains(factors, method, rng).estimate_marginals()
        if isinstance(method, Kikuchi):
            probabilities, log_partition = propagate_beliefs(factors, method)
        else:
            probabilities, log_partition = exact.compute_marginals(factors, Layout.from_singletons(factors.cards))
        return StateProbabilities(probabilities, log_partition=log_partition)

    def compute_joint_marginal(self, variables: list[int], evidence: Indices | None) -> StateProbabilities:
        factors = self.factors.condition_on(evidence)
        return StateProbabilities(exact.compute_marginals(factors, Layout.from_lists(factors.cards, [variables]))[0])

    def compute_log_support_size(self, evidence: Indices | None) -> float:
        factors = self.factors.condition_on(evidence)
        if not factors.has_zeros:
            return compute_log_state_count(self.factors.cards, evidence)
        indicators = Factors(factors.layout, np.where(np.isneginf(factors.log_cells), -np.inf, 0.0))
        return exact.compute_log_partition(indicators)

    def find_most_probable(self, k: int, evidence: Indices | None) -> Integers:
        best_states = islice(exact.generate_best_states(self.factors.condition_on(evidence)), k)
        states = np.array([state for state, _ in best_states])
        return states if evidence is None else np.maximum(states, evidence)

    def sample_rows(
        self, row_count: int, evidence: Indices | None, method: Method, rng: np.random.Generator
    ) -> PackedRows:
        factors = self.factors.condition_on(evidence)
        rows = None
        if isinstance(method, str):
            try:
                rows = sample_ancestrally(self.compute_conditionals(factors), row_count, rng)
            except exact.TreewidthError:
                if method == "exact":
                    raise
        if rows is None:
            chains = GibbsChains(factors, method if isinstance(method, Gibbs) else Gibbs(), rng)
            rows = chains.sample_rows(row_count, self.proposal if evidence is None else None)
        return rows.insert_evidence(self.factors.cards, evidence)

    def compute_conditionals(self, conditioned: Factors) -> Factors:
        """Convert `conditioned`, a result of `self.factors.condition_on`, to a product of conditionals."""
        return exact.compute_conditionals(conditioned)

    def to_factors(self) -> Factors:
        try:
            return self.factors.divide_by_constant(exact.compute_log_partition(self.factors))
        except exact.TreewidthError:
            return self.factors
