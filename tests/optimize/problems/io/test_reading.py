import bz2
import gzip
import lzma
import math

import numpy as np
import pytest

import graphmodels as gm
import optimize
from tests import reference

CNF = "c a formula\np cnf 4 3\n1 -2 0\n2 3 -4 0\n-1 0\n"
WCNF_WITH_HEADER = "c weights\np wcnf 3 4 10\n10 1 2 0\n3 -1 0\n4 -2 3 0\n2 -3 0\n"
WCNF_2022 = "c weights\nh 1 2 0\n3 -1 0\n4 -2 3 0\n2 -3 0\n"
ISING = "-3 0110\n3\n0 1 -1\n1 2 1\n2 3 -1\n"
QUBO = "2\n2 2\n1 1 5\n1 2 -3\n3 3\n1 1 -1\n3 1 4\n2 2 1.5\n"
QBSOLV = "c four bits\np qubo 0 4 3 2\n0 0 1.5\n3 3 -2\nC couplers\n0 3 -3\n1 1 0\n3 1 4e0\n"
MAXCUT = "3 3\n1 2 1\n2 3 -2\n1 3 0.5\n"
UAI = "MARKOV 2\n2 3\n2\n1 0\n2 1 0\n2 1 10\n6 1 0 10 100 1 1\n"


def compute_wcnf_cost(x):
    if not (x[0] or x[1]):
        return math.inf
    return 3 * x[0] + 4 * (x[1] and not x[2]) + 2 * x[2]


def compute_uai_value(x):
    return x[0] + [[0, -math.inf], [1, 2], [0, 0]][x[1]][x[0]]


# By file name: the text, and an independent definition of its objective.
SAMPLES = {
    "a.cnf": (CNF, lambda x: int(x[0] or not x[1]) + int(x[1] or x[2] or not x[3]) + (not x[0])),
    "old.wcnf": (WCNF_WITH_HEADER, compute_wcnf_cost),
    "new.wcnf": (WCNF_2022, compute_wcnf_cost),
    "a.ising": (ISING, lambda x: np.dot([1, -1, 1], np.where(np.diff(x), -1, 1))),
    "a.qubo": (QUBO, lambda x: 5 * x[0] - 6 * x[0] * x[1]),
    "qbsolv.qubo": (QBSOLV, lambda x: 1.5 * x[0] - 2 * x[3] - 3 * x[0] * x[3] + 4 * x[1] * x[3]),
    "a.rud": (MAXCUT, lambda x: (x[0] != x[1]) - 2 * (x[1] != x[2]) + 0.5 * (x[0] != x[2])),
    "a.uai": (UAI, compute_uai_value),
}
# The suffix and the encoder of each way to store a text.
ENCODINGS = {
    "plain": ("", str.encode),
    "windows": ("", lambda text: ("\ufeff" + text.replace("\n", " \r\n")).encode()),
    "old mac": ("", lambda text: text.replace("\n", "\r").encode()),
    "spaced": ("", lambda text: ("\n# note\n" + text.replace(" ", "\t\xa0").replace("\n", "\n\n ").rstrip()).encode()),
    "gzip": (".gz", lambda text: gzip.compress(text.encode())),
    "xz": (".XZ", lambda text: lzma.compress(text.encode())),
    "bzip2": (".bz2", lambda text: bz2.compress(text.encode())),
}


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(name, content, **options):
        path = tmp_path / name
        path.unlink(missing_ok=True)  # some file systems flush when a file is truncated
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return optimize.read_problem(path, **options)

    return write_and_read


def assert_values_match(problem, definition):
    rows = reference.all_states(problem.cards.tolist())
    np.testing.assert_allclose(problem(rows), [definition(x) for x in rows.tolist()], atol=1e-12)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", SAMPLES)
def test_values_do_not_depend_on_encoding_or_compression(read_content, name, encoding):
    text, definition = SAMPLES[name]
    suffix, encode = ENCODINGS[encoding]
    assert_values_match(read_content(name + suffix, encode(text)), definition)


@pytest.mark.parametrize(
    "text",
    [
        CNF + "%\n0\n\n",
        CNF + "0\n",
        CNF.replace("-2 0", "-2 0 c why"),
        b"c caf\xe9\n p  cnf\t4 3 \n\n1\n-2 0 2 3\nc between\n-4 0 -1 0",
    ],
)
def test_irregular_cnf_layouts_are_accepted(read_content, text):
    formula = read_content("a.cnf", text)
    assert (formula.n, formula.clauses) == (4, [[1, -2], [2, 3, -4], [-1]])


@pytest.mark.parametrize(
    ("text", "definition"),
    [
        ("p wcnf 2 2\n10 1 0\n7 -1\n2 0\n", lambda x: 10 * (not x[0]) + 7 * (x[0] and not x[1])),
        ("p cnf 2 2\n1 0\n-1 2 0\n", lambda x: (not x[0]) + (x[0] and not x[1])),
        ("0 1 0\n5 0\n0 0\n2 2 -2 0\n1 2 2 0\n0\n", lambda x: 5 + (not x[1])),
        ("h 0\n1 1 0\n", lambda x: math.inf),
        (f"p wcnf 1 2 {2**63 + 1}\n{2**63 + 1} 1 0\n{2**63} -1 0\n", lambda x: 2**63 if x[0] else math.inf),
    ],
)
def test_wcnf_edge_cases_have_the_right_values(read_content, text, definition):
    assert_values_match(read_content("a.wcnf", text), definition)


def test_problem_parameter_selects_a_qubo(read_content):
    assert_values_match(read_content("a.qubo", QUBO, problem=2), lambda x: -x[0] + 8 * x[0] * x[2] + 1.5 * x[1])


def test_evidence_makes_other_states_infeasible(read_content, tmp_path):
    (tmp_path / "evidence").write_text("1 1 1")
    problem = read_content("a.uai", UAI, evidence=tmp_path / "evidence")
    assert_values_match(problem, lambda x: compute_uai_value(x) if x[1] == 1 else -math.inf)


@pytest.mark.parametrize(
    ("name", "text", "problem", "expected_message"),
    [
        ("a.qubo", QUBO, 3, "there is no problem 3: the file has 2"),
        ("a.qubo", QBSOLV.replace("qubo 0", "qubo unconstrained"), 2, "there is no problem 2"),
        ("a.cnf", CNF, 1, "problem applies only to a qubo file"),
    ],
)
def test_invalid_problem_parameter_raises(read_content, name, text, problem, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        read_content(name, text, problem=problem)


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        ("a.cnf", "", "line 1: the file ends where the header"),
        ("a.cnf", "1 2 0\n", "line 1: expected the header"),
        ("a.cnf", WCNF_WITH_HEADER, "line 2: this is a weighted formula"),
        ("a.cnf", CNF.replace("-4", "-5"), "line 4: a literal must be between -4 and 4, not -5"),
        ("a.cnf", CNF.replace("-4", "x"), "line 4: expected a literal, but found 'x'"),
        ("a.cnf", CNF.replace("-4", "2.0"), "line 4: expected a literal, a whole number"),
        ("a.cnf", CNF.replace("-2 0", "-2 0.0"), "line 3: expected a literal, a whole number"),
        ("a.cnf", CNF.replace("4 3", "4 4"), "line 5: the file ends after 3 of the 4 clauses"),
        ("a.cnf", CNF.replace("4 3", "4 2"), "line 5: there are more clauses than the 2"),
        ("a.cnf", CNF[:-3], "line 5: the last clause does not end with 0"),
        ("a.cnf", "p cnf 9999999999 1\n1 0", "line 1: the number of variables must be between"),
        ("a.cnf", f"p cnf 1 {10**30}\n1 0", "line 2: the file ends after 1 of"),
        ("a.cnf", b"\x1f\x8b\x08\x00\x00", "line 1: this is not plain text"),
        ("a.cnf.gz", CNF, "is not what its extension says"),
        ("a.cnf.xz", lzma.compress(CNF.encode())[:-9], "the file is damaged"),
        ("a.wcnf", "% comment\n" + WCNF_2022, "line 1: % ends the formula, but more lines follow"),
        ("a.wcnf.gz", b"", "is empty"),
        ("a.cnf", "p cnf 0 1\n1 0\n", "line 2: a literal must be between 0 and 0"),
        ("a.qubo", QBSOLV.replace("qubo 0", "qubo"), "line 2: expected the header"),
        ("a.qubo", QBSOLV.replace("0 3 -3", "0 4 -3"), "line 6: a variable must be between 0 and 3, not 4"),
        ("a.qubo", QBSOLV.replace("3 1 4e0", "3 0 4"), "line 8: the pair 3 0 is listed again"),
        ("a.qubo", QBSOLV.replace("4 3 2", "4 2 3"), "line 2: the header declares 2 nodes, but 3"),
        ("a.qubo", QBSOLV.replace("4 3 2", "4 3 3"), "line 8: the file ends after 5 of the 6 entries"),
        ("a.qubo", QBSOLV.replace("4 3 2", "4 3 1"), "line 8: there are more entries than the 4"),
        ("a.wcnf", WCNF_2022.replace("3 -1 0", "3 -1"), "line 3: the clause does not end with 0"),
        ("a.wcnf", WCNF_2022.replace("3 -1", "-3 -1"), 'line 3: a weight or "h" must be at least 0, not -3'),
        ("a.wcnf", WCNF_2022.replace("3 -1", "1.5 -1"), 'line 3: expected a weight or "h", a whole number'),
        ("a.wcnf", WCNF_2022.replace("h 1", "hard 1"), "line 2: expected a weight"),
        ("a.wcnf", WCNF_2022.replace("-3", "-3000000000"), "line 5: a literal must be between"),
        ("a.wcnf", f"{2**63} 1 0\n{2**63} 2 0\n", "line 1: the soft weights must add up to less than"),
        ("a.ising", CNF, "line 1: expected an energy and a state"),
        ("a.ising", ISING.replace("2 3 -1", "2 4 -1"), "line 5: a spin must be between 0 and 3, not 4"),
        ("a.ising", ISING.replace("2 3 -1", "2 3 nan"), "line 5: expected a coupling"),
        ("a.ising", ISING.replace("2 3 -1", "2 3"), "line 5: expected a bond"),
        ("a.ising", ISING.replace("2 3 -1", "2 2 1"), "line 5: spin 2 has a bond with itself"),
        ("a.ising", ISING.replace("\n3\n", "\n4\n"), "line 5: the file ends after 3 of the 4 bonds"),
        ("a.qubo", MAXCUT, "line 1: expected the number of problems"),
        ("a.qubo", QUBO.replace("2 2\n", "2 3\n"), "line 5: expected an entry .* number 3 of the 3 declared"),
        ("a.qubo", QUBO.replace("2 2 1.5", "1 3 4"), "line 8: the pair 1 3 is listed again"),
        ("a.qubo", "3" + QUBO[1:], "line 8: the file ends where the numbers of variables of problem 3"),
        ("a.rud", MAXCUT.replace("1 2 1", "0 2 1"), "line 2: a node must be between 1 and 3, not 0"),
        ("a.rud", MAXCUT.replace("3 3", "3 2"), "line 4: there are more edges than the 2 declared"),
        ("a.rud", MAXCUT.replace("0.5", "0.5 7"), "line 4: expected an edge"),
        ("a.rud", MAXCUT.replace("-2", str(2**53 + 1)), "line 3: the weights add up to"),
        ("a.rud", "5000000000 1\n1 2 1", "line 1: the number of nodes must be between"),
        ("a.txt", ISING, "give --format"),
    ],
)
def test_error_names_the_file_the_line_and_the_cause(read_content, name, text, expected_message):
    with pytest.raises(ValueError, match=f"{name}.*{expected_message}"):
        read_content(name, text)


def test_file_that_decompresses_past_the_memory_limit_raises(read_content):
    with gm.config_context(memory_limit=2**20), pytest.raises(MemoryError, match=r"a\.cnf\.gz"):
        read_content("a.cnf.gz", gzip.compress(b"0 " * 10**6))


def mutate_text(text, rng):
    """Replace up to two characters by a fragment, at one or two offsets."""
    fragments = ["", "0", "-", " ", "\n", "99999999999", "9" * 500, "1e999", "1e308", "é", "_", "%", "h", "c", ".", "#"]
    for offset in rng.integers(len(text), size=rng.integers(1, 3)):
        text = text[:offset] + rng.choice(fragments) + text[offset + rng.integers(3) :]
    return text


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_file_is_read_or_rejected_with_a_line_number(read_content, name):
    rng = np.random.default_rng(0)
    messages = []
    for _ in range(200):
        try:
            problem = read_content(name, mutate_text(SAMPLES[name][0], rng))
        except ValueError as error:
            messages.append(str(error))
        else:
            assert not math.isnan(problem(np.zeros(problem.n, int)))
    assert len(messages) > 60
    assert all(", line " in message for message in messages)
