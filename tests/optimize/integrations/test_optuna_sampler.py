import pickle

import numpy as np
import optuna
import pytest

import optimize

optuna.logging.set_verbosity(optuna.logging.ERROR)


def compute_tuning_cost(trial):
    """An objective with a minimum of 0, and with every type of parameter."""
    cost = abs(trial.suggest_int("depth", 2, 40, step=2) - 14)
    cost += abs(np.log10(trial.suggest_float("rate", 1e-5, 1, log=True)) + 3)
    cost += sum(trial.suggest_categorical(f"flag{index}", [False, True]) for index in range(10))
    if trial.suggest_categorical("mode", ["plain", None, "rich"]) == "rich":
        return cost + trial.suggest_int("extra", 0, 3)
    if cost > 25:
        raise optuna.TrialPruned
    return cost + 2


@pytest.mark.parametrize(("n_jobs", "max_cost"), [(1, 0.1), (2, 3)])
def test_pickled_study_optimizes_conditional_continuous_and_pruned_trials(n_jobs, max_cost):
    study = optuna.create_study(sampler=optimize.OptunaSampler(seed=0))
    study.optimize(compute_tuning_cost, 150, n_jobs=n_jobs)
    study = pickle.loads(pickle.dumps(study))
    study.optimize(compute_tuning_cost, 100, n_jobs=n_jobs)
    assert study.best_value < max_cost


@pytest.mark.parametrize("algorithm", ["auto", "umda"])
def test_new_sampler_repeats_no_stored_trial_and_stops_when_the_space_is_exhausted(algorithm):
    def compute_product(trial):
        return trial.suggest_int("a", 1, 4) * trial.suggest_float("b", 0, 0.3, step=0.1)

    study = optuna.create_study(direction="maximize", sampler=optimize.OptunaSampler(algorithm, seed=0))
    study.optimize(compute_product, 7)
    study.sampler = optimize.OptunaSampler(algorithm, seed=0)
    study.optimize(compute_product, 100)
    assert len({tuple(trial.params.values()) for trial in study.trials}) == len(study.trials) == 16
    assert study.best_params == {"a": 4, "b": 0.3}


def test_ranges_may_depend_on_other_parameters_and_grow():
    study = optuna.create_study(direction="maximize", sampler=optimize.OptunaSampler(seed=0))
    for high in (5, 60):
        study.optimize(lambda trial, high=high: trial.suggest_int("b", 0, trial.suggest_int("a", 1, high)), 50)
    assert study.best_value > 50
