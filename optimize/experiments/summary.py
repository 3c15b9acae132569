"""Statistics of the runs of each algorithm on each problem."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from graphmodels.utils.checks import check_choice

# The columns that can serve as the number of evaluations, in their order within a step of a trace.
COUNT_COLUMNS = ("nfev", "nproposed")
# The quantiles of a two-sided 95% interval.
LOWER_QUANTILE = 0.025
UPPER_QUANTILE = 0.975


def summarize(runs: pd.DataFrame, count: str = "nfev") -> pd.DataFrame:
    """Compute success rates and running times from single runs.

    Parameters
    ----------
    runs : pandas.DataFrame
        The result of `trials`.
    count : {"nfev", "nproposed"}, default="nfev"
        What counts as an evaluation. "nproposed" includes repeated solutions, as the thesis does.

    Returns
    -------
    pandas.DataFrame
        A row for each algorithm on each problem. Its columns are `algorithm`, `problem`, `n`, `runs`, `successes` and:

        - `success_rate`, `success_low`, `success_high`: the fraction of runs that reached the target, and its 95%
          interval (Clopper and Pearson 1934).
        - `generations`, `evaluations`: means over the successful runs.
        - `ert`: the expected running time, which is the evaluations of all runs divided by the number of successes.
        - `fun`, `seconds`: means over all runs.
    """
    success = runs["success"].astype(float)  # NaN without a target
    evaluation_counts = runs[check_choice("count", count, COUNT_COLUMNS)]
    table = runs.assign(
        success=success,
        all_evaluations=evaluation_counts,
        generations=runs["generations"].where(success == 1),
        evaluations=evaluation_counts.where(success == 1),
    )
    groups = table.groupby(["problem", "algorithm"], sort=False, dropna=False)
    run_counts = groups.size()
    success_counts = groups["success"].sum(min_count=1)
    failure_counts = run_counts - success_counts
    summary = groups[["n"]].first()
    summary["runs"] = run_counts
    summary["successes"] = success_counts
    summary["success_rate"] = success_counts / run_counts
    lower_bounds = betaincinv(np.maximum(success_counts, 1), failure_counts + 1, LOWER_QUANTILE)
    upper_bounds = betaincinv(success_counts + 1, np.maximum(failure_counts, 1), UPPER_QUANTILE)
    summary["success_low"] = np.where(success_counts == 0, 0, lower_bounds)
    summary["success_high"] = np.where(failure_counts == 0, 1, upper_bounds)
    summary[["generations", "evaluations"]] = groups[["generations", "evaluations"]].mean()
    summary["ert"] = groups["all_evaluations"].sum() / success_counts
    summary[["fun", "seconds"]] = groups[["fun", "seconds"]].mean()
    return summary.swaplevel().reset_index()


def estimate_scaling_exponent(table: pd.DataFrame, column: str = "evaluations") -> float:
    """Return the slope of log `column` against log n, or NaN if fewer than two sizes have a finite value."""
    finite_rows = table[np.isfinite(table[column].astype(float))]
    if finite_rows["n"].nunique() < 2:
        return np.nan
    return float(np.polyfit(np.log(finite_rows["n"].astype(float)), np.log(finite_rows[column].astype(float)), 1)[0])
