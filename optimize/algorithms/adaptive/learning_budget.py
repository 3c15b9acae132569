"""The evaluation budget of the network learner, which grows with progress and runs out where no sparse sum fits."""

from optimize.algorithms.adaptive.polynomial import MAX_COUNTED_ORDER, Polynomial

# The initial budget covers the main effects and a few tests. The cap keeps early progress from funding a long failure.
INITIAL_EXTRA_BUDGET = 20.0
MAX_BUDGET_PER_LITERAL = 3.0
MAX_EXTRA_BUDGET = 50
# Added for each literal that enters the model, to cover the tests that find no term.
SPARSE_BUDGET_PER_LITERAL = 12
DENSE_BUDGET_PER_LITERAL = 6
# Added for each evaluation that another component makes, so that a stalled learner can resume slowly.
SPARSE_INCOME = 0.15
DENSE_INCOME = SPARSE_INCOME / 8
# In a function that is not a sum, every pair interacts. The density is meaningless on fewer variables than this.
MAX_SPARSE_DENSITY = 0.7
MIN_VARIABLES_FOR_DENSITY = 4
# Above this density it is cheaper to test every pair than to bisect.
PAIRWISE_DENSITY = 0.3
# More terms of order three and above per variable suggest that the expansion does not end. Four times as many stop it.
MAX_HIGHER_TERMS_PER_VARIABLE = 25
HOPELESS_FACTOR = 4
MIN_VARIABLES_FOR_HOPELESS = 8
# The fraction of a term's evaluations that is returned while the expansion may not end.
DOUBTFUL_REFUND = 0.3


class LearningBudget:
    """Counts the evaluations that the learner may request.

    Parameters
    ----------
    model : Polynomial
        Its terms show whether the objective is a sparse sum.
    variables : list of int
        The variables in the model. The learner appends to this list.
    """

    def __init__(self, model: Polynomial, variables: list[int]) -> None:
        literal_count = len(model.literal_variables)
        self.remaining = literal_count + INITIAL_EXTRA_BUDGET
        self._maximum = MAX_BUDGET_PER_LITERAL * literal_count + MAX_EXTRA_BUDGET
        self._model = model
        self._variables = variables

    @property
    def _density(self) -> float:
        return self._model.degree_sum / max(1, len(self._variables) * (len(self._variables) - 1))

    @property
    def _is_sparse(self) -> bool:
        return len(self._variables) >= MIN_VARIABLES_FOR_DENSITY and self._density < MAX_SPARSE_DENSITY

    def add_budget(self, evaluation_count: float) -> None:
        self.remaining = min(self._maximum, self.remaining + evaluation_count)

    def add_literal_budget(self) -> None:
        """Add the budget for a literal that has entered the model."""
        self.add_budget(SPARSE_BUDGET_PER_LITERAL if self._is_sparse else DENSE_BUDGET_PER_LITERAL)

    def add_income(self) -> None:
        """Add the budget for one evaluation of another component."""
        variable_count = max(MIN_VARIABLES_FOR_HOPELESS, len(self._variables))
        if sum(self._model.term_counts[3:]) <= HOPELESS_FACTOR * MAX_HIGHER_TERMS_PER_VARIABLE * variable_count:
            self.add_budget(SPARSE_INCOME if self._is_sparse else DENSE_INCOME)

    def refund_term(self, evaluation_count: int) -> None:
        """Return the evaluations that found a term: all of them, unless high-order terms are common."""
        if not self._is_sparse:
            return
        term_counts = self._model.term_counts
        variable_count = len(self._variables)
        max_rare_count = 2 + variable_count / 4
        is_doubtful = (
            term_counts[MAX_COUNTED_ORDER] > max_rare_count
            or sum(term_counts[3:]) > MAX_HIGHER_TERMS_PER_VARIABLE * variable_count
            or (self._density > PAIRWISE_DENSITY and sum(term_counts[4:]) > max_rare_count)
        )
        self.add_budget(DOUBTFUL_REFUND * evaluation_count if is_doubtful else evaluation_count)
