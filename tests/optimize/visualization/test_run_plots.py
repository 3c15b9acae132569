import pytest
from matplotlib.figure import Figure

import optimize


@pytest.fixture(scope="module", params=["auto", "tree-fda"])
def result(request):
    """A run in which only "$a$" and "c" interact. matplotlib would parse the former as mathematics."""
    space = {name: [0, 1] for name in ["$a$", *"bcdefghijklmn"]}
    return optimize.minimize(
        lambda x: 9 * (x["$a$"] == x["c"]) + x["e"], space, algorithm=request.param, max_evaluations=400, seed=0
    )


def test_convergence_curve_is_the_best_value_so_far(result):
    line = result.plot_convergence(ax=Figure().subplots()).lines[0]
    assert line.get_ydata().tolist() == result.evaluations["value"].cummin().tolist()


def test_widest_edge_joins_the_interacting_variables(result):
    ax = result.plot_graph(ax=Figure().subplots())
    labels_by_position = {text.get_position(): text.get_text() for text in ax.texts}
    widest_line = max(ax.lines, key=lambda line: line.get_linewidth())
    assert {labels_by_position[tuple(point)] for point in widest_line.get_xydata()} == {"$a$", "c"}
