"""The reproductions by name. The docstring of each is its caption in `eda reproduce`."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from graphmodels.utils.checks import check_choice, check_integer
from graphmodels.utils.docstrings import inherit_docstring
from graphmodels.utils.paths import PathLike
from optimize.evaluation.pools import Workers
from optimize.experiments.comparison import trials
from optimize.experiments.runner import TrialOptions
from optimize.reproduction import markov, mixtures, scaling
from optimize.reproduction.cells import Cell, convert_to_frame
from optimize.reproduction.context import ReproductionContext
from optimize.storage.run_log import open_run_log

REPRODUCTIONS: dict[str, Callable[[ReproductionContext], Iterator[Cell]]] = {
    "2.2": mixtures.reproduce_table_2_2,
    "2.3": mixtures.reproduce_table_2_3,
    "2.4": mixtures.reproduce_table_2_4,
    "2.6": mixtures.reproduce_table_2_6,
    "2.7": mixtures.reproduce_table_2_7,
    "2.8": mixtures.reproduce_table_2_8,
    "3.1": markov.reproduce_table_3_1,
    "4.1": scaling.reproduce_table_4_1,
    "4.2": markov.reproduce_table_4_2,
    "4.3": markov.reproduce_table_4_3,
    "4.4": markov.reproduce_table_4_4,
    "4.5": markov.reproduce_table_4_5,
    "4.6": scaling.reproduce_table_4_6,
    "4.7": scaling.reproduce_table_4_7,
    "4.8": markov.reproduce_table_4_8,
    "fig2.2": mixtures.reproduce_figure_2_2,
    "fig2.3": mixtures.reproduce_figure_2_3,
    "fig4.3": markov.reproduce_figure_4_3,
    "fig4.4": scaling.reproduce_figure_4_4,
    "fig4.5": scaling.reproduce_figure_4_5,
    "elitism": markov.reproduce_elitism_table,
}


def normalize_table_name(name: str) -> str:
    """Return the key in `REPRODUCTIONS`, also for spellings such as "Table 2.7" and "figure-4.3"."""
    key = "".join(str(name).lower().split()).replace("-", "").replace("figure", "fig").removeprefix("table")
    return check_choice("table", key, REPRODUCTIONS)


@inherit_docstring(trials)
def reproduce(
    table: str,
    runs: int | None = None,
    *,
    satlib: PathLike | None = None,
    workers: Workers = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Rerun a table or a figure of the thesis.

    Parameters
    ----------
    table : str
        A name such as "2.7", "fig4.3" or "elitism". `eda reproduce` lists them.
    runs : int or None
        The number of runs for each cell. By default as in the thesis, but 500 for a class of SAT formulas.
    satlib : path-like or None
        A directory that contains SATLIB's uf20-91 and aim files, at any depth. Only the tables on SAT need it.

    Returns
    -------
    pandas.DataFrame
        A row for each value, with the columns `row`, `column`, `measure`, `ours` and `published`.

    Raises
    ------
    ValueError
        If the name is unknown, or the table needs files that `satlib` does not have.
    """
    reproduction = REPRODUCTIONS[normalize_table_name(table)]
    run_count = None if runs is None else check_integer("runs", runs, 1)
    satlib_directory = None if satlib is None else Path(satlib)
    with open_run_log(checkpoint) as run_log:
        options: TrialOptions = {"workers": workers, "checkpoint": run_log, "progress": progress}
        return convert_to_frame(reproduction(ReproductionContext(run_count, satlib_directory, options)))
