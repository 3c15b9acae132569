"""A finite mixture of Markov random fields (Santana 2004, definitions 2.3 and 4.2)."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from cython_ext.containers.arrays import Floats, Indices, Integers, Words
from cython_ext.containers.scopes import Layout, Scopes
from cython_ext.runtime.resources import require_memory
from cython_ext.runtime.threads import parallel_map
from cython_ext.vector.packed_rows import PackedRows, count_code_bits
from graphmodels.distributions.field import Field
from graphmodels.inference.factors import MIN_LOG_SHIFT, Factors, compute_log, compute_log_state_count
from graphmodels.inference.methods import Gibbs, Method
from graphmodels.inference.missing.hill_climbing import search_best_completions
from graphmodels.inference.missing.segments import COMPONENT_STREAM, hash_to_uniform
from graphmodels.inference.modes.mixture import find_best_states_of_sum
from graphmodels.inference.results import Estimate, StateProbabilities, ZeroProbabilityError


def normalize_log_columns(log_values: Floats) -> Floats:
    """Replace each column by its softmax, in place, and return its log-sum-exp. A column of -inf becomes zeros."""
    shifts: Floats = np.maximum(log_values.max(axis=0), MIN_LOG_SHIFT)
    log_values -= shifts
    np.exp(log_values, out=log_values)
    totals = log_values.sum(axis=0)
    log_values /= np.maximum(totals, 1)
    return compute_log(totals) + shifts


def compute_mean_score(scores: Floats, weights: Floats | None) -> float:
    """Return the weighted mean. A row of weight 0 is ignored even if its score is -inf."""
    if weights is None:
        return float(scores.mean())
    return float((np.where(weights > 0, scores, 0) * weights).sum() / weights.sum())


def require_shuffle_memory(row_count: int, cards: Indices) -> None:
    """Raise MemoryError unless a permutation and three copies of `row_count` rows, as 64-bit words, fit in memory."""
    word_count = int(count_code_bits(cards).sum()) // 64 + 1
    require_memory(8 * row_count * (1 + 3 * word_count), f"A sample of {row_count:,} rows")


def shuffle_samples(samples: list[Words], cards: Indices, rng: np.random.Generator) -> PackedRows:
    """Return the rows of all components' samples in random order."""
    if not samples:
        return PackedRows.zeros(cards, 0)
    permutation = rng.permutation(sum(map(len, samples)))
    return PackedRows.from_words(np.concatenate(samples).take(permutation, axis=0), cards)


class Mixture:
    """Implements `Distribution` for p(x) = Σ weights[j] components[j](x)."""

    def __init__(self, weights: Floats, components: Sequence[Field]) -> None:
        self.weights = weights
        self.components = components
        self.cards = components[0].factors.cards

    @property
    def scopes(self) -> Scopes:
        return Scopes.concatenate([component.scopes for component in self.components])

    @property
    def normaliser(self) -> Estimate:
        """Zero, with the largest standard error of a component, which bounds the error of any row's score."""
        return Estimate(0, max(component.normaliser.stderr for component in self.components))

    @property
    def tractable_model(self) -> Mixture:
        return self

    def run_e_step(
        self,
        rows: PackedRows,
        score_rows: Callable[[Field, PackedRows], Floats] = Field.compute_log_prob,
        *,
        out: Floats | None = None,
        nanoseconds: float = 0,
    ) -> tuple[Floats, Floats]:
        """Return the responsibilities, p(component | row) by [component, row], and the log probability of each row.

        `score_rows` gives a component's log probabilities; EM passes cheaper approximations. The responsibilities are
        written to `out`, if given. With an estimated cost in `nanoseconds`, components may be scored in parallel.
        """
        if out is None:
            require_memory(8 * len(self.weights) * rows.row_count, f"Scoring {rows.row_count:,} rows")
        log_joint = np.empty((len(self.weights), rows.row_count)) if out is None else out
        log_weights = compute_log(self.weights)

        def score_component(index: int) -> None:
            np.add(score_rows(self.components[index], rows), log_weights[index], out=log_joint[index])

        parallel_map(score_component, range(len(self.weights)), nanoseconds)
        log_probs = normalize_log_columns(log_joint)
        return log_joint, log_probs

    def compute_log_prob(self, rows: PackedRows, stderr: Floats | None = None) -> Floats:
        def score_rows(component: Field, chunk: PackedRows) -> Floats:
            return component.compute_log_prob(chunk, stderr)

        return np.concatenate([self.run_e_step(chunk, score_rows)[1] for _, chunk in rows.iter_chunks()])

    def find_best_completions(self, rows: PackedRows) -> Words:
        if len(self.components) == 1:
            return self.components[0].find_best_completions(rows)
        initializers = [component.find_best_completions for component in self.components]
        return search_best_completions(self.compute_log_prob, rows, initializers)

    def draw_completions(self, rows: PackedRows, row_indices: Integers, seeds: Words) -> Words:
        cumulative = self.run_e_step(rows)[0].cumsum(axis=0)
        points = hash_to_uniform(seeds, COMPONENT_STREAM) * cumulative[-1, row_indices]
        component_indices = np.zeros(len(row_indices), int)
        for bounds in cumulative[:-1]:
            component_indices += points > bounds[row_indices]
        words = np.empty((len(row_indices), rows.words.shape[1]), np.uint64)
        for index in np.unique(component_indices):
            draws = component_indices == index
            words[draws] = self.components[index].draw_completions(rows, row_indices[draws], seeds[draws])
        return words

    def _compute_posterior(
        self, evidence: Indices | None, method: Method, rng: np.random.Generator
    ) -> list[tuple[float, Field]]:
        """Return each component that has positive probability given the evidence, after that probability."""
        weights = self.weights
        if evidence is not None:
            partition_method: Method = "auto" if isinstance(method, Gibbs) else method  # Gibbs does not give log Z
            weights = compute_log(self.weights)
            for index, component in enumerate(self.components):
                try:
                    weights[index] += (
                        component.compute_log_partition(evidence, partition_method, rng) - component.normaliser
                    )
                except ZeroProbabilityError:
                    weights[index] = -np.inf
            if normalize_log_columns(weights[:, None])[0] == -np.inf:
                raise ZeroProbabilityError
        pairs = zip(weights.tolist(), self.components, strict=True)
        return [(weight, component) for weight, component in pairs if weight > 0]

    def compute_marginals(
        self, evidence: Indices | None, method: Method, rng: np.random.Generator
    ) -> StateProbabilities:
        weights, components = zip(*self._compute_posterior(evidence, method, rng), strict=True)
        results = [component.compute_marginals(evidence, method, rng) for component in components]
        probabilities = np.dot(weights, [result.probabilities for result in results])
        if not isinstance(method, Gibbs):
            return StateProbabilities(probabilities)
        variances = np.square(weights) @ np.square(np.array([result.stderr for result in results]))
        r_hat = np.array([result.r_hat for result in results]).max(axis=0)
        return StateProbabilities(probabilities, np.sqrt(variances), r_hat)

    def compute_joint_marginal(self, variables: list[int], evidence: Indices | None) -> StateProbabilities:
        tables = [
            weight * component.compute_joint_marginal(variables, evidence).probabilities
            for weight, component in self._compute_posterior(evidence, "exact", np.random.default_rng(0))
        ]
        return StateProbabilities(np.array(tables).sum(axis=0))

    def compute_log_support_size(self, evidence: Indices | None) -> float:
        log_sizes = []
        for component in self.components:
            with suppress(ZeroProbabilityError):
                log_sizes.append(component.compute_log_support_size(evidence))
        return min(float(np.logaddexp.reduce(log_sizes)), compute_log_state_count(self.cards, evidence))

    def find_most_probable(self, k: int, evidence: Indices | None) -> Integers:
        terms = [
            component.factors.divide_by_constant(component.normaliser - np.log(weight))
            for weight, component in zip(self.weights, self.components, strict=True)
            if weight > 0
        ]
        return find_best_states_of_sum(terms, k, evidence)

    def sample_rows(
        self, row_count: int, evidence: Indices | None, method: Method, rng: np.random.Generator
    ) -> PackedRows:
        require_shuffle_memory(row_count, self.cards)
        weights, components = zip(*self._compute_posterior(evidence, method, rng), strict=True)
        counts = rng.multinomial(row_count, np.divide(weights, sum(weights))).tolist()
        samples = [
            component.sample_rows(count, evidence, method, rng).to_words()
            for count, component in zip(counts, components, strict=True)
            if count
        ]
        return shuffle_samples(samples, self.cards, rng)

    def to_factors(self) -> Factors:
        """Add the component's index as a last variable. A component's tables are 1 under every other index."""
        choice_variable = len(self.cards)
        component_count = len(self.components)
        scopes = [[choice_variable]]
        log_tables = [compute_log(self.weights)]
        for index, component in enumerate(self.components):
            factors = component.factors.divide_by_constant(component.normaliser)
            scopes += [[*scope, choice_variable] for scope in factors.layout.to_lists()]
            log_tables.append(np.where(np.arange(component_count) == index, factors.log_cells[:, None], 0).ravel())
        return Factors(Layout.from_lists([*self.cards, component_count], scopes), np.concatenate(log_tables))
