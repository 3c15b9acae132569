"""Readers of files that list weighted pairs: spin glasses, qbsolv and OR-Library QUBOs, and rudy graphs."""

from typing import NamedTuple

import numpy as np

from cython_ext.containers.arrays import Integers
from graphmodels.utils.checks import check_integer
from graphmodels.utils.docstrings import inherit_docstring
from graphmodels.utils.paths import PathLike
from graphmodels.utils.tokens import TokenReader
from optimize.core.space import MAX_VARIABLES
from optimize.problems.additive import Additive, create_quadratic_problem
from optimize.problems.io.dimacs import read_cnf
from optimize.problems.ising import Ising
from optimize.problems.quadratic import CUT_TABLE, ISING_TABLE, PRODUCT_TABLE, WeightedPairs

ISING_FIRST_LINE = "an energy and a state of 0s and 1s"
QBSOLV_HEADER = 'the header "p qubo TOPOLOGY VARIABLES NODES COUPLERS"'
TOKENS_PER_PAIR = 3
# Below this, integer weights add up exactly as floats, also when each counts twice.
MAX_TOTAL_WEIGHT = 2.0**52


class _Terminology(NamedTuple):
    """What a format's error messages call a line, several lines, an index and a weight."""

    line: str
    lines: str
    variable: str
    weight: str


BONDS = _Terminology('a bond "i j J"', "bonds", "a spin", "a coupling")
EDGES = _Terminology('an edge "i j w"', "edges", "a node", "a weight")
ENTRIES = _Terminology('an entry "i j q"', "entries", "a variable", "an entry")


@inherit_docstring(read_cnf)
def read_ising(path: PathLike) -> Ising:
    """Read a spin glass in Goldman's format.

    Line 1 has the ground energy and a ground state, of which only the length is used, as the number of spins. Line 2
    has the number of bonds. Each further line is `i j J`, with indices from 0.

    Returns
    -------
    Ising
        The energy, to be minimised.
    """
    reader = TokenReader(path)
    energy_token, state_token = reader.consume_line(ISING_FIRST_LINE, 2)
    state = reader.get_token(state_token)
    if state.strip("01") or len(state) > MAX_VARIABLES:
        raise reader.create_token_error(ISING_FIRST_LINE, energy_token, 2)
    reader.parse_floats(np.array([energy_token]), "the ground energy")
    bond_count = reader.parse_integer(reader.consume_line("the number of bonds", 1)[0], "the number of bonds")
    bonds, line_starts = _read_pairs(reader, bond_count, range(len(state)), BONDS)
    if (is_loop := bonds.first == bonds.second).any():
        index = is_loop.argmax()
        raise reader.create_error(f"spin {bonds.first[index]} has a bond with itself", int(line_starts[index]))
    _reject_extra_lines(reader, bond_count, BONDS)
    return create_quadratic_problem(Ising, len(state), "minimize", bonds, ISING_TABLE)


@inherit_docstring(read_cnf)
def read_maxcut(path: PathLike) -> Additive:
    """Read a graph in rudy's format: `NODES EDGES`, and then `i j w` for each edge, with indices from 1.

    Returns
    -------
    Additive
        The weight of the cut, to be maximised.
    """
    reader = TokenReader(path, comments="c")
    node_count, edge_count = _read_counts(reader, "nodes", "edges")
    edges, _ = _read_pairs(reader, edge_count, range(1, node_count + 1), EDGES)
    _reject_extra_lines(reader, edge_count, EDGES)
    return create_quadratic_problem(Additive, node_count, "maximize", edges, CUT_TABLE)


@inherit_docstring(read_cnf)
def read_qubo(path: PathLike, problem: int = 1) -> Additive:
    """Read a QUBO file in qbsolv's or the OR-Library's format, according to its first line.

    qbsolv has the header `p qubo TOPOLOGY VARIABLES NODES COUPLERS` and then `i j q`, with indices from 0. Each entry
    counts once, and the sum is minimised. The OR-Library has the number of problems, and for each `VARIABLES ENTRIES`
    and then `i j q`, with indices from 1. An entry off the diagonal counts twice, and the sum is maximised.

    Parameters
    ----------
    problem : int
        Which problem of an OR-Library file to read, from 1.

    Returns
    -------
    Additive
        The objective, whose `direction` is the format's.
    """
    problem = check_integer("problem", problem, 1)
    reader = TokenReader(path, comments="cC")
    is_qbsolv = reader.remaining_count and reader.get_token(0).lower() == "p"
    return _read_qbsolv(reader, problem) if is_qbsolv else _read_or_library(reader, problem)


def _read_qbsolv(reader: TokenReader, problem_number: int) -> Additive:
    header = reader.consume_line(QBSOLV_HEADER, 6)
    if reader.get_token(header[1]).lower() != "qubo":
        raise reader.create_token_error(QBSOLV_HEADER, header[0], len(header))
    if problem_number > 1:
        raise reader.create_error(f"there is no problem {problem_number}: a qbsolv file has 1")
    variable_count = reader.parse_integer(header[3], "the number of variables", 1, MAX_VARIABLES)
    node_count = reader.parse_integer(header[4], "the number of nodes", 0, variable_count)
    entry_count = node_count + reader.parse_integer(header[5], "the number of couplers")
    entries = _read_qubo_entries(reader, entry_count, range(variable_count))
    _reject_extra_lines(reader, entry_count, ENTRIES)
    if (diagonal_count := np.count_nonzero(entries.first == entries.second)) != node_count:
        raise reader.create_error(
            f'the header declares {node_count:,} nodes, but {diagonal_count:,} lines are "i i q"', header[4]
        )
    return create_quadratic_problem(Additive, variable_count, "minimize", entries, PRODUCT_TABLE)


def _read_or_library(reader: TokenReader, problem_number: int) -> Additive:
    expected = f"the number of problems, as in the OR-Library's format, or {QBSOLV_HEADER}"
    problem_count = reader.parse_integer(reader.consume_line(expected, 1)[0], "the number of problems", 1)
    if problem_number > problem_count:
        raise reader.create_error(f"there is no problem {problem_number}: the file has {problem_count:,}")
    for current_number in range(1, problem_count + 1):  # the other problems are validated too
        variable_count, entry_count = _read_counts(reader, f"variables of problem {current_number}", "its entries")
        entries = _read_qubo_entries(reader, entry_count, range(1, variable_count + 1))
        if current_number == problem_number:
            multiplicities = np.where(entries.first == entries.second, 1, 2)
            entries = entries._replace(weights=entries.weights * multiplicities)
            problem = create_quadratic_problem(Additive, variable_count, "maximize", entries, PRODUCT_TABLE)
    _reject_extra_lines(reader, entry_count, ENTRIES)
    return problem


def _read_qubo_entries(reader: TokenReader, count: int, file_indices: range) -> WeightedPairs:
    """Like `_read_pairs`, but a pair may occur only once."""
    entries, line_starts = _read_pairs(reader, count, file_indices, ENTRIES)
    first, second, _ = entries
    pair_keys = np.minimum(first, second) * len(file_indices) + np.maximum(first, second)
    first_occurrences = np.unique(pair_keys, return_index=True)[1]
    if len(first_occurrences) < count:
        index = np.setdiff1d(np.arange(count), first_occurrences)[0]
        pair = f"{file_indices[first[index]]} {file_indices[second[index]]}"
        message = f"the pair {pair} is listed again; list it once, in either order"
        raise reader.create_error(message, int(line_starts[index]))
    return entries


def _read_counts(reader: TokenReader, variables_name: str, pairs_name: str) -> tuple[int, int]:
    """Read a line with the number of variables and the number of pairs."""
    tokens = reader.consume_line(f"the numbers of {variables_name} and of {pairs_name}", 2)
    variable_count = reader.parse_integer(tokens[0], f"the number of {variables_name}", 1, MAX_VARIABLES)
    return variable_count, reader.parse_integer(tokens[1], f"the number of {pairs_name}")


def _find_line_starts(reader: TokenReader, count: int, terminology: _Terminology) -> Integers:
    """Return the first token of each of the next `count` lines. Raise ValueError unless each has three tokens."""
    stop = min(reader.end, reader.position + TOKENS_PER_PAIR * count + 1)
    line_starts = reader.position + np.flatnonzero(np.diff(reader.line_numbers[reader.position : stop], prepend=0))
    is_malformed = np.diff(line_starts, append=stop)[:count] != TOKENS_PER_PAIR
    if is_malformed.any():
        index = is_malformed.argmax()
        reader.position = int(line_starts[index])
        expected = f"{terminology.line}, number {index + 1:,} of the {count:,} declared"
        reader.consume_line(expected, TOKENS_PER_PAIR)  # raises, and quotes the line
    return line_starts[:count]


def _read_pairs(
    reader: TokenReader, count: int, file_indices: range, terminology: _Terminology
) -> tuple[WeightedPairs, Integers]:
    """Read `count` lines "i j weight" with i and j in `file_indices`.

    Return the pairs with indices from 0, and the first token of each line.
    """
    line_starts = _find_line_starts(reader, count, terminology)
    index_tokens = np.column_stack([line_starts, line_starts + 1]).ravel()
    indices = reader.parse_integers(index_tokens, terminology.variable, file_indices[0], file_indices[-1])
    indices -= file_indices[0]
    weights = reader.parse_floats(line_starts + 2, terminology.weight)
    if np.minimum(abs(weights), MAX_TOTAL_WEIGHT).sum() >= MAX_TOTAL_WEIGHT:
        token = int(line_starts[abs(weights).argmax()])
        raise reader.create_error("the weights add up to 2^52 or more; scale them down", token)
    reader.position += TOKENS_PER_PAIR * len(line_starts)
    if len(line_starts) < count:
        raise reader.create_error(
            f"the file ends after {len(line_starts):,} of the {count:,} {terminology.lines} declared"
        )
    return WeightedPairs(indices[::2], indices[1::2], weights), line_starts


def _reject_extra_lines(reader: TokenReader, count: int, terminology: _Terminology) -> None:
    if reader.remaining_count:
        raise reader.create_error(f"there are more {terminology.lines} than the {count:,} declared", reader.position)
