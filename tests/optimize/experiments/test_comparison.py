from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import graphmodels as gm
import optimize
from optimize.experiments import runner
from optimize.problems import SAT, Deceptive, OneMax

ALGORITHMS = {"umda": optimize.UMDA(population_size=120), "tree": optimize.EDA(gm.ChowLiuTree(), population_size=120)}
PROBLEMS = [Deceptive(12, 3), OneMax(20)]
OPTIONS = {"max_generations": 8, "workers": 1}


def count_executed_trials(*arguments, **options):
    with mock.patch.object(runner, "execute_run", wraps=runner.execute_run) as execute_run:
        optimize.trials(*arguments, **options, **OPTIONS)
    return execute_run.call_count


def test_trials_and_their_summary_match_single_runs():
    runs = optimize.trials(ALGORITHMS, PROBLEMS, 8, **OPTIONS)
    results = [
        optimize.maximize(PROBLEMS[0], algorithm=ALGORITHMS["umda"], target=12, max_generations=8, seed=seed)
        for seed in range(8)
    ]
    first_cell_runs = runs.query("algorithm == 'umda' and problem == 'Deceptive-12'")
    assert first_cell_runs["nfev"].tolist() == [result.nfev for result in results]
    successes = [result for result in results if result.fun == 12]
    assert 0 < len(successes) < 8
    summary = optimize.summarize(runs, "nproposed").iloc[0]
    assert summary["success_rate"] == len(successes) / 8
    assert (summary["success_low"], summary["success_high"]) == pytest.approx(
        binomtest(len(successes), 8).proportion_ci()
    )
    assert summary["generations"] == np.mean([result.nit for result in successes])
    assert summary["ert"] == sum(result.nproposed for result in results) / len(successes)


def test_seeds_take_instances_in_rotation():
    instances = [optimize.Task(lambda x, value=value: value, 2) for value in (10, 20)]
    assert optimize.trials("umda", {"constant": instances}, [0, 1, 4], **OPTIONS)["fun"].tolist() == [10, 20, 10]


def test_repeated_labels_are_numbered():
    runs = optimize.trials([optimize.UMDA(), "sga", optimize.UMDA(elitism=2)], OneMax(3), 1, **OPTIONS)
    assert runs["algorithm"].tolist() == ["UMDA #1", "sga", "UMDA #2"]


def test_size_and_target_are_inferred_for_tasks_and_shuffled_formulas():
    formula = SAT(5, [[1, 2], [-1, 3], [-2]]).shuffled(0)
    table = optimize.experiment("umda", [optimize.Task(np.sum, [3] * 4, target=8), formula], 2, **OPTIONS)
    assert table[["n", "success_rate"]].to_numpy().tolist() == [[4, 1], [5, 1]]


def test_exception_names_its_trial():
    with pytest.raises(ZeroDivisionError, match="umda on failing with seed 0"):
        optimize.experiment("umda", {"failing": optimize.Task(lambda x: 1 // 0, 4)}, **OPTIONS)


def test_invalid_setting_raises_before_any_trial_runs():
    with pytest.raises(ValueError, match="confidence"):
        optimize.trials(["umda", optimize.MNEDA(confidence=2)], optimize.Task(pytest.fail, 4), **OPTIONS)


def test_interrupted_experiment_resumes_from_its_complete_records(tmp_path):
    path = tmp_path / "runs.jsonl"
    side_effects = [mock.DEFAULT] * 5 + [KeyboardInterrupt]
    interrupt_sixth = mock.patch.object(runner, "execute_run", wraps=runner.execute_run, side_effect=side_effects)
    with interrupt_sixth, pytest.raises(KeyboardInterrupt):
        optimize.trials(ALGORITHMS, PROBLEMS, 3, checkpoint=path, **OPTIONS)
    path.write_bytes(path.read_bytes()[:-9])  # truncates the fifth record
    assert count_executed_trials(ALGORITHMS, [Deceptive(12, 3), OneMax(20)], 3, checkpoint=path) == 12 - 4
    resumed, uninterrupted = (
        optimize.experiment(ALGORITHMS, PROBLEMS, 3, checkpoint=checkpoint, **OPTIONS).drop(columns="seconds")
        for checkpoint in (path, None)
    )
    pd.testing.assert_frame_equal(resumed, uninterrupted)


def test_checkpoint_is_reused_only_for_the_same_algorithm_and_objective(tmp_path):
    task = optimize.Task(lambda x: x.sum(), 9)
    for population_size, problem, expected_count in [
        (20, task, 2),
        (20, task, 0),
        (21, task, 2),
        (20, optimize.Task(lambda x: -x.sum(), 9), 2),
    ]:
        algorithm = optimize.UMDA(population_size=population_size)
        assert count_executed_trials(algorithm, problem, 2, checkpoint=tmp_path / "runs.jsonl") == expected_count
