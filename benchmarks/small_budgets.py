"""The default optimiser beside Optuna's TPE, nevergrad's NGOpt and random search, on small evaluation budgets.

A method takes a case, the noisy objective, a budget and a seed, and returns its best solution.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import joblib
import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.preprocessing import scale

import optimize

BUDGETS = (200, 1000)
ROW_COUNT = 300  # each seed takes its own sample of a data set


@dataclass
class Case:
    """An objective on codes, to be maximised. A method gets its values with Gaussian noise, and is scored without."""

    cards: list[int]
    objective: Callable
    noise_deviation: float = 0.0
    batch_size: int = 1


def build_feature_selection(rng):
    """Leave-one-out accuracy of the nearest neighbour on the digits, in percent, less 0.05 for each selected pixel."""
    X, y = datasets.load_digits(return_X_y=True)
    row_indices = rng.permutation(len(X))[:ROW_COUNT]
    X = X[row_indices].astype(np.float32)
    y = y[row_indices]

    def score_subset(x):
        features = X[:, x > 0]
        similarities = features @ features.T - (features**2).sum(axis=1) / 2  # ranks as the negative distance does
        np.fill_diagonal(similarities, -np.inf)
        return 100 * float((y[similarities.argmax(axis=1)] == y).mean()) - 0.05 * x.sum()

    return Case([2] * X.shape[1], score_subset)


def build_categorical_tuning(rng):
    """Leave-one-out R² of a ridge regression on the diabetes data, in percent.

    The variables select one of seven transforms for each column, one of nine penalties, and the offset between the
    columns whose products are added, with 0 for none.
    """
    X, y = datasets.load_diabetes(return_X_y=True)
    row_indices = rng.permutation(len(X))[:ROW_COUNT]
    X = scale(X[row_indices])
    y = scale(y[row_indices])
    column_count = X.shape[1]
    transforms = [0 * X, X, X**2, X**3, np.tanh(2 * X), np.maximum(X, 0), np.sign(X)]
    transforms = np.array([table - table.mean(axis=0) for table in transforms])[rng.permutation(len(transforms))]

    def score_configuration(x):
        penalty_level, product_offset = x[column_count:]
        design = transforms[x[:column_count], :, np.arange(column_count)].T
        if product_offset:
            design = np.hstack([design, design * np.roll(design, product_offset, axis=1) / 2])
        projection = design @ np.linalg.inv(design.T @ design + 3.0 ** (penalty_level - 2) * np.eye(design.shape[1]))
        leverages = (projection * design).sum(axis=1)
        residuals = (y - projection @ (design.T @ y)) / (1 - leverages)
        return 100 - 100 * float((residuals**2).mean())

    return Case([len(transforms)] * column_count + [9, 3], score_configuration)


def build_noisy_flags(rng):
    """60 flags with heavy-tailed effects, and 30 interacting pairs. The value is relative to the optimum."""
    flag_count = 60
    pair_count = 30
    Q = np.diag(rng.standard_t(3, flag_count))
    Q[tuple(rng.integers(flag_count, size=(2, pair_count)))] += rng.normal(size=pair_count)
    optimum = optimize.maximize(optimize.Additive.from_qubo(Q, "maximize"), seed=0).fun
    return Case([2] * flag_count, lambda x: float(x @ Q @ x - optimum), noise_deviation=2.0, batch_size=8)


def run_default(case, objective, budget, seed):
    settings = {"noisy": case.noise_deviation > 0, "batch_size": case.batch_size}
    return optimize.maximize(objective, case.cards, max_evaluations=budget, seed=seed, **settings).x


def run_tpe(case, objective, budget, seed):
    import optuna
    from optuna.distributions import CategoricalDistribution

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {str(index): CategoricalDistribution(range(cardinality)) for index, cardinality in enumerate(case.cards)}
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    for _ in range(budget // case.batch_size):
        for trial in [study.ask(space) for _ in range(case.batch_size)]:
            study.tell(trial, objective(np.array([trial.params[name] for name in space])))
    return np.array([study.best_params[name] for name in space])


def run_ngopt(case, objective, budget, seed):
    """The noise is not declared, because the method that NGOpt then selects does worse than random search here."""
    import nevergrad as ng

    np.random.seed(seed)  # noqa: NPY002 (nevergrad uses the global generator)
    if len(set(case.cards)) == 1:
        space = ng.p.TransitionChoice(range(case.cards[0]), repetitions=len(case.cards))
    else:
        space = ng.p.Tuple(*(ng.p.TransitionChoice(range(cardinality), ordered=False) for cardinality in case.cards))
    optimizer = ng.optimizers.NGOpt(space, budget, num_workers=case.batch_size)
    for _ in range(budget // case.batch_size):
        for candidate in [optimizer.ask() for _ in range(case.batch_size)]:
            optimizer.tell(candidate, -objective(np.array(candidate.value)))
    return np.array(optimizer.recommend().value)


def run_random_search(case, objective, budget, seed):
    return max(np.random.default_rng(seed).integers(case.cards, size=(budget, len(case.cards))), key=objective)


CASES = {
    "feature_selection": build_feature_selection,
    "categorical_tuning": build_categorical_tuning,
    "noisy_flags": build_noisy_flags,
}
METHODS = {"default": run_default, "tpe": run_tpe, "ngopt": run_ngopt, "random_search": run_random_search}


def score_run(case_name, method_name, budget, seed):
    """Return a record with the noise-free value of the method's solution."""
    rng = np.random.default_rng([seed, 1])  # independent of the method's own generator
    case = CASES[case_name](rng)
    with warnings.catch_warnings(action="ignore"):
        x = METHODS[method_name](case, lambda x: case.objective(x) + case.noise_deviation * rng.normal(), budget, seed)
    return {"case": case_name, "budget": budget, "method": method_name, "seed": seed, "score": case.objective(x)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    arguments = parser.parse_args()
    runs = product(CASES, arguments.methods, BUDGETS, range(arguments.seeds))
    records = pd.DataFrame(joblib.Parallel(-1)(joblib.delayed(score_run)(*run) for run in runs))
    groups = records.groupby(["case", "budget", "method"], sort=False)["score"]
    print(groups.agg(lambda scores: f"{scores.mean():.2f} ± {scores.sem():.2f}").unstack().to_string())


if __name__ == "__main__":
    main()
