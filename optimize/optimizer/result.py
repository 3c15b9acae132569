"""The result of a run."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from graphmodels.utils.checks import check_memory
from optimize.core.archive import Archive
from optimize.core.candidate_source import LazyModel
from optimize.core.run_state import GenerationRecord
from optimize.core.space import Space

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# A cell of `evaluations` is a packed code, and then 8 bytes in the DataFrame.
BYTES_PER_TABLE_CELL = 10
SUMMARY_FIELDS = ("fun", "fun_stderr", "status", "stop_reason", "nfev", "nfailed", "nreused", "nit", "seconds")


@dataclass(frozen=True)
class RunData:
    """What the tables, plots and model of a result are computed from. The archive and the history only grow."""

    space: Space
    archive: Archive
    history: list[GenerationRecord]
    sign: int
    model: Any


@dataclass(frozen=True, eq=False, repr=False)
class Result:  # Only a run calls the constructor. numpydoc ignore=PR01
    """The state of a run at one moment. It does not change as the run continues, and prints as a table.

    Attributes
    ----------
    x : ndarray, dict or None
        The best solution, or None before any evaluation has succeeded.
    fun : float
        Its value, or NaN. It is an int where a float would round it. At the end of a noisy run it is the mean of new
        evaluations of `x`.
    fun_stderr : float
        The standard error of that mean. Otherwise 0 for a `Problem`, which is deterministic, and NaN for a function.
    nfev : int
        The number of evaluations.
    nproposed : int
        `nfev` plus the repeated proposals that the archive answered, which is what the thesis counts.
    nfailed : int
        The number of evaluations that failed.
    nreused : int
        The number of values that came from a checkpoint.
    nit : int
        The number of generations, including the initial random one.
    seconds : float
        The elapsed time.
    stop_reason : str or None
        "target", "max_evaluations", "max_generations", "time_limit", "callback", "exhausted", "proven", "stalled",
        "converged", "memory_limit", "interrupted" or "error". None while the run continues.
    status : {"optimal", "infeasible", "feasible", "unknown"}
        The first two are proven, which needs a `Problem`. "unknown" means that no feasible solution has been found.
    bound : float
        No solution has a better value. It is infinite if nothing is proven.
    """

    x: Any
    fun: float
    fun_stderr: float
    nfev: int
    nproposed: int
    nfailed: int
    nreused: int
    nit: int
    seconds: float
    stop_reason: str | None
    status: str
    bound: float
    _data: RunData

    @property
    def feasible(self) -> bool:
        """Whether `x` is a feasible solution."""
        return self.status in ("optimal", "feasible")

    @cached_property
    def model(self) -> Any:
        """What the algorithm last learnt about the objective, over the variables' indices and codes, or None."""
        model = self._data.model
        return model() if isinstance(model, LazyModel) else model

    @property
    def generation_records(self) -> list[GenerationRecord]:
        """The rows of `history`, without the cost of a DataFrame.

        :meta private:
        """
        return self._data.history[: self.nit]

    @cached_property
    def history(self) -> pd.DataFrame:
        """A DataFrame with a row for each generation."""
        import pandas as pd

        return pd.DataFrame(self.generation_records, columns=GenerationRecord._fields)

    @cached_property
    def evaluations(self) -> pd.DataFrame:
        """A DataFrame with a row for each evaluation, in order: the variables, and then the column "value"."""
        space, archive = self._data.space, self._data.archive
        check_memory(BYTES_PER_TABLE_CELL * self.nfev * len(space.cards), f"A table of {self.nfev:,} evaluations")
        frame = space.to_frame(archive.get_codes(np.array(archive.evaluation_ids[: self.nfev], np.intp)))
        value_column = "value"
        while value_column in frame.columns:
            value_column += "_"
        return frame.assign(**{value_column: np.array(archive.evaluation_values[: self.nfev])})

    def plot_convergence(self, *, ax: Axes | None = None) -> Axes:
        """Plot each value, and the best value so far, against the number of evaluations.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default=None
            The axes to draw on. By default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from optimize.visualization.run_plots import plot_values

        return plot_values(np.array(self._data.archive.evaluation_values[: self.nfev]), self._data.sign, ax)

    def plot_graph(self, *, ax: Axes | None = None) -> Axes:
        """Plot the dependencies between the variables in `model`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default=None
            The axes to draw on. By default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        ValueError
            If the algorithm has learnt no graph.
        """
        from optimize.visualization.run_plots import plot_dependencies

        return plot_dependencies(self.model, self._data.space.names, ax)

    def _list_summary_rows(self) -> list[tuple[str, str]]:
        if isinstance(self.x, dict):
            rows = [(f"x[{name!r}]", repr(value)) for name, value in self.x.items()]
        else:
            rows = [("x", str(self.x))]
        values = {name: getattr(self, name) for name in SUMMARY_FIELDS} | {"seconds": f"{self.seconds:.3g}"}
        return rows + [(name, str(value)) for name, value in values.items()]

    def __repr__(self) -> str:
        rows = self._list_summary_rows()
        width = max(len(name) for name, _ in rows)
        indented_newline = "\n" + " " * (width + 2)
        return "\n".join(f"{name:>{width}}: {indented_newline.join(text.splitlines())}" for name, text in rows)

    def _repr_html_(self) -> str:
        from html import escape

        rows = (f"<tr><th>{escape(name)}</th><td>{escape(text)}</td></tr>" for name, text in self._list_summary_rows())
        return f"<table>{''.join(rows)}</table>"
