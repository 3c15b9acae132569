import math

import numpy as np
import pytest

import optimize
from optimize.problems import OneMax
from tests.optimize.helpers import RecordingObjective


def test_fields_and_tables_match_the_calls_of_the_objective():
    objective = RecordingObjective(lambda x: -x.sum())
    result = optimize.minimize(objective, 12, algorithm=optimize.UMDA(population_size=30), max_generations=9, seed=0)
    calls = objective.calls
    assert (result.nit, result.stop_reason) == (9, "max_generations")
    assert result.nfev == len(calls) == len(set(calls))
    assert result.nfev < result.nproposed == 30 + 8 * 29
    assert result.fun == -result.x.sum() == -max(map(sum, calls))
    assert result.evaluations.to_numpy().tolist() == [[*x, -sum(x)] for x in calls]
    history = result.history
    assert history["nit"].tolist() == list(range(1, 10))
    assert history["fun"].tolist() == history["best"].cummin().tolist()
    assert history.loc[0, "mean"] == pytest.approx(-np.mean(calls[:30]) * 12, abs=0.3)
    assert history.iloc[-1][["nfev", "nproposed"]].tolist() == [result.nfev, result.nproposed]
    assert all(marginal[1] > 0.5 for marginal in result.model.marginals().values())


def test_only_a_problem_is_reported_optimal_and_free_of_noise():
    rng = np.random.default_rng(0)
    result = optimize.maximize(lambda x: x.sum() + rng.normal(), 3, seed=0)
    assert (result.stop_reason, result.status, result.bound) == ("exhausted", "feasible", math.inf)
    assert math.isnan(result.fun_stderr)
    result = optimize.maximize(OneMax(3), seed=0)
    assert (result.status, result.bound, result.fun_stderr) == ("optimal", 3, 0)


def test_result_prints_as_a_text_table_and_as_escaped_html():
    result = optimize.maximize(lambda x: len(x["tag"]), {"tag": ["", "<b>"]})
    rows = dict(line.strip().split(": ") for line in str(result).splitlines())
    assert (rows["x['tag']"], rows["fun"], rows["nfev"]) == ("'<b>'", "3.0", "2")
    assert "<th>fun</th><td>3.0</td>" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
