"""Repeats the kernels' tests on each SIMD level that this processor supports, other than the one in use."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from cython_ext.vector import SIMD_LEVEL, SIMD_LEVELS

TEST_DIRECTORY = Path(__file__).parent
KERNEL_TEST_PATHS = [TEST_DIRECTORY / "cython_ext", TEST_DIRECTORY / "graphmodels/distributions/test_autoregressive.py"]


def run_python(level, *arguments):
    environment = os.environ | {"GRAPHMODELS_SIMD": level}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("level", [level for level in SIMD_LEVELS if level != SIMD_LEVEL])
def test_kernel_tests_pass_at_another_simd_level(level):
    import_process = run_python(level, "-c", "from cython_ext.vector import gibbs; print(gibbs.__file__)")
    assert Path(import_process.stdout).parent.name == level
    process = run_python(level, "-m", "pytest", "-q", "-p", "no:cacheprovider", *KERNEL_TEST_PATHS)
    assert process.returncode == 0, process.stdout[-3000:]


def test_unknown_simd_level_raises():
    assert "GRAPHMODELS_SIMD is 'mmx'" in run_python("mmx", "-c", "import cython_ext.vector").stderr
