import optimize
from optimize.problems import Deceptive, Ising
from tests.helpers import assert_interruptible, assert_thread_safe

TIME_LIMIT_SECONDS = 20  # ends the test if the signal is ignored


def test_concurrent_runs_equal_serial_runs():
    def run_adaptive():
        return optimize.maximize(Deceptive(24), algorithm=optimize.Adaptive(), max_evaluations=200, seed=0).evaluations

    def run_solver():
        return optimize.minimize(Ising.spin_glass(64, 0), max_generations=3, seed=0).x

    assert_thread_safe(lambda: [run_adaptive, run_solver])


def test_solver_responds_to_ctrl_c_promptly():
    glass = Ising.spin_glass(10_000, 0)
    algorithm = optimize.GreyBox()  # imported before the timer starts
    assert_interruptible(lambda: optimize.minimize(glass, algorithm=algorithm, time_limit=TIME_LIMIT_SECONDS))
