"""Predicts further terms of a polynomial from one that was just found, and tracks which predictions succeed."""

from collections import Counter
from collections.abc import Hashable, Iterator

from optimize.algorithms.adaptive.polynomial import LiteralSet, Polynomial

# A category of guesses is used while this fraction of them succeeds. Below it, bisection is cheaper.
MIN_SUCCESS_RATE = 0.2
# Guesses of a category that are tested at once: a few before any success, and more with each one.
INITIAL_GUESS_LIMIT = 6
GUESSES_PER_SUCCESS = 2
# Contexts of this size and above share their categories.
MAX_CATEGORY_SIZE = 4
MAX_SHARED_NEIGHBORS = 3
# Each rule yields guesses in proportion to the degree of the anchor, and is dropped from these degrees on.
MAX_JOIN_DEGREE = 12
MAX_CLIQUE_DEGREE = 24
MAX_TRIANGLE_DEGREE = 30


class SuccessRates:
    """How often each category of guess, or of candidate in a bisection, has proved right."""

    def __init__(self) -> None:
        self.successes: Counter[Hashable] = Counter()
        self.trials: Counter[Hashable] = Counter()

    def estimate_rate(self, category: Hashable) -> float:
        """Return Laplace's estimate."""
        return (self.successes[category] + 1) / (self.trials[category] + 2)

    def get_guess_limit(self, category: Hashable) -> int:
        """Return how many guesses of the category may be tested at once."""
        if self.estimate_rate(category) < MIN_SUCCESS_RATE:
            return 0
        return INITIAL_GUESS_LIMIT + GUESSES_PER_SUCCESS * self.successes[category]


def guess_related_contexts(
    model: Polynomial, rates: SuccessRates, anchor: LiteralSet, context: LiteralSet, known_variables: set[int]
) -> Iterator[tuple[LiteralSet, Hashable]]:
    """Yield contexts that are likely to form a term with `anchor`, given that `context` does, with their categories.

    A "face" lacks one literal, a "sibling" has another value of one variable, a "join" is an existing term with one
    more literal, a "clique" adds a common neighbour, and a "triangle" is a neighbour of a one-literal context.
    """
    size = min(len(context), MAX_CATEGORY_SIZE)
    for literal in context:
        face = context - {literal}
        if face:
            yield face, ("face", size)
        for sibling in model.variable_literals[model.literal_variables[literal]]:
            yield face | {sibling}, ("sibling", size)
    context_neighbors = [model.neighbors[model.literal_variables[literal]] for literal in context]
    for anchor_literal in anchor:
        anchor_neighbors = model.neighbors[model.literal_variables[anchor_literal]]
        if rates.get_guess_limit(("join", size)) or len(anchor_neighbors) < MAX_JOIN_DEGREE:
            for literal in model.extensions.get(context, ()):
                variable = model.literal_variables[literal]
                if literal != anchor_literal and variable in anchor_neighbors and variable in known_variables:
                    yield context | {literal}, ("join", size)
        if len(anchor_neighbors) < MAX_CLIQUE_DEGREE and (size > 1 or rates.get_guess_limit(("clique", 1, True))):
            for variable in known_variables.intersection(*context_neighbors):
                is_anchor_neighbor = variable in anchor_neighbors
                if size > 1 or is_anchor_neighbor:
                    yield context | {model.variable_literals[variable][0]}, ("clique", size, is_anchor_neighbor)
        if size == 1 and len(anchor_neighbors) < MAX_TRIANGLE_DEGREE:
            for variable in context_neighbors[0] & known_variables:
                shared_count = min(MAX_SHARED_NEIGHBORS, len(anchor_neighbors & model.neighbors[variable]))
                yield frozenset(model.variable_literals[variable][:1]), ("triangle", shared_count)
