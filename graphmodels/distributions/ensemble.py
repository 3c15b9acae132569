"""The distribution of `AutoDensity`: a mixture of autoregressive networks and one tractable mixture.

A query is answered by enumeration if its free variables have few joint states, and otherwise by importance sampling
or local search. Times are estimated from operation counts, so that the choice is the same on any machine.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cython_ext.containers.arrays import Floats, Indices, Integers, Words
from cython_ext.containers.scopes import Layout, Scopes
from cython_ext.inference.row_words import enumerate_completions, hash_rows
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.distributions.autoregressive import AutoregressiveNetwork
from graphmodels.distributions.field import Field
from graphmodels.distributions.mixture import Mixture, require_shuffle_memory, shuffle_samples
from graphmodels.inference.exact import TreewidthError
from graphmodels.inference.factors import Factors, compute_log, compute_log_state_count
from graphmodels.inference.methods import Method
from graphmodels.inference.missing import enumeration, hill_climbing, importance_sampling
from graphmodels.inference.missing.segments import find_segment_maxima, spawn_seeds
from graphmodels.inference.results import Estimate, StateProbabilities
from graphmodels.utils.checks import draw_seeds

# The joint table of the free variables is computed if it is within both limits: 8 MiB, and tens of seconds.
MAX_TABULATED_STATES = 2**20
MAX_TABULATION_NANOSECONDS = 2e10
# Otherwise `find_most_probable` climbs from the best of a sample. A wide model gets fewer starts, so that one step of
# all the climbs stays within the time.
SEARCH_SAMPLE_SIZE = 4096
MAX_SEARCH_STARTS = 32
SEARCH_STEP_NANOSECONDS = 5e8
# The cost of scoring one row, besides the networks' kernels.
NETWORK_OVERHEAD_NANOSECONDS = 30
TABLE_LOOKUP_NANOSECONDS = 0.2


class Ensemble:
    """Implements `Distribution`. `weights` has an entry for each network, and a last one for `tractable_model`.

    The networks join every pair of variables, so `scopes` holds the edges of the data's independence graph instead.
    """

    normaliser = Estimate(0)

    def __init__(
        self, weights: Floats, networks: Sequence[AutoregressiveNetwork], tractable_model: Mixture, scopes: Scopes
    ) -> None:
        self.weights = weights
        self.networks = networks
        self.tractable_model = tractable_model
        self.scopes = scopes
        self.cards = tractable_model.cards

    @cached_property
    def row_nanoseconds(self) -> float:
        """The estimated time to score one complete row, which is 1/64 of a block."""
        kernel_times = (network.kernel.estimate_nanoseconds(1 / 64) for network in self.networks)
        network_time = sum(kernel_time + NETWORK_OVERHEAD_NANOSECONDS for kernel_time in kernel_times)
        return network_time + TABLE_LOOKUP_NANOSECONDS * len(self.cards) * len(self.tractable_model.weights)

    @property
    def stratum_count(self) -> int:
        """Proposals cycle through the networks, and then come as many times from the tractable model."""
        return 2 * len(self.networks)

    def _score_complete_rows(self, rows: PackedRows) -> Floats:
        *network_log_weights, tractable_log_weight = compute_log(self.weights)
        log_probs: Floats = self.tractable_model.compute_log_prob(rows) + tractable_log_weight
        for log_weight, network in zip(network_log_weights, self.networks, strict=True):
            np.logaddexp(log_probs, network.compute_log_prob(rows) + log_weight, out=log_probs)
        return log_probs

    def compute_log_prob(self, rows: PackedRows, stderr: Floats | None = None) -> Floats:
        if rows.observed_mask is None:
            return np.concatenate([self._score_complete_rows(chunk) for _, chunk in rows.iter_chunks()])
        log_probs = np.zeros(rows.row_count)  # which is exact for a row with no observed value
        is_enumerable = enumeration.find_enumerable_rows(rows)
        enumerated = np.flatnonzero(is_enumerable)
        log_probs[enumerated] = enumeration.sum_completions(self._score_complete_rows, rows.take_rows(enumerated))
        sampled = np.flatnonzero(~is_enumerable & (rows.missing_counts < len(self.cards)))
        log_probs[sampled], sampled_stderr = importance_sampling.estimate_log_prob(self, rows.take_rows(sampled))
        if stderr is not None:
            stderr[sampled] = np.maximum(stderr[sampled], sampled_stderr)
        return log_probs

    def propose_completions(self, rows: PackedRows, draw_count: int, seeds: Words) -> tuple[Words, Floats]:
        """Return `draw_count` completions of each row, and their log importance weights by [row, draw].

        The tractable model conditions on the whole row but is less accurate, and a network conditions only on the
        preceding variables. Each kind makes half of the draws.
        """
        row_indices = np.repeat(np.arange(rows.row_count), draw_count)
        strata = np.tile(np.arange(draw_count) % self.stratum_count, rows.row_count)
        seeds = spawn_seeds(seeds, draw_count)
        words = np.empty((len(row_indices), rows.words.shape[1]), np.uint64)
        is_tractable = strata >= len(self.networks)
        words[is_tractable] = self.tractable_model.draw_completions(
            rows, row_indices[is_tractable], seeds[is_tractable]
        )
        for stratum, network in enumerate(self.networks):
            draws = strata == stratum
            words[draws] = network.propose_completions(rows.take_rows(row_indices[draws]), seeds[draws]).to_words()
        log_weights = self._compute_log_importance_weights(rows, row_indices, PackedRows.from_words(words, self.cards))
        return words, log_weights.reshape(-1, draw_count)

    def _compute_log_importance_weights(
        self, rows: PackedRows, row_indices: Integers, completions: PackedRows
    ) -> Floats:
        """Weight each completion against the sum of all proposals: the balance heuristic (Veach and Guibas 1995)."""
        assert rows.observed_mask is not None
        observed_mask = rows.observed_mask.take_rows(row_indices)
        *network_log_weights, tractable_log_weight = compute_log(self.weights)
        log_joint = self.tractable_model.compute_log_prob(completions)
        log_marginal = self.tractable_model.compute_log_prob(rows)[row_indices]
        log_target = log_joint + tractable_log_weight
        log_proposal_sum = log_joint - log_marginal + np.log(len(self.networks))
        for log_weight, network in zip(network_log_weights, self.networks, strict=True):
            log_prob, log_proposal = network.compute_log_prob_and_proposal(completions, observed_mask)
            log_target = np.logaddexp(log_target, log_prob + log_weight)
            log_proposal_sum = np.logaddexp(log_proposal_sum, log_proposal)
        return log_target - log_proposal_sum + np.log(self.stratum_count)  # type: ignore[no-any-return]

    def _select_best_proposals(self, rows: PackedRows) -> Words:
        words, _ = self.propose_completions(rows, self.stratum_count, hash_rows(rows.compute_row_keys(), 0))
        scores = self._score_complete_rows(PackedRows.from_words(words, self.cards))
        return words[find_segment_maxima(scores, np.full(rows.row_count, self.stratum_count))]

    def find_best_completions(self, rows: PackedRows) -> Words:
        initializers = [component.find_best_completions for component in self.tractable_model.components]
        return hill_climbing.search_best_completions(
            self._score_complete_rows, rows, [self._select_best_proposals, *initializers]
        )

    def draw_completions(self, rows: PackedRows, row_indices: Integers, seeds: Words) -> Words:
        rows = rows.take_rows(row_indices)
        is_enumerable = enumeration.find_enumerable_rows(rows)
        enumerated = np.flatnonzero(is_enumerable)
        sampled = np.flatnonzero(~is_enumerable)
        words = np.empty_like(rows.words)
        words[enumerated] = enumeration.select_completions(
            self._score_complete_rows, rows.take_rows(enumerated), seeds[enumerated]
        )
        words[sampled] = importance_sampling.resample_completions(self, rows.take_rows(sampled), seeds[sampled])
        return words

    def _count_free_states(self, evidence: Indices | None) -> int:
        free_cards = self.cards if evidence is None else self.cards[evidence < 0]
        return round(float(np.exp2(min(enumeration.MAX_LOG2_COUNT, np.log2(free_cards).sum()))))

    def _can_tabulate(self, evidence: Indices | None) -> bool:
        max_state_count = min(MAX_TABULATED_STATES, MAX_TABULATION_NANOSECONDS / self.row_nanoseconds)
        return self._count_free_states(evidence) <= max_state_count

    def _tabulate_joint(self, evidence: Indices | None) -> Field:
        """Return one table over the free variables, which must be queried with the same evidence."""
        state_count = self._count_free_states(evidence)
        if not self._can_tabulate(evidence):
            raise TreewidthError(
                f"This model does not factorise, and a table over its free variables would have {state_count:.3g} "
                'cells. Query it with method="auto", or fit a JunctionTree or a MixtureOfTrees, which can be exported'
            )
        words = enumerate_completions(PackedRows.from_evidence(self.cards, evidence), np.array([state_count]))
        is_free = self.cards > 1 if evidence is None else (self.cards > 1) & (evidence < 0)
        scope = np.flatnonzero(is_free)[::-1].tolist()  # in the enumeration, the first variable runs fastest
        log_cells = self.compute_log_prob(PackedRows.from_words(words, self.cards))
        return Field(Factors(Layout.from_lists(self.cards, [scope]), log_cells))

    def _needs_sampling(self, evidence: Indices | None, method: Method) -> bool:
        return method == "auto" and not self._can_tabulate(evidence)

    def compute_marginals(
        self, evidence: Indices | None, method: Method, rng: np.random.Generator
    ) -> StateProbabilities:
        if self._needs_sampling(evidence, method):
            scopes = [[variable] for variable in range(len(self.cards))]
            return importance_sampling.estimate_marginals(self, scopes, evidence, rng)
        return self._tabulate_joint(evidence).compute_marginals(evidence, method, rng)

    def compute_joint_marginal(self, variables: list[int], evidence: Indices | None) -> StateProbabilities:
        if self._can_tabulate(evidence):
            return self._tabulate_joint(evidence).compute_joint_marginal(variables, evidence)
        return importance_sampling.estimate_marginals(self, [variables], evidence, np.random.default_rng(0))

    def sample_rows(
        self, row_count: int, evidence: Indices | None, method: Method, rng: np.random.Generator
    ) -> PackedRows:
        require_shuffle_memory(row_count, self.cards)
        if evidence is None and isinstance(method, str):
            *network_counts, tractable_count = rng.multinomial(row_count, self.weights).tolist()
            pairs = zip(self.networks, network_counts, strict=True)
            samples = [network.sample_rows(draw_seeds(rng, count)).to_words() for network, count in pairs]
            samples.append(self.tractable_model.sample_rows(tractable_count, None, method, rng).to_words())
            return shuffle_samples(samples, self.cards, rng)
        if self._needs_sampling(evidence, method):
            return importance_sampling.resample_rows(self, row_count, evidence, rng)
        return self._tabulate_joint(evidence).sample_rows(row_count, evidence, method, rng)

    def compute_log_support_size(self, evidence: Indices | None) -> float:
        return compute_log_state_count(self.cards, evidence)

    def find_most_probable(self, k: int, evidence: Indices | None) -> Integers:
        if self._can_tabulate(evidence):
            return self._tabulate_joint(evidence).find_most_probable(k, evidence)
        row = PackedRows.from_evidence(self.cards, evidence)
        draw_count = importance_sampling.round_up_draw_count(self, SEARCH_SAMPLE_SIZE)
        proposals, _ = self.propose_completions(row, draw_count, np.zeros(1, np.uint64))
        candidates = np.vstack([self.find_best_completions(row), proposals])
        step_nanoseconds = self.row_nanoseconds * self.cards.sum()
        start_count = int(np.clip(SEARCH_STEP_NANOSECONDS / step_nanoseconds, 1, MAX_SEARCH_STARTS))
        return hill_climbing.search_top_completions(self._score_complete_rows, row, candidates, k, start_count)

    def to_factors(self) -> Factors:
        return self._tabulate_joint(None).factors
