import json
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from optimize.cli.main import main
from optimize.problems import Ising
from tests import reference
from tests.optimize.helpers import draw_clauses, is_satisfied

# A signal ends the solver within a time slice, about 0.1 s. This only separates that from running to --time-limit.
EXIT_TIMEOUT_SECONDS = 10


@pytest.fixture
def write_file(tmp_path):
    def write_text(name, text):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return write_text


@pytest.fixture
def solve_to_json(capsys):
    def call_main(*arguments):
        assert main(["solve", *arguments, "--json", "--seed", "0"]) == 0
        return json.loads(capsys.readouterr().out)

    return call_main


@pytest.mark.parametrize("options", [[], ["--algorithm", "mk-eda"], ["--algorithm", "umda", "--local-search"]])
def test_planted_formula_is_satisfied(write_file, solve_to_json, options):
    planted_bits = [1, 0] * 10
    clauses = draw_clauses(np.random.default_rng(0), 20, [3] * 100)
    clauses = [clause for clause in clauses if is_satisfied(clause, planted_bits)]
    text = f"p cnf 20 {len(clauses)}\n" + "".join("{} {} {} 0\n".format(*clause) for clause in clauses)
    report = solve_to_json(write_file("a.cnf", text), *options)
    assert (report["value"], report["stop_reason"]) == (len(clauses), "target")
    assert all(is_satisfied(clause, report["solution"]) for clause in clauses)


@pytest.fixture
def glass_arguments(write_file):
    """The arguments for a file of `Ising.spin_glass(16, 0)`, whose first line has a wrong ground state."""
    bond_lines = "".join("{} {} {:.0f}\n".format(*bond) for bond in Ising.spin_glass(16, 0).bonds)
    return write_file("glass.txt", f"0 {'0' * 16}\n32\n{bond_lines}"), "--format", "ising"


@pytest.mark.parametrize(
    ("options", "is_proven"),
    [([], True), (["--algorithm", "mn-eda"], False), (["--algorithm", "umda", "--local-search"], False)],
)
def test_ground_state_matches_enumeration(solve_to_json, glass_arguments, options, is_proven):
    glass = Ising.spin_glass(16, 0)
    report = solve_to_json(*glass_arguments, *options, "--max-generations", "15")
    assert report["value"] == glass(report["solution"]) == glass(reference.all_states([2] * 16)).min()
    assert report["optimal"] == is_proven


def test_limit_options_end_the_run(solve_to_json, glass_arguments):
    assert solve_to_json(*glass_arguments, "--target", "-4")["stop_reason"] == "target"
    assert solve_to_json(*glass_arguments, "--max-evaluations", "3")["evaluations"] == 3


@pytest.mark.parametrize(
    ("name", "text", "expected_lines"),
    [
        ("a.cnf", "p cnf 3 3\n1 2 0\n-1 3 0\n-2 0\n", ["s SATISFIABLE", "v 1 -2 3 0"]),
        ("a.cnf", "p cnf 1 2\n1 0\n-1 0\n", ["s UNSATISFIABLE"]),
        ("a.wcnf", "h 1 2 0\n3 -1 0\n4 -2 0\n", ["o 3", "s OPTIMUM FOUND", "v 10"]),
        ("a.wcnf", f"h 1 2 0\n{2**62 + 1} -1 0\n{2**62} -2 0\n", [f"o {2**62}", "s OPTIMUM FOUND", "v 01"]),
        ("a.wcnf", "h 1 0\nh -1 0\n1 2 0\n", ["s UNSATISFIABLE"]),
    ],
)
def test_formula_output_has_the_competition_format(write_file, capsys, name, text, expected_lines):
    assert main(["solve", write_file(name, text), "--seed", "0"]) == 0
    lines = [line for line in capsys.readouterr().out.splitlines() if not line.startswith("c ")]
    assert lines[-len(expected_lines) :] == expected_lines
    assert all(line.startswith("o ") for line in lines[: -len(expected_lines)])


def test_solution_that_violates_a_hard_clause_is_not_printed(write_file, solve_to_json):
    path = write_file("a.wcnf", "".join(f"h {literal} 0\n" for literal in range(1, 41)))
    report = solve_to_json(path, "--algorithm", "umda", "--max-evaluations", "10")
    assert (report["solution"], report["value"], report["feasible"], report["status"]) == (None, None, False, "unknown")


def test_malformed_file_exits_with_status_2_and_one_message(write_file, capsys):
    assert main(["solve", write_file("a.cnf", "p cnf 1 1\n2 0\n")]) == 2
    stdout, stderr = capsys.readouterr()
    assert (stdout, stderr.count("\n")) == ("", 1)
    assert "a.cnf, line 2: a literal" in stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_signal_ends_the_run_promptly_and_prints_the_incumbent(write_file, signal_number):
    clauses = draw_clauses(np.random.default_rng(0), 300, [3] * 3000)
    path = write_file("a.wcnf", "".join("1 {} {} {} 0\n".format(*clause) for clause in clauses))
    command = [sys.executable, "-m", "optimize", "solve", path, "--time-limit", "1000"]
    reset_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits SIG_IGN
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=reset_sigint) as process:
        try:
            lines = [process.stdout.readline()]
            process.send_signal(signal_number)
            assert process.wait(EXIT_TIMEOUT_SECONDS) == 130
        finally:
            process.kill()
        lines += process.stdout.readlines()
    assert lines[-2] == "s SATISFIABLE\n"
    bits = list(map(int, lines[-1].removeprefix("v ").strip()))
    costs = [int(line.removeprefix("o ")) for line in lines if line.startswith("o ")]
    assert costs[-1] == sum(not is_satisfied(clause, bits) for clause in clauses)


def test_qbsolv_file_is_minimized(write_file, solve_to_json):
    report = solve_to_json(write_file("a.qubo", "p qubo 0 3 3 2\n0 0 1.5\n1 1 -2\n2 2 1\n0 1 -3\n1 2 4\n"))
    assert (report["value"], report["solution"], report["status"]) == (-3.5, [1, 1, 0], "optimal")


@pytest.mark.parametrize(
    ("name", "text", "variable_count", "expected_ending"),
    [
        ("a.cnf", "p cnf 0 0\n", 0, "s SATISFIABLE\nv 0\n"),
        ("a.cnf", "p cnf 1 0\n%\n0\n", 1, "1 0\n"),
        ("a.wcnf", "", 0, "s OPTIMUM FOUND\nv \n"),
        ("a.wcnf", "c none\n", 0, "s OPTIMUM FOUND\nv \n"),
        ("a.wcnf", "p wcnf 0 0 1\n", 0, "s OPTIMUM FOUND\nv \n"),
        ("a.wcnf", "p wcnf 2 0\n", 2, ("v 00\n", "v 01\n", "v 10\n", "v 11\n")),
    ],
)
def test_empty_formula_is_solved(write_file, solve_to_json, capsys, name, text, variable_count, expected_ending):
    path = write_file(name, text)
    for options in ([], ["--algorithm", "umda", "--local-search"]):
        report = solve_to_json(path, *options)
        assert (report["value"], report["status"], len(report["solution"])) == (0, "optimal", variable_count)
    assert main(["solve", path]) == 0
    assert capsys.readouterr().out.endswith(expected_ending)
