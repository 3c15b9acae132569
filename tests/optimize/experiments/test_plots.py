import pandas as pd
import pytest
from matplotlib.figure import Figure

import optimize

# A step of a trace is [nfev, nproposed, fun].
RUNS = pd.DataFrame(
    {
        "algorithm": "umda",
        "problem": "traps",
        "success": [True, False, True],
        "nfev": [40, 100, 20],
        "trace": [[[10, 10, 1], [40, 50, 9]], [[10, 10, 2]], [[10, 10, 3], [20, 30, 9]]],
    }
)


def test_convergence_curve_is_the_median_best_value():
    (line,) = optimize.plot_convergence(RUNS, ax=Figure().subplots()).lines
    assert line.get_ydata().tolist() == [2 if count < 40 else 9 for count in line.get_xdata()]


def test_run_length_curve_rises_at_each_success():
    (line,) = optimize.plot_run_lengths(RUNS, ax=Figure().subplots()).lines
    assert line.get_xydata()[1:].tolist() == [[20, 1 / 3], [40, 2 / 3], [100, 2 / 3]]


@pytest.mark.parametrize("plot", [optimize.plot_convergence, optimize.plot_run_lengths])
def test_each_problem_gets_a_curve(plot):
    runs = pd.concat([RUNS, RUNS.assign(problem="$hiff")])
    assert [line.get_label() for line in plot(runs, ax=Figure().subplots()).lines] == ["umda, traps", r"umda, \$hiff"]


def test_scaling_legend_has_the_exponent():
    table = pd.DataFrame({"algorithm": "umda", "n": [10, 20, 40, 80], "evaluations": [100, 400, 1600, None]})
    assert optimize.plot_scaling(table, ax=Figure().subplots()).lines[0].get_label() == "umda (n^2.00)"
