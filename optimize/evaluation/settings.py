"""The settings that determine how `maximize` and `minimize` call the objective."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from graphmodels.utils.checks import check_choice, check_flag, check_integer
from graphmodels.utils.paths import PathLike
from optimize.evaluation.pools import Workers


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings:
    """How to evaluate the objective.

    Parameters
    ----------
    vectorized : bool
        Whether the objective takes many solutions, as a 2-D array or a list of dicts, and returns a value for each.
    workers : int, concurrent.futures.Executor, distributed.Client or None
        Where to evaluate: in so many processes (-1 for one per core), in your executor, on your Dask cluster, or by
        default in this process.
    batch_size : int or None
        The number of solutions to request at once. By default a generation, or for "auto" the number of workers. For a
        given seed and batch size the result does not depend on the workers.
    asynchronous : bool
        Whether an idle worker gets a new solution without waiting for its batch. The result then depends on timing.
    on_error : {"raise", "fail"}
        Whether an exception of the objective ends the run, or counts as a failed evaluation. A raised exception gains
        the attributes `solution` and `result`.
    timeout : float or None
        Seconds after which an evaluation is killed and counts as failed. It needs `workers` to be a number.
    checkpoint : path-like or None
        A file that stores each evaluation. The same call resumes from it, and gives the result of an uninterrupted run.
    objective_id : str or None
        Replaces the fingerprint of the objective in the checkpoint. Runs with the same ID share their values.
    progress : bool or None
        Whether to show a progress bar. By default one is shown on a terminal or in a notebook.
    """

    vectorized: bool = False
    workers: Workers = None
    batch_size: int | None = None
    asynchronous: bool = False
    on_error: str = "raise"
    timeout: float | None = None
    checkpoint: PathLike | None = None
    objective_id: str | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        check_flag("vectorized", self.vectorized)
        check_flag("asynchronous", self.asynchronous)
        check_choice("on_error", self.on_error, ("raise", "fail"))
        if self.batch_size is not None:
            check_integer("batch_size", self.batch_size, 1)
        if self.progress is not None:
            check_flag("progress", self.progress)
        if not isinstance(self.objective_id, str | None):
            raise TypeError(f"objective_id must be a string, not {self.objective_id!r}")

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Return the settings among the arguments of a public function."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})
