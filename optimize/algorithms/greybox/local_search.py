"""The solver's annealing kernel, as a local search operator for the generational algorithms."""

import numpy as np

from graphmodels.utils.checks import check_choice, check_integer
from optimize.algorithms.greybox.annealing import QUENCH_TEMPERATURES, create_annealer, estimate_log_temperatures
from optimize.algorithms.greybox.cost import Cost
from optimize.core.arrays import Codes, Values
from optimize.core.values import SIGNS
from optimize.problems.additive import Additive

MAX_SWEEPS = 10**7  # the temperatures are held in an array


class LocalSearch:
    """Local search on the terms of a problem, for the `local_search` parameter of an EDA.

    It anneals each solution at temperatures that are low enough to stay near it, and then descends to a local optimum.
    It works on the terms directly, so its moves do not count as evaluations.

    Parameters
    ----------
    problem : Additive
        The problem that is being optimised.
    sweeps : int, default=10
        The number of annealing sweeps for each solution.
    direction : {"maximize", "minimize"} or None, default=None
        By default the problem's.
    """

    def __init__(self, problem: Additive, sweeps: int = 10, direction: str | None = None) -> None:
        if not isinstance(problem, Additive):
            raise TypeError(f"problem must be an Additive problem, not {problem!r}")
        self.problem = problem
        self.sweeps = check_integer("sweeps", sweeps, 0, MAX_SWEEPS)
        self.direction = check_choice("direction", direction or problem.direction, SIGNS)

    def __call__(self, rows: Codes, rng: np.random.Generator) -> Codes:
        improved_rows = self.problem.space.check_codes(rows, "rows").copy()
        cost = Cost(self.problem.known_terms, SIGNS[self.direction])
        kernel = create_annealer(cost, rng)
        penalty = 2 * cost.max_cost  # a violated constraint outweighs any one term
        temperatures = None
        for start in range(0, len(improved_rows), kernel.replica_count):
            batch = improved_rows[start : start + kernel.replica_count]  # a view
            replicas = np.resize(batch[:, cost.active_variables], (kernel.replica_count, cost.variable_count))
            kernel.reset_states(replicas, penalty)
            kernel.run_sweeps(QUENCH_TEMPERATURES)
            if temperatures is None:
                temperatures = self._build_schedule(kernel.compute_move_costs(), cost)
            kernel.run_sweeps(temperatures)
            batch[:, cost.active_variables] = kernel.get_best_rows()[: len(batch)]
        return improved_rows

    def _build_schedule(self, move_costs: Values, cost: Cost) -> Values:
        """Return the cold half of the solver's schedule, followed by a quench."""
        _, log_hot, log_cold, _ = estimate_log_temperatures(move_costs, cost.median_cost)
        return np.append(np.exp(np.linspace((log_hot + log_cold) / 2, log_cold, self.sweeps)), QUENCH_TEMPERATURES)
