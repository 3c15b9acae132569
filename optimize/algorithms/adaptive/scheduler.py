"""Divides evaluations between the surrogate, the perturbations and the pyramid, and decides on convergence."""

import numpy as np

from optimize.algorithms.adaptive.dispatcher import TaskQueue
from optimize.algorithms.adaptive.local_search import MAX_ENUMERATED_VALUES
from optimize.core.arrays import Codes

# The surrogate starts a run on up to this many variables. On more, a hill climb reaches good values sooner.
MAX_SURROGATE_START_VARIABLES = 80
# Its budget after each improvement that it finds: enough to follow that up.
SURROGATE_IMPROVEMENT_BUDGET = 60
# Its budget for each evaluation of the pyramid. It costs about this fraction on problems where it does not help.
SURROGATE_INCOME = 0.03
# A surrogate that started the run also gets (200 / known solutions)² for each, and at most 2: half of the evaluations
# at 200, where it is most valuable, and few after 1,000.
SURROGATE_HALF_SHARE_COUNT = 200
MAX_EARLY_SURROGATE_INCOME = 2
# Under noise it starts with this budget, and then makes one evaluation for four of the population's.
NOISY_SURROGATE_BUDGET = 800
NOISY_SURROGATE_BUDGET_PER_VARIABLE = 5
NOISY_SURROGATE_INCOME = 0.25
# The same two quantities for perturbations. Their income also grows with their share of recent improvements, which is
# an exponential moving average at this rate.
PERTURBATION_INCOME = 0.06
PERTURBATION_IMPROVEMENT_BUDGET_PER_VARIABLE = 5
PERTURBATION_AVERAGING_RATE = 0.2
# A run without a budget ends after this many evaluations per single change bring no improvement: enough for the
# pyramid to restart dozens of times, or for a proven model to be validated a few times over.
STALL_LIMIT_PER_MOVE = 100
PROVEN_STALL_LIMIT_PER_MOVE = 4


class Scheduler:
    """Holds the budgets of the surrogate and the perturbations. The pyramid gets the evaluations that they leave."""

    def __init__(self, cards: Codes, *, noisy: bool, uses_perturbations: bool) -> None:
        self.free_variable_count = int(np.count_nonzero(cards > 1))
        self.move_count = int(np.minimum(cards - 1, MAX_ENUMERATED_VALUES).sum())
        self.surrogate_queue = TaskQueue()
        self.perturbation_queue = TaskQueue()
        self._uses_perturbations = uses_perturbations
        self._perturbation_share = 0.0
        self._starts_with_surrogate = noisy or self.free_variable_count <= MAX_SURROGATE_START_VARIABLES
        if noisy:
            variable_budget = NOISY_SURROGATE_BUDGET_PER_VARIABLE * self.free_variable_count
            self.surrogate_queue.budget = NOISY_SURROGATE_BUDGET + variable_budget
        elif self._starts_with_surrogate:
            self.surrogate_queue.budget = SURROGATE_IMPROVEMENT_BUDGET + self.free_variable_count

    def add_pyramid_income(self, known_count: int) -> None:
        """Add the budgets for one evaluation of the pyramid."""
        early_income = min(MAX_EARLY_SURROGATE_INCOME, (SURROGATE_HALF_SHARE_COUNT / (1 + known_count)) ** 2)
        self.surrogate_queue.budget += SURROGATE_INCOME + (early_income if self._starts_with_surrogate else 0)
        if self._uses_perturbations:
            self.perturbation_queue.budget += PERTURBATION_INCOME + self._perturbation_share

    def add_population_income(self, *, has_issued: bool) -> None:
        """Add the surrogate's budget for one request to the population of a noisy run."""
        self.surrogate_queue.budget += NOISY_SURROGATE_INCOME if has_issued else 1

    def record_improvement(self, finder: TaskQueue | None, *, is_pyramid_mixing: bool) -> None:
        """Reward the component whose queue found a new incumbent."""
        if finder is self.surrogate_queue:
            finder.budget = max(finder.budget, SURROGATE_IMPROVEMENT_BUDGET)
            return
        is_perturbation = finder is self.perturbation_queue
        if is_pyramid_mixing:
            self._perturbation_share += PERTURBATION_AVERAGING_RATE * (is_perturbation - self._perturbation_share)
        if is_perturbation:
            reward = PERTURBATION_IMPROVEMENT_BUDGET_PER_VARIABLE * self.free_variable_count
            self.perturbation_queue.budget = max(self.perturbation_queue.budget, reward)

    def has_converged(self, evaluation_count: int, last_improvement: int, *, is_model_solved: bool) -> bool:
        """Return whether a run without a budget should end."""
        stall_count = evaluation_count - last_improvement
        if is_model_solved:
            return stall_count >= PROVEN_STALL_LIMIT_PER_MOVE * self.move_count
        return stall_count >= max(STALL_LIMIT_PER_MOVE * self.move_count, 2 * last_improvement)
