"""Binds a checkpoint to the objective of a run, so that it never serves another objective's values."""

import math
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from graphmodels.utils.checks import Seed
from graphmodels.utils.paths import PathLike
from optimize.core.arrays import Codes
from optimize.core.values import SIGNS
from optimize.evaluation.command import Command
from optimize.evaluation.objective import Objective
from optimize.evaluation.pools import WorkerPool
from optimize.evaluation.process_pool import WorkerSetupError
from optimize.storage.checkpoint import Checkpoint
from optimize.storage.fingerprint import Fingerprinter
from optimize.storage.verification import verify_checkpoint


class _ObjectiveContent(NamedTuple):
    """What determines the values. The choices count too, since they may be functions, data or names of files."""

    function: Any
    choices: dict[Any, list[Any]]

    def get_fingerprint_content(self) -> tuple[Any, list[Path]]:
        files = self.function.find_files(self.choices) if isinstance(self.function, Command) else []
        return (self.function, self.choices), files


class Resumption:
    """Opens a checkpoint for an objective. `objective_id`, if given, replaces the objective's fingerprint."""

    def __init__(self, path: PathLike, objective: Objective, objective_id: str | None, direction: str) -> None:
        function = objective.function
        self._objective = objective
        self._sign = SIGNS[direction]
        self._name = repr(function) if isinstance(function, Command) else _get_qualified_name(function)
        self._fingerprinter = Fingerprinter(include_random_state=False)
        self._has_explicit_id = objective_id is not None
        self._objective_id = self._compute_fingerprint() if objective_id is None else objective_id
        self._is_verified = False
        self._last_error: Exception | None = None
        self.checkpoint = Checkpoint(path, objective.space, direction)
        objective.unit = self.checkpoint.unit

    def _compute_fingerprint(self) -> str:
        choices = self._objective.space.choices_by_name
        return self._fingerprinter.compute_fingerprint(_ObjectiveContent(self._objective.function, choices))

    def verify_objective(self, pool: WorkerPool | None, *, noisy: bool) -> None:
        """Raise ValueError if the stored values are those of another objective."""
        checkpoint = self.checkpoint
        if checkpoint.values and self._objective_id not in checkpoint.objective_ids:
            evaluate = partial(self._evaluate_rows, pool)
            exhaustive = self._objective.is_problem
            try:
                verify_checkpoint(checkpoint, evaluate, self._name, self._sign, noisy=noisy, exhaustive=exhaustive)
            except ValueError as error:
                if self._last_error is None:
                    raise
                raise ValueError(f"{error} The re-evaluation raised {self._last_error!r}.") from self._last_error
            checkpoint.add_objective_id(self._objective_id)
        self._is_verified = True
        checkpoint.log_reuse()

    def _evaluate_rows(self, pool: WorkerPool | None, codes: Codes) -> list[float]:
        """Evaluate outside the run. An exception of the objective is a failure, which no stored value agrees with."""
        objective = self._objective
        argument = objective.get_worker_argument(codes)
        try:
            output = pool.submit(argument).result() if pool else objective.get_worker_function()(argument)
        except WorkerSetupError:
            raise
        except Exception as error:
            self._last_error = error
            return [math.nan] * len(codes)
        return objective.check_output(output, len(codes))

    def begin_run(self, seed: Seed, *, warm_start: bool) -> tuple[Codes, list[float]]:
        """Return the evaluations to tell the optimizer before its first request."""
        return self.checkpoint.begin_run(self._name, self._objective_id, seed, warm_start=warm_start)

    def close(self) -> None:
        """Sync and close the file."""
        try:
            # An objective with a cache or a counter has another fingerprint now, and may be resumed in this state.
            if self._is_verified and not self._has_explicit_id and not self._objective.is_problem:
                self.checkpoint.add_objective_id(self._compute_fingerprint())
        finally:
            self.checkpoint.journal.close()


def _get_qualified_name(function: Any) -> str:
    return str(getattr(function, "__qualname__", type(function).__qualname__))
