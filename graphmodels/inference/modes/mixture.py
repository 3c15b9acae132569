"""The k most probable states of a sum of products, such as a mixture, by best-first branch and bound.

A subproblem fixes some variables. In it, each term lists its own k + 1 best states, which become candidates. A state
on no list is bounded by the sum of the lists' last values. Branching on a variable on which the terms disagree
tightens that bound.
"""

import heapq
from collections.abc import Sequence
from contextlib import suppress
from itertools import count, islice

import numpy as np

from cython_ext.containers.arrays import Floats, Indices, Integers
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.inference.exact import generate_best_states
from graphmodels.inference.factors import Factors, compute_log_state_count
from graphmodels.inference.missing.hill_climbing import MIN_IMPROVEMENT
from graphmodels.inference.results import ConvergenceError, ZeroProbabilityError

MAX_ENUMERATED_CELLS = 2**19  # a subproblem whose states have at most this many cells is enumerated, which is faster
MAX_SEARCH_NANOSECONDS = 6e10  # the problem is NP-hard. The time is estimated, so that the outcome is reproducible
EXTRA_SUBPROBLEMS = 100  # for large models, whose subproblems are slow; they at most double the time
MAX_BRANCHING_CANDIDATES = 256  # each costs the scores of two rows


def _is_enumerable(cards: Indices, evidence: Indices | None) -> bool:
    return bool(compute_log_state_count(cards, evidence) <= np.log(max(1, MAX_ENUMERATED_CELLS / len(cards))))


def _enumerate_states(cards: Indices, evidence: Indices) -> Integers:
    free_variables = np.flatnonzero((evidence < 0) & (cards > 1))
    free_cards = cards[free_variables]
    states = np.tile(np.maximum(evidence, 0), (int(free_cards.prod()), 1))
    states[:, free_variables] = np.indices(free_cards.tolist(), np.int32).reshape(len(free_cards), len(states)).T
    return states


class _TopStates:
    """The k best distinct states found so far, best first."""

    def __init__(self, terms: Sequence[Factors], k: int) -> None:
        self._terms = terms
        self._k = k
        self._cards = terms[0].cards
        self._log_values = np.empty(0)
        self.states = np.empty((0, len(self._cards)), np.int32)

    @property
    def threshold(self) -> float:
        """The log value that a state must exceed to be included."""
        return float(self._log_values[-1]) + MIN_IMPROVEMENT if len(self._log_values) == self._k else -np.inf

    def _score_states(self, states: Integers) -> Floats:
        rows = PackedRows.from_codes(states, self._cards)
        return np.asarray(np.logaddexp.reduce([term.compute_log_product(rows) for term in self._terms]), float)

    def _add_candidates(self, candidates: Integers) -> None:
        candidate_values = self._score_states(candidates)
        is_better = candidate_values > self.threshold
        states = np.concatenate([self.states, candidates[is_better]])
        log_values = np.append(self._log_values, candidate_values[is_better])
        index_by_state: dict[bytes, int] = {}
        for index in np.argsort(-log_values, kind="stable").tolist():
            index_by_state.setdefault(states[index].tobytes(), index)
            if len(index_by_state) == self._k:
                break
        selected_indices = list(index_by_state.values())
        self.states = states[selected_indices]
        self._log_values = log_values[selected_indices]

    def solve_subproblem(self, evidence: Indices) -> tuple[float, int] | None:
        """Add the subproblem's candidates. Unless it is pruned, return its bound and the variable to branch on."""
        if _is_enumerable(self._cards, evidence):
            self._add_candidates(_enumerate_states(self._cards, evidence))
            return None
        term_results = []
        bound_terms = [-np.inf]
        for term in self._terms:
            with suppress(ZeroProbabilityError):
                best = islice(generate_best_states(term.condition_on(evidence)), self._k + 1)
                states, log_values = zip(*best, strict=True)
                term_results.append((log_values[0], np.maximum(states, evidence)))
                bound_terms += log_values[self._k :]
        if not term_results:
            return None
        self._add_candidates(np.concatenate([states for _, states in term_results]))
        bound = float(np.logaddexp.reduce(bound_terms))
        if not bound > self.threshold:
            return None
        term_results.sort(key=lambda result: -result[0])
        return bound, self._select_branching_variable([states for _, states in term_results])

    def _select_branching_variable(self, states_by_term: list[Integers]) -> int:
        """Compare the first term's mode with the next distinct candidate, preferring the modes of the other terms.

        Return the variable in which they differ for which taking the other's value costs both of them most.
        """
        mode = states_by_term[0][0]
        candidates = np.concatenate([[states[0] for states in states_by_term], *states_by_term])
        alternative = candidates[(candidates != mode).any(axis=1).argmax()]
        variables = np.flatnonzero(alternative != mode)[:MAX_BRANCHING_CANDIDATES]
        losses = []
        for state, other in ((mode, alternative), (alternative, mode)):
            neighbors = np.tile(state, (len(variables) + 1, 1))  # the last row stays unchanged
            neighbors[np.arange(len(variables)), variables] = other[variables]
            log_values = self._score_states(neighbors)
            losses.append(log_values[-1] - log_values[:-1])
        return int(variables[np.minimum(*losses).argmax()])


def _compute_max_subproblems(term_count: int, variable_count: int, k: int) -> float:
    # For each term: building and calibrating its junction tree, and listing k states.
    term_nanoseconds = 4e5 + 4e3 * variable_count + k * (2e4 + 60 * variable_count)
    subproblem_count = MAX_SEARCH_NANOSECONDS / (term_count * term_nanoseconds)
    return subproblem_count + min(EXTRA_SUBPROBLEMS, subproblem_count)


def find_best_states_of_sum(terms: Sequence[Factors], k: int, evidence: Indices | None) -> Integers:
    """Return the codes of the `k` states of highest sum that agree with the evidence, or of all that are positive."""
    cards = terms[0].cards
    max_subproblems = _compute_max_subproblems(len(terms), len(cards), k)
    if max_subproblems < 1 and not _is_enumerable(cards, evidence):
        raise ConvergenceError(f"k={k:,} most probable rows of a mixture cannot be found in time. Pass a smaller k")
    top_states = _TopStates(terms, k)
    tie_breakers = count()
    # Entries are minus the bound, a sequence number, and the evidence of a subproblem.
    heap = [(-np.inf, next(tie_breakers), np.full(len(cards), -1, np.int32) if evidence is None else evidence)]
    subproblem_count = 0
    while heap and -heap[0][0] > top_states.threshold:
        subproblem_count += 1
        if subproblem_count > max(1, max_subproblems):
            raise ConvergenceError(
                f"the mixture's most probable rows are not proven after {subproblem_count:,} subproblems, as its "
                "components overlap too much. Pass a smaller k or more evidence, or take the best rows of a sample"
            )
        _, _, parent_evidence = heapq.heappop(heap)
        branching = top_states.solve_subproblem(parent_evidence)
        if branching is None:
            continue
        bound, variable = branching
        for code in range(cards[variable]):
            child_evidence = parent_evidence.copy()
            child_evidence[variable] = code
            heapq.heappush(heap, (-bound, next(tie_breakers), child_evidence))
    if not len(top_states.states):
        raise ZeroProbabilityError
    return top_states.states
