"""Readers of DIMACS CNF and of the weighted formats of the MaxSAT Evaluation.

A clause ends with 0. A line that starts with c is a comment, and one that starts with % ends the formula. Files have
millions of tokens, so they are parsed with array operations on token indices.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Integers, Words
from graphmodels.utils.docstrings import inherit_docstring
from graphmodels.utils.paths import PathLike
from graphmodels.utils.tokens import TokenReader
from optimize.core.space import MAX_VARIABLES
from optimize.core.values import MAX_EXACT_INTEGER
from optimize.problems.additive import Additive, create_problem
from optimize.problems.clauses import MAX_TOTAL_WEIGHT, Clauses, sum_weights_exactly
from optimize.problems.sat import SAT

CNF_HEADER = 'the header "p cnf VARIABLES CLAUSES"'
WCNF_HEADER = 'the header "p wcnf VARIABLES CLAUSES [TOP]"'
HEADER_LENGTHS = {"cnf": (4,), "wcnf": (4, 5)}  # in tokens


class _Header(NamedTuple):
    """The `p` line. The defaults describe a WCNF file of the 2022 format, which has none."""

    is_weighted: bool = True
    variable_count: int = MAX_VARIABLES
    clause_count: int | None = None
    top_weight: int | None = None


class _ParsedClauses(NamedTuple):
    """Clause c has `literals[starts[c]:starts[c + 1]]`, and begins at the token `first_tokens[c]`."""

    starts: Integers
    literals: Integers
    first_tokens: Integers


def read_cnf(path: PathLike) -> SAT:
    """Read a DIMACS CNF file.

    Parameters
    ----------
    path : str or path-like
        The file, which is decompressed according to its extension.

    Returns
    -------
    SAT
        The number of satisfied clauses, to be maximised.

    Raises
    ------
    ValueError
        If the file is malformed. The message names the line.
    """
    reader = _open_formula(path)
    header = _read_header(reader, CNF_HEADER, allows_weights=False)
    starts, literals, first_tokens = _read_clauses(reader, header)
    clause_count = len(first_tokens)
    cards = _create_cardinalities(header.variable_count)
    clauses = Clauses(cards, starts, literals, np.full(clause_count, -1.0), np.zeros(clause_count, bool))
    return create_problem(SAT, cards, "maximize", clauses=clauses, constant=clause_count)


@inherit_docstring(read_cnf)
def read_wcnf(path: PathLike) -> Additive:
    """Read a weighted MaxSAT file.

    Under the header `p wcnf`, a clause is hard if its weight is at least TOP. The format of 2022 has no header, one
    clause on each line, and `h` as the weight of a hard clause. Under `p cnf` every clause is soft, with weight 1.

    Returns
    -------
    Additive
        The total weight of the unsatisfied soft clauses, to be minimised.
    """
    reader = _open_formula(path)
    has_header = reader.remaining_count and reader.get_token(0).lower() == "p"
    header = _read_header(reader, f"{WCNF_HEADER} or a clause", allows_weights=True) if has_header else _Header()
    parsed = _read_clauses(reader, header)
    variable_count = header.variable_count
    if not has_header:
        _reject_text_after_end(reader)
        _reject_multiline_clauses(reader, parsed)
        variable_count = int(abs(parsed.literals).max(initial=0))
    if header.is_weighted:
        weights, is_hard = _parse_weights(reader, parsed.first_tokens, header.top_weight)
    else:
        weights = np.ones(len(parsed.first_tokens), np.uint64)
        is_hard = np.zeros(len(parsed.first_tokens), bool)
    cards = _create_cardinalities(variable_count)
    clauses = Clauses(cards, parsed.starts, parsed.literals, weights, is_hard)
    return create_problem(Additive, cards, "minimize", clauses=clauses)


def _open_formula(path: PathLike) -> TokenReader:
    """Return a reader whose `end` is the first % that starts a line."""
    reader = TokenReader(path, comments="cC")
    non_numbers = np.flatnonzero(np.isnan(reader.values))
    markers = non_numbers[reader.get_first_bytes(non_numbers) == ord("%")]
    starts_line = (markers == 0) | (reader.line_numbers[markers] > reader.line_numbers[markers - 1])
    reader.end = int(markers[starts_line].min(initial=reader.end))
    return reader


def _read_header(reader: TokenReader, expected: str, *, allows_weights: bool) -> _Header:
    tokens = reader.consume_line(expected, *HEADER_LENGTHS["wcnf"])
    format_name = reader.get_token(tokens[1]).lower()
    is_weighted = format_name == "wcnf"
    if is_weighted and not allows_weights:
        raise reader.create_error("this is a weighted formula: read it with --format wcnf, or read_wcnf")
    if reader.get_token(tokens[0]).lower() != "p" or len(tokens) not in HEADER_LENGTHS.get(format_name, ()):
        raise reader.create_token_error(expected, tokens[0], len(tokens))
    return _Header(
        is_weighted,
        variable_count=reader.parse_integer(tokens[2], "the number of variables", 0, MAX_VARIABLES),
        clause_count=reader.parse_integer(tokens[3], "the number of clauses"),
        top_weight=reader.parse_integer(tokens[4], "the top weight", 1) if tokens[4:] else None,
    )


def _find_terminators(reader: TokenReader, *, is_weighted: bool) -> Integers:
    """Return the index of each 0 that ends a clause."""
    zeros = reader.position + np.flatnonzero(reader.values[reader.position : reader.end] == 0)
    reader.check_integers(zeros, "a literal", 0)
    if not is_weighted:
        return zeros
    # A 0 after a terminator is a weight, so consecutive zeros alternate. The header acts as a first terminator.
    header_end = reader.position - 1
    starts_run = np.diff(zeros, prepend=header_end) > 1
    run_starts = np.maximum.accumulate(np.where(starts_run, zeros, header_end))
    return zeros[(zeros - run_starts) % 2 == 0]


def _read_clauses(reader: TokenReader, header: _Header) -> _ParsedClauses:
    """Consume all remaining tokens. In a weighted file, the first token of each clause is its weight."""
    terminators = _find_terminators(reader, is_weighted=header.is_weighted)[: header.clause_count]
    boundaries = np.append(reader.position, terminators + 1)  # each clause's first token, and the end of the last
    is_literal = np.arange(reader.end) >= reader.position
    is_literal[terminators] = False
    if header.is_weighted:
        is_literal[boundaries[boundaries < reader.end]] = False
    max_literal = header.variable_count
    literals = reader.parse_integers(np.flatnonzero(is_literal), "a literal", -max_literal, max_literal)
    reader.position = reader.end
    _check_clause_count(reader, len(terminators), header.clause_count, next_token=int(boundaries[-1]))
    non_literal_count = 2 if header.is_weighted else 1
    starts = np.append(0, np.cumsum(np.diff(boundaries) - non_literal_count))
    return _ParsedClauses(starts, literals[: starts[-1]], boundaries[:-1])


def _check_clause_count(reader: TokenReader, count: int, declared_count: int | None, next_token: int) -> None:
    """Raise ValueError if clauses are missing, or if tokens remain from `next_token` on."""
    is_final_zero = next_token == reader.end - 1 and reader.values[next_token] == 0  # some files end with an extra 0
    if next_token < reader.end and not is_final_zero:
        if count == declared_count:
            raise reader.create_error(f"there are more clauses than the {count:,} that the header declares", next_token)
        raise reader.create_error("the last clause does not end with 0")
    if declared_count is not None and count < declared_count:
        raise reader.create_error(
            f"the file ends after {count:,} of the {declared_count:,} clauses that the header declares"
        )


def _reject_text_after_end(reader: TokenReader) -> None:
    """With no header to give the number of clauses, a comment that starts with % would silently end the formula."""
    if reader.end == len(reader.values):
        return
    is_after_end = reader.line_numbers > reader.line_numbers[reader.end]
    if (reader.values[is_after_end] != 0).any():
        raise reader.create_error('% ends the formula, but more lines follow; start a comment with "c"', reader.end)


def _reject_multiline_clauses(reader: TokenReader, parsed: _ParsedClauses) -> None:
    """With no header to give the number of clauses, a missing 0 would silently merge two of them."""
    terminators = parsed.first_tokens + np.diff(parsed.starts) + 1
    is_multiline = reader.line_numbers[parsed.first_tokens] != reader.line_numbers[terminators]
    if is_multiline.any():
        token = int(parsed.first_tokens[is_multiline.argmax()])
        raise reader.create_error("the clause does not end with 0 on its own line", token)


def _parse_weights(reader: TokenReader, tokens: Integers, top_weight: int | None) -> tuple[Words, NDArray[np.bool_]]:
    """Return the weight of each clause, with 0 for a hard one, and which clauses are hard."""
    is_hard = reader.get_first_bytes(tokens) == ord("h")
    is_hard[is_hard] = [reader.get_token(token) == "h" for token in tokens[is_hard].tolist()]
    rounded_weights = np.zeros(len(tokens))
    rounded_weights[~is_hard] = reader.check_integers(tokens[~is_hard], 'a weight or "h"', 0)
    is_large = rounded_weights >= MAX_EXACT_INTEGER  # these are parsed again, exactly
    large_weights = [int(reader.get_token(token)) for token in tokens[is_large].tolist()]
    weights = np.where(is_large, 0, rounded_weights).astype(np.uint64)
    weights[is_large] = [min(weight, MAX_TOTAL_WEIGHT) for weight in large_weights]
    if top_weight is not None:
        is_hard |= ~is_large & (rounded_weights >= min(top_weight, MAX_EXACT_INTEGER))
        is_hard[is_large] = [weight >= top_weight for weight in large_weights]
    weights[is_hard] = 0
    if sum_weights_exactly(weights) >= MAX_TOTAL_WEIGHT:
        raise reader.create_error("the soft weights must add up to less than 2^64 - 1", int(tokens[weights.argmax()]))
    return weights, is_hard


def _create_cardinalities(variable_count: int) -> Integers:
    """A space needs a variable, so a formula with none gets a placeholder that has one state."""
    return np.full(variable_count, 2) if variable_count else np.ones(1, np.int64)
