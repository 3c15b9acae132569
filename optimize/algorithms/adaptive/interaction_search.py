"""Finds the terms that a polynomial lacks, by guessing from its terms and by bisecting wrong predictions."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import accumulate

from optimize.algorithms.adaptive.polynomial import LiteralSet, Polynomial
from optimize.algorithms.adaptive.tasks import SearchTask
from optimize.algorithms.adaptive.term_guesses import SuccessRates, guess_related_contexts

NO_LITERALS: LiteralSet = frozenset()
# The part of the probability mass that a bisection step tests. It is below a half because the cut is rounded up.
BISECTION_MASS = 0.45
# Candidates are categorised by their distance from up to this many literals of the term, in four classes.
MAX_CATEGORY_DEPTH = 3
DISTANCE_CLASS_COUNT = 4
# With more neighbours than this, nearly every variable is at distance two.
MAX_EXPANDED_NEIGHBORS = 30


class InteractionSearch:
    """Searches for the terms that contain `anchor` and otherwise only literals of `known_variables`.

    A context is a set of such literals. Testing it means evaluating the context together with the anchor, and comparing
    with the model's prediction. If the context has `unfinished_literals`, whose own searches are still running, its
    error without the anchor is subtracted, so that searches can run concurrently.

    Parameters
    ----------
    model : Polynomial
        Receives the terms.
    rates : SuccessRates
        Shared by all searches on the model.
    on_term_found : callable
        Called with the number of evaluations since the previous term.
    anchor, known_variables, unfinished_literals
        As described above.

    Attributes
    ----------
    errors : dict
        The error of each tested context: 0 for a right prediction, and NaN for a failed evaluation.
    mispredicted : dict
        The contexts with a non-zero error, as an ordered set, so that a seed repeats a run.
    evaluation_count : int
        The number of evaluations since the last term was found.
    """

    def __init__(
        self,
        model: Polynomial,
        rates: SuccessRates,
        on_term_found: Callable[[int], None],
        anchor: LiteralSet,
        known_variables: set[int],
        unfinished_literals: set[int],
    ) -> None:
        self.anchor = anchor
        self.errors: dict[LiteralSet, float] = {}
        self.mispredicted: dict[LiteralSet, None] = {}
        self.evaluation_count = 0
        self._model = model
        self._rates = rates
        self._on_term_found = on_term_found
        self._known_variables = known_variables
        self._unfinished_literals = unfinished_literals
        # With the anchor, and without it if that was evaluated.
        self._fitnesses: dict[LiteralSet, tuple[float, float | None]] = {}
        self._guesses_by_size: defaultdict[int, dict[LiteralSet, Hashable]] = defaultdict(dict)
        self._changed_terms: list[LiteralSet] = []

    def get_fitness(self, context: LiteralSet) -> float:
        """Return the fitness of a tested context with the anchor."""
        return self._fitnesses[context][0]

    def is_term(self, context: LiteralSet) -> bool:
        return context | self.anchor in self._model.terms

    def _update_error(self, context: LiteralSet) -> None:
        fitness, fitness_without_anchor = self._fitnesses[context]
        residual, term_count = self._model.compute_residual(context | self.anchor, fitness)
        if fitness_without_anchor is not None:
            context_residual, context_term_count = self._model.compute_residual(context, fitness_without_anchor)
            residual -= context_residual
            term_count += context_term_count
        self.errors[context] = self._model.filter_residual(residual, term_count)
        if abs(self.errors[context]) > 0:
            self.mispredicted[context] = None
        else:
            self.mispredicted.pop(context, None)

    def _update_superset_errors(self, literals: LiteralSet) -> None:
        for context in self._fitnesses:
            if literals <= context:
                self._update_error(context)

    def test_contexts(self, contexts: Iterable[LiteralSet], *, always_subtract: bool = False) -> SearchTask[None]:
        """Evaluate the untested contexts. With `always_subtract`, each is also evaluated without the anchor."""
        untested = [
            context
            for context in dict.fromkeys(contexts)
            if context not in self._fitnesses or (always_subtract and self._fitnesses[context][1] is None)
        ]
        if not untested:
            return
        subtracted = [
            context
            for context in (untested if self.anchor else ())
            if always_subtract or (len(context) > 1 and not self._unfinished_literals.isdisjoint(context))
        ]
        solutions = [context | self.anchor for context in untested] + subtracted
        self.evaluation_count += len(solutions)
        fitnesses = yield list(map(self._model.to_row, solutions))
        fitnesses_without_anchor = dict(zip(subtracted, fitnesses[len(untested) :], strict=True))
        for context, fitness in zip(untested, fitnesses, strict=False):
            self._fitnesses[context] = fitness, fitnesses_without_anchor.get(context)
            self._update_error(context)

    def test_pairs(self, contexts: list[LiteralSet]) -> SearchTask[None]:
        """Test contexts of one literal, whose errors are coefficients without any bisection."""
        yield from self.test_contexts(contexts)
        for context in contexts:
            if context in self.mispredicted:
                self._add_term(context)

    def add_guesses(self, contexts: Iterable[LiteralSet], category: Hashable) -> None:
        for context in contexts:
            self._guesses_by_size[len(context)][context] = category

    def resolve_errors(self) -> SearchTask[None]:
        """Add terms until every tested context is predicted, except those that no term can explain."""
        while True:
            yield from self._test_guesses()
            if not self.mispredicted:
                return
            smallest = min(self.mispredicted, key=len)
            context = yield from self._isolate_error(smallest)
            if context is not None and len(context) > 2 and not self.is_term(context):
                yield from self._test_faces(context)
            if context is None or not (yield from self._confirm_term(context)):
                self.mispredicted.pop(smallest, None)

    def _test_faces(self, context: LiteralSet) -> SearchTask[None]:
        """Test the subsets that lack one literal. Terms that cancel can lead bisection to too large a context."""
        if self._rates.get_guess_limit("not minimal"):
            faces = [context - {literal} for literal in context]
            yield from self.test_contexts(faces)
            self._rates.trials["not minimal"] += 1
            self._rates.successes["not minimal"] += any(face in self.mispredicted for face in faces)

    def _confirm_term(self, context: LiteralSet) -> SearchTask[bool]:
        """Make a term of a mispredicted context, unless a smaller error explains it. Return False if impossible."""
        term = context | self.anchor
        if not term or not self._model.can_hold(term):
            return False
        if any(other < context for other in self.mispredicted):
            return True
        if self.anchor and len(context) > 1 and context not in self._model.terms:
            yield from self.test_contexts([context], always_subtract=True)
            residual, term_count = self._model.compute_residual(context, self._fitnesses[context][1] or 0.0)
            is_wrong_without_anchor = abs(self._model.filter_residual(residual, term_count)) > 0
            if is_wrong_without_anchor and self._unfinished_literals.isdisjoint(context):
                yield from self._find_missed_terms(context)
        if context in self.mispredicted:
            self._add_term(context)
        return True

    def _find_missed_terms(self, literals: LiteralSet) -> SearchTask[None]:
        """Search without the anchor for terms that the searches of earlier variables missed."""
        search = InteractionSearch(
            self._model, self._rates, self._on_term_found, NO_LITERALS, self._known_variables, set()
        )
        yield from search.test_contexts([literals])
        yield from search.resolve_errors()
        for term in search._changed_terms:
            self._update_superset_errors(term)

    def _isolate_error(self, context: LiteralSet) -> SearchTask[LiteralSet | None]:
        """Return a minimal mispredicted subset of the context, or None if failed evaluations hide it."""
        required = NO_LITERALS
        while True:
            yield from self.test_contexts([required])
            if required in self.mispredicted:
                return required
            if required == context or not self._model.can_hold(required | self.anchor):
                return None
            literal, context = yield from self._bisect_context(required, context)
            required = required.union([literal])

    def _bisect_context(self, required: LiteralSet, context: LiteralSet) -> SearchTask[tuple[int, LiteralSet]]:
        """Return one more literal that the error needs, and the smallest context that was seen to have the error."""
        predicted_subsets = (
            other for other, error in self.errors.items() if error == 0 and required <= other < context
        )
        predicted = max(predicted_subsets, key=len, default=required)
        categories = self._categorize_candidates(required, context - predicted)
        rates = {category: self._rates.estimate_rate(category) for category in set(categories.values())}
        candidates = sorted(categories, key=lambda literal: -rates[categories[literal]])
        while len(candidates) > 1:
            cumulative_mass = list(accumulate(rates[categories[literal]] for literal in candidates))
            cut = min(len(candidates) - 1, bisect_left(cumulative_mass, BISECTION_MASS * cumulative_mass[-1]) + 1)
            trial = predicted.union(candidates[:cut])
            yield from self.test_contexts([trial])
            if trial in self.mispredicted:
                context = trial
                candidates = candidates[:cut]
            else:
                predicted = trial
                candidates = candidates[cut:]
        self._rates.trials.update(categories.values())
        self._rates.successes[categories[candidates[0]]] += 1
        return candidates[0], context

    def _categorize_candidates(self, required: LiteralSet, candidates: LiteralSet) -> dict[int, Hashable]:
        """Classify each candidate by its distance in the interaction graph from the known literals of the term."""
        variables = self._model.literal_variables
        neighbors = self._model.neighbors
        neighbor_sets = [neighbors[variables[literal]] for literal in required | self.anchor]
        adjacent_to_all = set.intersection(*neighbor_sets) if neighbor_sets else set()
        adjacent_to_any = set[int]().union(*neighbor_sets)
        at_distance_two = adjacent_to_any
        if len(adjacent_to_any) < MAX_EXPANDED_NEIGHBORS:
            at_distance_two = set[int]().union(*map(neighbors.__getitem__, adjacent_to_any))
        first_category = DISTANCE_CLASS_COUNT * min(len(neighbor_sets), MAX_CATEGORY_DEPTH)
        categories: dict[int, Hashable] = {}
        for literal in candidates:
            variable = variables[literal]
            if variable in adjacent_to_any:
                categories[literal] = first_category + (3 if variable in adjacent_to_all else 2)
            else:
                categories[literal] = first_category + (1 if variable in at_distance_two else 0)
        return categories

    def _add_term(self, context: LiteralSet) -> None:
        """Add the context's error to its coefficient, and guess related terms if it is new."""
        term = context | self.anchor
        is_new = term not in self._model.terms
        self._model.add_coefficient(term, self.errors[context])
        self._changed_terms.append(term)
        self._update_superset_errors(context)
        if not is_new:
            return
        self._on_term_found(self.evaluation_count)
        self.evaluation_count = 0
        category = self._guesses_by_size[len(context)].pop(context, None)
        if category is not None:
            self._rates.successes[category] += 1
        for guess, category in guess_related_contexts(
            self._model, self._rates, self.anchor, context, self._known_variables
        ):
            guesses = self._guesses_by_size[len(guess)]
            is_weaker_repeat = guess in guesses and isinstance(category, tuple) and category[0] == "clique"
            if guess not in self._fitnesses and not is_weaker_repeat:
                guesses[guess] = category

    def _test_guesses(self) -> SearchTask[None]:
        """Test guesses, smallest first, since a coefficient is the error that the term's subsets leave."""
        while not any(map(self.is_term, self.mispredicted)) and (guesses := self._pop_guesses()):
            yield from self.test_contexts(guesses)
            for context, category in guesses.items():
                self._rates.trials[category] += 1
                if context in self.mispredicted:
                    yield from self._confirm_term(context)
                    self._rates.successes[category] += self.is_term(context)

    def _pop_guesses(self) -> dict[LiteralSet, Hashable]:
        """Return untested guesses of the smallest size that has any, within the limit of each category."""
        for size in sorted(self._guesses_by_size):
            guesses = self._guesses_by_size[size]
            limits = {category: self._rates.get_guess_limit(category) for category in set(guesses.values())}
            if not any(limits.values()):
                continue
            selected = {}
            for context, category in guesses.items():
                if limits[category] and context not in self._fitnesses:
                    limits[category] -= 1
                    selected[context] = category
            for context in selected:
                del guesses[context]
            if selected:
                return selected
        return {}
