"""Reads a problem file of any supported format."""

from pathlib import Path

import graphmodels as gm
from graphmodels.utils.checks import check_choice
from graphmodels.utils.docstrings import inherit_docstring
from graphmodels.utils.paths import PathLike
from optimize.core.problem_formats import VALUE_NAMES, infer_format
from optimize.problems.additive import Additive
from optimize.problems.io.dimacs import read_cnf, read_wcnf
from optimize.problems.io.pairs import read_ising, read_maxcut, read_qubo

# The formats whose reader takes only a path.
READERS = {"cnf": read_cnf, "wcnf": read_wcnf, "ising": read_ising, "maxcut": read_maxcut}


@inherit_docstring(read_cnf)
def read_problem(
    path: PathLike, format: str | None = None, *, problem: int | None = None, evidence: PathLike | None = None
) -> Additive:
    r"""Read a SAT, MaxSAT, Ising, QUBO, Max-Cut or UAI file.

    Parameters
    ----------
    format : {"cnf", "wcnf", "ising", "qubo", "maxcut", "uai"} or None
        By default the format of the file's extension. It is never inferred from the content.
    problem : int or None
        Which problem of an OR-Library QUBO file to read, from 1. By default the first.
    evidence : str, path-like or None
        An evidence file for a UAI model.

    Returns
    -------
    Additive
        The objective, whose `direction` is the format's.

    Examples
    --------
    >>> import optimize
    >>> from pathlib import Path
    >>> _ = Path("formula.cnf").write_text("p cnf 2 2\n1 2 0\n-1 0\n")
    >>> optimize.maximize(optimize.read_problem("formula.cnf")).x
    array([0, 1])
    """
    format_name = format or infer_format(Path(path))
    if format_name is None:
        Path(path).stat()  # a missing file is the more useful error
        raise ValueError(f"{path}: the extension names no format; give --format, one of {', '.join(VALUE_NAMES)}")
    check_choice("format", format_name, VALUE_NAMES)
    for name, value, required_format in (("problem", problem, "qubo"), ("evidence", evidence, "uai")):
        if value is not None and format_name != required_format:
            raise ValueError(f"{name} applies only to a {required_format} file, but {path} is read as {format_name}")
    if format_name == "qubo":
        return read_qubo(path, 1 if problem is None else problem)
    if format_name == "uai":
        return _read_uai_problem(path, evidence)
    return READERS[format_name](path)


def _read_uai_problem(path: PathLike, evidence_path: PathLike | None) -> Additive:
    network = gm.read_uai(path)
    evidence = None if evidence_path is None else gm.read_uai_evidence(evidence_path)
    try:
        return Additive.from_markov_network(network, evidence, base=10)  # the base of the UAI competitions
    except ValueError as error:  # the evidence does not match the model
        raise ValueError(f"{evidence_path}: {error}") from None
