import numpy as np

import optimize


def run_first_update(algorithm):
    """Return the first generation, ranked from worst to best, and the probabilities of 1 after it."""
    optimizer = optimize.Optimizer(30, algorithm=algorithm, seed=0)
    rows = optimizer.ask()
    optimizer.tell(rows, range(len(rows)))
    optimizer.ask()
    return rows, [marginal[1] for marginal in optimizer.result.model.marginals().values()]


def test_cga_moves_towards_the_winner_by_one_over_the_population_size():
    (loser, winner), probabilities = run_first_update(optimize.CGA(population_size=10, pairs=1))
    np.testing.assert_allclose(probabilities, 0.5 + (winner - loser) / 10)


def test_pbil_moves_towards_the_selected_solution_by_the_learning_rate():
    rows, probabilities = run_first_update(optimize.PBIL(population_size=6, learning_rate=0.1))
    np.testing.assert_allclose(probabilities, 0.9 * 0.5 + 0.1 * rows[-1])
