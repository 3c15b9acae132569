"""The files of the UAI inference competitions: models, evidence and results.

They are streams of numbers in which line breaks carry no meaning. Variables and states count from 0,
and a table's last variable runs fastest.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cython_ext.containers.arrays import Floats, Integers
from cython_ext.containers.scopes import Layout, Scopes
from cython_ext.vector.packed_rows import MAX_STATES
from graphmodels.data.domain import Domain, Evidence
from graphmodels.data.schema import Schema
from graphmodels.inference.factors import Factors, compute_log
from graphmodels.io.uai_pgmpy import list_portable_tables, order_bayes_cells
from graphmodels.models.markov_network import MarkovNetwork
from graphmodels.models.queries import Queries
from graphmodels.utils.atomic import write_text
from graphmodels.utils.checks import check_integer, check_number
from graphmodels.utils.paths import PathLike
from graphmodels.utils.tokens import TokenReader

MAX_SCOPE_SIZE = 64  # NumPy's limit on the number of axes
LOG_10 = math.log(10)  # result files have log Z in base 10


def _find_scope_starts(reader: TokenReader, factor_count: int, max_size: int) -> tuple[list[int], int]:
    """Return the token index of each scope's size, up to the first invalid one, and the index after the last scope."""
    values = reader.values.data
    end = reader.end
    starts: list[int] = []
    position = reader.position
    while len(starts) < factor_count and position < end and 0 <= values[position] <= max_size:
        starts.append(position)
        position += 1 + int(values[position])
    return starts, position


def _read_scopes(reader: TokenReader, cards: Integers) -> Scopes:
    """Read the number of factors and their scopes. The tokens are located first, and then validated in bulk."""
    factor_count = reader.read_integer("the number of factors")
    max_size = min(len(cards), MAX_SCOPE_SIZE)
    starts, stop = _find_scope_starts(reader, factor_count, max_size)
    sizes = reader.parse_integers(np.array(starts, int), "the number of variables of factor {}".format, 0, max_size)
    factor_indices = np.repeat(np.arange(len(starts)), sizes)
    tokens = np.setdiff1d(np.arange(reader.position, min(stop, reader.end)), starts, assume_unique=True)
    variables = reader.parse_integers(
        tokens, lambda position: f"a variable of factor {factor_indices[position]}", 0, len(cards) - 1
    )
    reader.position = min(stop, reader.end)
    # Each of these reads raises the error for the token at which the search stopped.
    if stop > reader.end:
        reader.consume_token(f"a variable of factor {len(starts) - 1}")
    if len(starts) < factor_count:
        reader.read_integer(f"the number of variables of factor {len(starts)}", 0, max_size)
    keys = np.sort(factor_indices * len(cards) + variables)
    repeated_keys = keys[1:][keys[1:] == keys[:-1]]
    if len(repeated_keys):
        factor = repeated_keys[0] // len(cards)
        raise reader.create_error(f"factor {factor} repeats a variable", starts[factor])
    return Scopes(cards, np.append(0, np.cumsum(sizes)), variables)


def _parse_entries(reader: TokenReader, tokens: Integers, name_table: Callable[[int], str]) -> Floats:
    """Return the non-negative values of `tokens`. `name_table` describes the table at a position in `tokens`."""
    values = reader.parse_floats(tokens, lambda position: f"an entry of {name_table(position)}")
    if (values < 0).any():
        position = int((values < 0).argmax())
        cause = f"{name_table(position)} has a negative entry, {reader.get_token(tokens[position])}"
        raise reader.create_error(cause, tokens[position])
    return values


def _read_tables(reader: TokenReader, scopes: Scopes) -> Floats:
    """Return the concatenated entries. The scopes determine where each table starts, so all are parsed in bulk."""
    sizes = scopes.table_sizes
    starts = reader.position + np.append(0, np.cumsum(np.minimum(sizes, reader.end) + 1)).astype(np.int64)
    is_valid = (starts[1:] <= reader.end) & (reader.values[np.minimum(starts[:-1], reader.end - 1)] == sizes)
    valid_count = int(np.append(is_valid, False).argmin())
    tokens = np.setdiff1d(np.arange(reader.position, starts[valid_count]), starts[:valid_count], assume_unique=True)
    cells = _parse_entries(reader, tokens, lambda position: f"table {np.searchsorted(starts, tokens[position]) - 1}")
    reader.position = int(starts[valid_count])
    if valid_count == len(sizes):
        return cells
    name = f"table {valid_count}"
    size = reader.read_integer(f"the size of {name}")
    scope = scopes.variables[scopes.starts[valid_count] : scopes.starts[valid_count + 1]]
    expected_size = math.prod(scopes.cards[scope].tolist())
    if size != expected_size:
        raise reader.create_error(f"{name} declares {size:,} entries, but its variables need {expected_size:,}")
    cause = f"the file ends after {reader.remaining_count:,} of the {size:,} entries of {name}"
    raise reader.create_error(cause, reader.end - 1)


def read_uai(path: PathLike) -> MarkovNetwork:
    """Read a MARKOV or BAYES model. The transposed tables of a BAYES file from pgmpy are recognised.

    Parameters
    ----------
    path : str or path-like
        The file, which is decompressed according to its extension.

    Returns
    -------
    MarkovNetwork
        The network, over the variables ``0..n-1``.

    Raises
    ------
    ValueError
        If the file is malformed or the order of its tables is ambiguous. The message names the line.
    """
    reader = TokenReader(path)
    network_type = reader.get_token(reader.consume_token("MARKOV or BAYES")).upper()
    if network_type not in ("MARKOV", "BAYES"):
        raise reader.create_token_error("MARKOV or BAYES", 0)
    variable_count = reader.read_integer("the number of variables", 1)
    cards = reader.read_integers(variable_count, "the number of states of variable {}".format, 1, MAX_STATES)
    scopes = _read_scopes(reader, cards)
    cells = _read_tables(reader, scopes)
    reader.check_end(f"{len(scopes):,} tables")
    layout = Layout.from_scopes(scopes)
    if network_type == "BAYES":
        cells = order_bayes_cells(reader, layout, cells)
    states = {card: range(card) for card in np.unique(scopes.cards).tolist()}
    domain = Domain(range(variable_count), [states[card] for card in scopes.cards.tolist()])
    return MarkovNetwork._from_encoded(Schema.from_domain(domain), Factors(layout, compute_log(cells)))


def read_uai_evidence(path: PathLike) -> dict[int, int]:
    """Read an evidence file.

    Parameters
    ----------
    path : str or path-like
        A file with one sample of evidence. It may start with the number of samples, which must then be 1.

    Returns
    -------
    dict
        The index of the observed state, by variable index.

    Raises
    ------
    ValueError
        If the file is malformed, or gives a variable two states.
    """
    reader = TokenReader(path)
    if not reader.remaining_count:
        raise reader.create_error("the file is empty; one with no evidence holds the number 0")
    # A count and its pairs are an odd number of tokens, so an even number starts with the number of samples.
    if reader.remaining_count % 2 == 0 and reader.get_token(0) == "1":
        reader.consume_token("the number of samples")
    count = reader.read_integer("the number of observed variables")
    if reader.remaining_count != 2 * count:
        raise reader.create_error(
            f"{count:,} observed variables need {2 * count:,} numbers, but {reader.remaining_count:,} follow; "
            "a file must hold one sample of evidence"
        )
    evidence: dict[int, int] = {}
    for _ in range(count):
        variable = reader.read_integer("a variable")
        state = reader.read_integer("a state")
        if evidence.setdefault(variable, state) != state:
            raise reader.create_error(f"variable {variable} is observed in two different states")
    return evidence


def _read_marginal(reader: TokenReader, variable: int) -> pd.Series:
    name = f"the marginal of variable {variable}"
    state_count = reader.read_integer(f"the number of states of variable {variable}", 1)
    tokens = np.array([reader.consume_token(f"an entry of {name}") for _ in range(state_count)])
    return pd.Series(_parse_entries(reader, tokens, lambda _: name), name=variable)


def read_uai_result(path: PathLike) -> dict[int, pd.Series] | float | list[int]:
    """Read a MAR, PR or MAP result file.

    Parameters
    ----------
    path : str or path-like
        The file, which is decompressed according to its extension.

    Returns
    -------
    dict, float or list of int
        For MAR, a Series of probabilities for each variable. For PR, the natural logarithm of Z. For MAP, the state
        of each variable.

    Raises
    ------
    ValueError
        If the file is malformed. The message names the line.
    """
    reader = TokenReader(path)
    task = reader.get_token(reader.consume_token("MAR, PR or MAP")).upper()
    result: dict[int, pd.Series] | float | list[int]
    if task == "PR":
        result = float(reader.parse_floats(np.array([reader.consume_token("log10 Z")]), "log10 Z")[0]) * LOG_10
    elif task in ("MAP", "MPE"):
        variable_count = reader.read_integer("the number of variables")
        result = reader.read_integers(variable_count, "the state of variable {}".format, 0, MAX_STATES).tolist()
    elif task == "MAR":
        variable_count = reader.read_integer("the number of variables")
        result = {variable: _read_marginal(reader, variable) for variable in range(variable_count)}
    else:
        raise reader.create_token_error("MAR, PR or MAP", 0)
    reader.check_end("the result")
    return result


def _format_with_count(values: Any) -> str:
    return " ".join(map(str, [len(values), *values]))


def _format_entry(value: float) -> str:
    """Return the shortest exact decimal. It has no exponent, which pgmpy cannot parse."""
    text = repr(value)
    return np.format_float_positional(value, trim="0") if "e" in text else text


def write_uai(model: Queries, path: PathLike) -> None:
    """Write a model atomically, in a form that pgmpy also reads.

    Factors over the same variables are multiplied, and a variable with no neighbour gets one through a table of ones.

    Parameters
    ----------
    model : MarkovNetwork or DensityEstimator
        The model. The format has no names, so variables and states become their positions.
    path : str or path-like
        The file, which is compressed according to its extension.
    """
    factors = model.to_markov_network().to_factors()
    tables = list_portable_tables(factors)
    # A single table is valid under either name, and pgmpy reads a variable with no edges only under BAYES.
    network_type = "BAYES" if len(factors.cards) == 1 else "MARKOV"
    lines = [network_type, str(len(factors.cards)), " ".join(map(str, factors.cards)), str(len(tables))]
    lines += [_format_with_count(scope) for scope, _ in tables]
    for _, table in tables:
        lines += ["", str(table.size), " ".join(map(_format_entry, table.ravel().tolist()))]
    write_text(["\n".join(lines), "\n"], path)


def write_uai_evidence(evidence: Evidence, path: PathLike, model: Queries | None = None) -> None:
    """Write an evidence file atomically.

    Parameters
    ----------
    evidence : dict or None
        The observed state of some variables. Without `model`, variables and states must be indices.
    path : str or path-like
        The file, which is compressed according to its extension.
    model : MarkovNetwork, fitted estimator or None, default=None
        The model whose labels `evidence` uses.
    """
    pairs = list((evidence or {}).items())
    if model is not None:
        codes = model._get_model()[0].domain.encode_evidence(evidence)
        pairs = [] if codes is None else [(variable, code) for variable, code in enumerate(codes) if code >= 0]
    indices = [check_integer("without a model, a variable or a state", index, 0) for pair in pairs for index in pair]
    write_text([" ".join(map(str, [len(pairs), *indices])), "\n"], path)


def format_uai_result(result: Any) -> str:
    """Return the text that `write_uai_result` writes."""
    if isinstance(result, Mapping):
        marginals = (
            _format_with_count([f"{probability:.12g}" for probability in marginal]) for marginal in result.values()
        )
        return f"MAR\n{len(result)} {' '.join(marginals)}\n"
    if np.ndim(result) == 0:
        return f"PR\n{check_number('log Z', result) / LOG_10:.12g}\n"
    states = [check_integer("a state's index", state, 0) for state in np.squeeze(result).reshape(-1)]
    if len(states) != np.shape(result)[-1]:
        raise ValueError("a MAP result holds a single row")
    return f"MAP\n{_format_with_count(states)}\n"


def write_uai_result(result: Any, path: PathLike) -> None:
    """Write a MAR, PR or MAP result file atomically.

    Parameters
    ----------
    result : Marginals, float or array of int
        The result of `marginals`, for MAR; of `log_partition`, for PR, which is written in base 10; or one row of
        state indices, for MAP.
    path : str or path-like
        The file, which is compressed according to its extension.
    """
    write_text([format_uai_result(result)], path)
