import ioh
import pytest

import optimize


@pytest.mark.parametrize("name", ["OneMax", "LeadingOnes", "IsingRing", "ConcatenatedTrap"])
def test_problem_needs_no_space_and_its_counters_match_the_result(name):
    problem = ioh.get_problem(name, instance=3, dimension=25, problem_class=ioh.ProblemClass.PBO)
    result = optimize.maximize(problem, target=problem.optimum.y - 1e-6, max_evaluations=5000, seed=0)
    assert result.stop_reason == "target"
    assert (result.nfev, result.fun) == (problem.state.evaluations, problem.state.current_best.y)


def test_continuous_problem_raises():
    with pytest.raises(ValueError, match="not over integers"):
        optimize.minimize(ioh.get_problem("Sphere", dimension=3))
