"""Kernels that are written once over simd.h, and compiled for each instruction set into a directory of that name.

Importing this package adds the selected directory to its search path, so that `cython_ext.vector.gibbs` is the fastest
build that the processor can run, or the one named by the environment variable GRAPHMODELS_SIMD.

`packed_rows` and `sparse_rows` are plain Python: they define the row format of these kernels.
"""

import os

from cython_ext.runtime.cpu import list_supported_levels

_directory = os.path.dirname(__file__)
SIMD_LEVELS = [level for level in list_supported_levels() if os.path.isdir(os.path.join(_directory, level))]
SIMD_LEVEL = os.environ.get("GRAPHMODELS_SIMD") or SIMD_LEVELS[-1]
if SIMD_LEVEL not in SIMD_LEVELS:
    raise ValueError(f"GRAPHMODELS_SIMD is {SIMD_LEVEL!r}, but this machine runs only {', '.join(SIMD_LEVELS)}")
__path__.append(os.path.join(_directory, SIMD_LEVEL))
