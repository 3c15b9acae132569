"""The hyperparameter search for autoregressive networks, and the training of the ensemble, within time budgets."""

from dataclasses import replace
from typing import Any

import numpy as np

from cython_ext.runtime.threads import parallel_map
from graphmodels.estimators.auto.network_training import STALL_LIMIT, Hyperparameters, NetworkTrainer, TrainingResult
from graphmodels.utils.checks import draw_seeds
from graphmodels.utils.progress import track_progress

# The search uses a small hidden layer, for speed. It also starts from weak penalties, because if columns nearly
# determine one another, no single step from the default shows that all of them should be weak.
DEFAULT_START = Hyperparameters(lasso=3, ridge=1, hidden_ridge=10, dropout=0.25, hidden_count=64)
WEAK_PENALTY_START = replace(DEFAULT_START, lasso=0.1, ridge=0.1, hidden_ridge=3)
GRIDS: dict[str, tuple[Any, ...]] = {
    "lasso": (0.02, 0.1, 0.7, 3, 7, 16, 40),
    "hidden_ridge": (0.2, 0.8, 3, 10, 35, 150),
    "ridge": (0.1, 1, 8, 40),
    "dropout": (0, 0.1, 0.25, 0.5),
}
SEARCH_ORDER = (*GRIDS, "lasso", "hidden_ridge")  # the most influential first, and again once the others are tuned
MIN_TRIAL_COUNT = 10  # a trial may use at most the budget divided by this
BEST_TRIAL_COUNT = 3  # their mixture predicts the score of the ensemble
# Whatever the budget: fewer epochs learn almost nothing, and early stopping rarely allows more.
MIN_EPOCHS = 4
MAX_EPOCHS = 200
TASK_NANOSECONDS = 1e9  # tells `parallel_map` that networks are always worth separate threads

# The ensemble has the widest hidden layer with which the minimum number of networks fits in the budget. Averaging
# over more variable orders than the maximum gains little.
HIDDEN_COUNTS = (512, 256, 128)
MAX_HIDDEN_PER_UNIT = 8
MIN_NETWORK_COUNT = 6
MAX_NETWORK_COUNT = 16
NETWORKS_PER_BATCH = 2  # constant, so that the ensemble does not depend on the number of threads
EARLY_STOPPING_MARGIN = 1.2  # early stopping runs past the best epoch by a fraction of it, plus the stall limit


def _count_epochs_within(trainer: NetworkTrainer, hyperparameters: Hyperparameters, nanoseconds: float) -> int:
    return int(np.clip(nanoseconds / trainer.estimate_epoch_nanoseconds(hyperparameters), MIN_EPOCHS, MAX_EPOCHS))


class _HyperparameterSearch:
    """The trials so far. All have the same seed, so that they differ by their hyperparameters and little by chance."""

    def __init__(self, trainer: NetworkTrainer, max_nanoseconds: float, seed: int) -> None:
        self._trainer = trainer
        self._seed = seed
        self._trial_nanoseconds = max_nanoseconds / MIN_TRIAL_COUNT
        self._evaluated: set[Hyperparameters] = set()
        self.remaining_nanoseconds = max_nanoseconds
        self.best_trials: list[TrainingResult] = []

    def _run_trial(self, hyperparameters: Hyperparameters) -> TrainingResult:
        max_epochs = _count_epochs_within(self._trainer, hyperparameters, self._trial_nanoseconds)
        return self._trainer.train_network(hyperparameters, max_epochs, self._seed)

    def _compute_loss(self, trial: TrainingResult) -> float:
        assert self._trainer.validation is not None
        assert trial.validation_scores is not None
        return -self._trainer.validation.data.average_scores(trial.validation_scores)

    def evaluate_candidates(self, candidates: list[Hyperparameters]) -> None:
        new_candidates = [candidate for candidate in candidates if candidate not in self._evaluated]
        trials = parallel_map(self._run_trial, new_candidates, TASK_NANOSECONDS)
        self._evaluated.update(new_candidates)
        self.remaining_nanoseconds -= sum(trial.nanoseconds for trial in trials)
        self.best_trials = sorted(self.best_trials + trials, key=self._compute_loss)[:BEST_TRIAL_COUNT]


def tune_hyperparameters(trainer: NetworkTrainer, max_nanoseconds: float, seed: int) -> list[TrainingResult]:
    """Run a coordinate search over `GRIDS`, and return the best trials, best first."""
    search = _HyperparameterSearch(trainer, max_nanoseconds, seed)
    search.evaluate_candidates([DEFAULT_START, WEAK_PENALTY_START])
    for name in track_progress(SEARCH_ORDER, "Tuning networks"):
        center = None
        while search.remaining_nanoseconds > 0 and search.best_trials[0].hyperparameters != center:
            center = search.best_trials[0].hyperparameters
            index = GRIDS[name].index(getattr(center, name))
            values = GRIDS[name][max(0, index - 1) : index + 2]
            search.evaluate_candidates([replace(center, **{name: value}) for value in values])
    return search.best_trials


def _widen_hidden_layer(trainer: NetworkTrainer, trial: TrainingResult, max_nanoseconds: float) -> Hyperparameters:
    epoch_count: float = trial.best_epoch + 1
    if trainer.validation is not None:
        epoch_count = EARLY_STOPPING_MARGIN * epoch_count + STALL_LIMIT
    for hidden_count in HIDDEN_COUNTS:
        candidate = replace(trial.hyperparameters, hidden_count=hidden_count)
        nanoseconds = MIN_NETWORK_COUNT * epoch_count * trainer.estimate_epoch_nanoseconds(candidate)
        if hidden_count <= MAX_HIDDEN_PER_UNIT * trainer.unit_count and nanoseconds <= max_nanoseconds:
            return candidate
    return trial.hyperparameters


def train_ensemble(
    trainer: NetworkTrainer, best_trial: TrainingResult, max_nanoseconds: float, rng: np.random.Generator
) -> list[TrainingResult]:
    """Train networks over random variable orders, with the penalties of `best_trial`, until the budget is spent."""
    hyperparameters = _widen_hidden_layer(trainer, best_trial, max_nanoseconds)
    max_epochs = best_trial.best_epoch + 1
    if trainer.validation is not None:
        max_epochs = max(
            max_epochs, _count_epochs_within(trainer, hyperparameters, max_nanoseconds / MIN_NETWORK_COUNT)
        )
    members: list[TrainingResult] = []
    seed_batches = draw_seeds(rng, MAX_NETWORK_COUNT).reshape(-1, NETWORKS_PER_BATCH).tolist()
    for seeds in track_progress(seed_batches, "Training networks"):
        members += parallel_map(
            lambda seed: trainer.train_network(hyperparameters, max_epochs, seed), seeds, TASK_NANOSECONDS
        )
        nanoseconds_with_one_more = sum(member.nanoseconds for member in members) * (1 + 1 / len(members))
        if nanoseconds_with_one_more > max_nanoseconds:
            break
    return members
