"""Tests that optional and slow libraries are imported only when they are used."""

import subprocess
import sys

import pytest

# Prints those of the named modules that have been imported, after each level of use.
IMPORT_SCRIPT = """
import sys

def print_imported(*names):
    print([name for name in names if name in sys.modules])

import graphmodels as gm, optimize
print_imported("numpy")
optimize.minimize(optimize.Additive(3, clauses=[([1, 2], 1)]))
print_imported("sklearn", "pandas")
optimize.maximize(sum, 20, algorithm="mn-eda", max_generations=2)
gm.ChowLiuTree().fit([[0, 1], [1, 1]]).marginals()
print_imported("pgmpy", "matplotlib", "dask", "optuna")
"""


def test_libraries_are_imported_on_first_use():
    assert subprocess.check_output([sys.executable, "-c", IMPORT_SCRIPT], text=True) == "[]\n" * 3


@pytest.mark.parametrize("package", ["optimize", "graphmodels"])
def test_help_does_not_import_numpy(package):
    command = [sys.executable, "-X", "importtime", "-m", package, "--help"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.stdout.startswith("usage")
    assert "numpy" not in process.stderr
