"""The output of `eda solve`: JSON, a summary, or the lines of the SAT and MaxSAT competitions."""

import json
import math
from dataclasses import dataclass
from itertools import batched

from optimize.core.problem_formats import VALUE_NAMES
from optimize.optimizer.result import Result
from optimize.problems import SAT, Additive

LITERALS_PER_LINE = 20  # keeps a `v` line readable in a terminal
MAXSAT_STATUSES = {
    "optimal": "OPTIMUM FOUND",
    "feasible": "SATISFIABLE",
    "infeasible": "UNSATISFIABLE",
    "unknown": "UNKNOWN",
}


@dataclass(frozen=True)
class Report:
    """The keys of the JSON output, in order. `solution` and `value` are None if no feasible solution was found."""

    solution: list[int] | None
    value: float | None
    evaluations: int
    seconds: float
    feasible: bool
    optimal: bool
    status: str
    bound: float | None
    generations: int
    stop_reason: str | None


def create_report(problem: Additive, result: Result, format_name: str) -> Report:
    """Return the report of a run on a file of that format, with exact values."""
    solution = None
    value = None
    if result.feasible:
        has_no_variables = format_name in ("cnf", "wcnf") and problem.cards.max() == 1  # only a placeholder
        solution = [] if has_no_variables else result.x.tolist()
        value = problem.exact_value(result.x)
    is_optimal = result.status == "optimal" or (isinstance(problem, SAT) and value == problem.n_clauses)
    finite_bound = result.bound if math.isfinite(result.bound) else None
    return Report(
        solution=solution,
        value=value,
        evaluations=result.nfev,
        seconds=result.seconds,
        feasible=result.feasible,
        optimal=is_optimal,
        status="optimal" if is_optimal else result.status,
        bound=value if is_optimal else finite_bound,
        generations=result.nit,
        stop_reason=result.stop_reason,
    )


def format_json(report: Report) -> str:
    """Return the report as one JSON object."""
    return json.dumps(vars(report))


def format_text(report: Report, problem: Additive, format_name: str) -> str:
    """Return the lines of the competitions for a CNF or WCNF file, and a summary for any other."""
    status_line = _format_status(report, problem, format_name)
    statistics_line = (
        f"{report.evaluations:,} evaluations in {report.generations:,} generations "
        f"and {report.seconds:.2f} s ({report.stop_reason})"
    )
    separator = "" if problem.cards.max() <= 2 else " "
    solution_text = separator.join(map(str, report.solution or []))
    if format_name not in ("cnf", "wcnf"):
        solution_lines = [f"solution: {solution_text}"] if solution_text else []
        return "\n".join([status_line, *solution_lines, statistics_line])
    lines = [f"c {status_line}", f"c {statistics_line}"]
    if isinstance(problem, SAT):
        lines += _format_sat_lines(report, problem.n_clauses, solution_text)
    else:
        lines += _format_maxsat_lines(report, solution_text)
    return "\n".join(lines)


def _format_status(report: Report, problem: Additive, format_name: str) -> str:
    if report.status == "infeasible":
        return "there is no feasible solution (proven)"
    if report.status == "unknown":
        return "no feasible solution was found"
    value_text = f"{report.value} of {problem.n_clauses}" if isinstance(problem, SAT) else str(report.value)
    return f"{VALUE_NAMES[format_name]}: {value_text} ({'proven' if report.optimal else 'not proven'} optimal)"


def _format_maxsat_lines(report: Report, solution_text: str) -> list[str]:
    status_line = f"s {MAXSAT_STATUSES[report.status]}"
    return [status_line, f"v {solution_text}"] if report.feasible else [status_line]


def _format_sat_lines(report: Report, clause_count: int, solution_text: str) -> list[str]:
    if report.value == clause_count:
        literals = [variable if bit else -variable for variable, bit in enumerate(report.solution or [], 1)]
        rows = batched(map(str, [*literals, 0]), LITERALS_PER_LINE, strict=False)
        return ["s SATISFIABLE", *(f"v {' '.join(row)}" for row in rows)]
    # The assignment is a comment, because a `v` line would claim that it satisfies the formula.
    comment_lines = [f"c best assignment: {solution_text}"] if solution_text else []
    is_unsatisfiable = report.bound is not None and report.bound < clause_count
    return [*comment_lines, "s UNSATISFIABLE" if is_unsatisfiable else "s UNKNOWN"]
