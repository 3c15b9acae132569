import sys
from pathlib import Path

import pandas as pd
import pytest

from optimize.cli.main import main

COMMAND = ["experiment", "--seeds", "2", "--workers", "1", "-o", "table.csv"]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # MODULE:NAME adds the current directory


def test_specifications_files_and_user_modules_are_compared(capsys):
    Path("user_module.py").write_text("import optimize\nalgorithm = optimize.PBIL(population_size=30)\n")
    Path("formula.cnf").write_text("p cnf 2 2\n1 2 0\n-1 0\n")
    algorithms = ["--algorithms", "lfda(alpha=0.25, selection=Truncation(0.3))", "user_module:algorithm"]
    problems = ["--problems", "OneMax(12)", "formula.cnf"]
    assert main([*COMMAND, *algorithms, *problems, "--population-size", "60", "--plot", "plot.png"]) == 0
    assert pd.read_csv("table.csv")["success_rate"].tolist() == [1] * 4
    assert "user_module:algorithm" in capsys.readouterr().out
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


def test_critical_option_reports_the_population_size():
    assert main([*COMMAND, "--algorithms", "umda", "--problems", "OneMax(2)", "--critical", "steps", "--shuffle"]) == 0
    assert pd.read_csv("table.csv")["population_size"].tolist() == [50]


@pytest.mark.parametrize(
    ("specification", "expected_message"),
    [("unknown", "must be one of"), ("umda(size=3)", "'size'"), ("umda(prior=open('x','w'))", "an operator must be")],
)
def test_invalid_specification_exits_with_status_2(capsys, specification, expected_message):
    assert main([*COMMAND, "--algorithms", specification, "--problems", "OneMax(3)"]) == 2
    assert expected_message in capsys.readouterr().err
    assert not Path("x").exists()
