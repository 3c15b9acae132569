"""An Optuna sampler. Each parameter becomes a grid of values, and an `Optimizer` searches the indices of the grids."""

import math
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from graphmodels.utils.checks import Seed, check_flag, create_generator, draw_seed
from graphmodels.utils.docstrings import inherit_docstring
from optimize.algorithms.lookup import select_algorithm
from optimize.core.arrays import Codes, Values
from optimize.core.candidate_source import BaseAlgorithm
from optimize.core.space import MAX_CHOICES
from optimize.optimizer.optimizer import Optimizer

# For a continuous or very long range: a resolution of 0.1%, with the midpoint and the quartiles on the grid.
GRID_POINT_COUNT = 1025
# The optimizer is given a budget so that it never stops by convergence. The study decides when to stop.
UNREACHABLE_BUDGET = 2**60
FINISHED_STATES = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)

_LOCK = threading.RLock()  # at module level, because a sampler must be picklable


def _build_grid(distribution: Any) -> Values:
    """Return the values that a parameter can take, in Optuna's internal representation."""
    if isinstance(distribution, CategoricalDistribution):
        return np.arange(len(distribution.choices), dtype=float)
    low = distribution.low
    high = distribution.high
    step = distribution.step
    if step and not distribution.log and (high - low) / step < MAX_CHOICES - 1:
        points = low + step * np.arange(round((high - low) / step) + 1.0)
    else:
        create_points: Any = np.geomspace if distribution.log else np.linspace
        points = create_points(low, high, GRID_POINT_COUNT)
        if step or isinstance(distribution, IntDistribution):
            points = low + step * np.unique(np.round((points - low) / step))
    grid: Values = points.clip(low, high)
    return grid


def _merge_distributions(first: Any, second: Any) -> Any:
    """Return a distribution that covers both ranges, since a range may change from one trial to the next."""
    if isinstance(first, CategoricalDistribution) or first == second:
        return first
    return type(first)(min(first.low, second.low), max(first.high, second.high), first.log, first.step)


@inherit_docstring(Optimizer)
class OptunaSampler(optuna.samplers.BaseSampler):
    """An Optuna sampler for studies with one objective.

    It learns from all finished trials of the study, including those of other samplers. Parameters may be conditional.
    A parameter is sampled at random until a trial that has it has finished. A continuous range becomes a grid of 1,025
    points. A pruned trial counts as a failure. The study stops when every solution has been tried.

    Examples
    --------
    >>> import optimize
    >>> import optuna
    >>> study = optuna.create_study(sampler=optimize.OptunaSampler(seed=0))
    >>> study.optimize(lambda trial: abs(trial.suggest_int("depth", 0, 20) - 7), n_trials=21)
    >>> study.best_params
    {'depth': 7}
    """

    def __init__(self, algorithm: BaseAlgorithm | str = "auto", *, seed: Seed = None, noisy: bool = False) -> None:
        self._algorithm = select_algorithm(algorithm)
        self._noisy = check_flag("noisy", noisy)
        self._rng = create_generator("seed", seed)
        self._random_sampler = optuna.samplers.RandomSampler(int(self._rng.integers(2**32)))
        self._reset_state(None)

    def _reset_state(self, study_name: str | None) -> None:
        self._study_name = study_name
        self._reported_trials: dict[int, FrozenTrial] = {}
        self._proposals: dict[int, dict[str, float]] = {}  # by trial number, in the internal representation
        self._distributions: dict[str, BaseDistribution] = {}
        self._grids: dict[str, Values] = {}
        self._optimizer: Optimizer | None = None

    def _report_new_trials(self, study: optuna.Study) -> None:
        """Pass the finished trials to the optimizer. If they extend the space, start a new one from all trials."""
        if study.study_name != self._study_name:
            self._reset_state(study.study_name)
        finished_trials = study.get_trials(deepcopy=False, states=FINISHED_STATES)
        new_trials = [trial for trial in finished_trials if trial.number not in self._reported_trials]
        distributions = dict(self._distributions)
        for trial in new_trials:
            self._reported_trials[trial.number] = trial
            for name, distribution in trial.distributions.items():
                distributions[name] = _merge_distributions(distributions.get(name, distribution), distribution)
        if distributions != self._distributions:
            self._restart_optimizer(distributions, study.direction.name.lower())
            new_trials = list(self._reported_trials.values())
        if self._optimizer and new_trials:
            values = [trial.value if trial.state == TrialState.COMPLETE else math.nan for trial in new_trials]
            self._optimizer.tell(list(map(self._encode_trial, new_trials)), values)

    def _restart_optimizer(self, distributions: dict[str, BaseDistribution], direction: str) -> None:
        self._distributions = distributions
        self._grids = {name: _build_grid(distribution) for name, distribution in distributions.items()}
        self._optimizer = Optimizer(
            [len(grid) for grid in self._grids.values()],
            direction=direction,
            algorithm=self._algorithm,
            seed=draw_seed(self._rng),
            noisy=self._noisy,
            max_evaluations=UNREACHABLE_BUDGET,
        )

    def _encode_trial(self, trial: FrozenTrial) -> list[int]:
        """Return the nearest index in each grid. A parameter that the trial did not use keeps its proposed value."""
        point = dict(self._proposals.get(trial.number, {}))
        for name, value in trial.params.items():
            point[name] = self._distributions[name].to_internal_repr(value)
        return [int(abs(grid - point.get(name, grid[0])).argmin()) for name, grid in self._grids.items()]

    def _request_row(self) -> Codes | None:
        if self._optimizer is None:
            return None
        rows = self._optimizer.ask(1)
        if not len(rows):  # a generation with many pending results returns nothing once
            rows = self._optimizer.ask(1)
        return rows[0] if len(rows) else None

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        self._raise_error_if_multi_objective(study)
        with _LOCK:
            self._report_new_trials(study)
            return dict(self._distributions)

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with _LOCK:
            row = self._request_row()
            if row is None:
                return {}
            point = {name: float(grid[code]) for (name, grid), code in zip(self._grids.items(), row, strict=True)}
            self._proposals[trial.number] = point
        return {name: distribution.to_external_repr(point[name]) for name, distribution in search_space.items()}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._random_sampler.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(
        self, study: optuna.Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        with _LOCK:
            if self._optimizer is None or self._noisy or self._optimizer.unvisited_count > 0:
                return
            extends_space = any(self._distributions.get(name) != value for name, value in trial.distributions.items())
            if not extends_space:
                with suppress(RuntimeError):  # outside `Study.optimize` there is no loop to stop
                    study.stop()

    def reseed_rng(self) -> None:
        self._random_sampler.reseed_rng()
