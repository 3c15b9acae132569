"""Objectives and settings that the tests of several subpackages share."""

import subprocess

import numpy as np

import optimize

GENERATIONAL_CLASSES = [cls for name, cls in optimize.ALGORITHMS.items() if name != "auto"]
# One algorithm for each way of forming a generation, which is all that a run sees of it: no generations, full ones,
# very small ones, partial replacement, hill climbing, and the algorithm's own repair.
REPRESENTATIVE_ALGORITHMS = ["auto", "umda", "cga", "bmda", "comit", "cumda"]


class RecordingObjective:
    """Wraps an objective, and stores each solution that it is called with as a tuple."""

    def __init__(self, function=np.sum):
        self.function = function
        self.calls = []

    def __call__(self, x):
        self.calls.append(tuple(x))
        return self.function(x)


def get_evaluated_rows(result):
    """Return the solutions of a run, without their values."""
    return result.evaluations.iloc[:, :-1].to_numpy()


def count_successes(problem, algorithm, run_count, max_generations=20):
    """Return how many runs reach the optimum. Each seed has its own order of the variables."""
    settings = {"algorithm": algorithm, "target": problem.optimum, "max_generations": max_generations}
    run = getattr(optimize, problem.direction)
    return sum(run(problem.shuffled(seed), seed=seed, **settings).stop_reason == "target" for seed in range(run_count))


def draw_clauses(rng, variable_count, lengths):
    """Return a clause of each length. Literals are drawn with replacement, so there are repeats and tautologies."""
    return [(rng.integers(1, variable_count + 1, length) * rng.choice([-1, 1], length)).tolist() for length in lengths]


def is_satisfied(clause, bits):
    return any(bits[abs(literal) - 1] == (literal > 0) for literal in clause)


def is_process_running(pid):
    """Return whether the process exists and is not a zombie."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")
