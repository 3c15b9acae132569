"""Builds the kernels. Those in cython_ext/vector are compiled once for each instruction set."""

import copy
import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# cython_ext/runtime/cpu.pyx tests for the same features before a level is loaded.
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mavx512vpopcntdq"]
FLAGS_BY_LEVEL = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64"):
    FLAGS_BY_LEVEL |= {"avx2": AVX2, "avx512": AVX512}

COMPILE_FLAGS = ["-O3", "-g0", "-fno-math-errno"]
SANITIZER_FLAGS = []
# `make sanitize` lists the levels to build here.
if sanitized_levels := os.environ.get("GRAPHMODELS_SANITIZE", "").split():
    FLAGS_BY_LEVEL = {level: FLAGS_BY_LEVEL[level] for level in sanitized_levels}
    SANITIZER_FLAGS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    # Python's own flags define signed overflow, which would hide it.
    COMPILE_FLAGS = ["-O1", "-g1", "-fno-math-errno", "-fno-wrapv", "-fstrict-overflow", *SANITIZER_FLAGS]
# Cython's memoryview code is compiled once into this module, and not into every kernel.
SHARED_UTILITY_MODULE = "cython_ext._memoryview"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}


class BuildKernels(build_ext):
    """Compiles the extensions in parallel."""

    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extension(self, ext):
        # The levels share their C files, so each needs its own directory for object files.
        builder = copy.copy(self)
        builder.build_temp = os.path.join(self.build_temp, ext.name)
        build_ext.build_extension(builder, ext)


def generate_extensions():
    """Translate each .pyx file to C once, and yield an extension for each build of it."""
    modules = [
        Extension(".".join(path.with_suffix("").parts), [str(path)])
        for path in sorted(Path("cython_ext").rglob("*.pyx"))
    ]
    translated_modules = cythonize(
        [*modules, Extension(SHARED_UTILITY_MODULE, [])],
        build_dir="build",
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED_UTILITY_MODULE,
    )
    for module in translated_modules:
        package, name = module.name.rsplit(".", 1)
        flags_by_package = {package: []}
        if package == "cython_ext.vector":
            flags_by_package = {f"{package}.{level}": flags for level, flags in FLAGS_BY_LEVEL.items()}
        for target_package, flags in flags_by_package.items():
            Path(*target_package.split(".")).mkdir(exist_ok=True)
            yield Extension(
                f"{target_package}.{name}",
                module.sources,
                include_dirs=["cython_ext/vector"],
                depends=["cython_ext/vector/simd.h"],
                extra_compile_args=COMPILE_FLAGS + flags,
                extra_link_args=SANITIZER_FLAGS,
            )


setup(ext_modules=list(generate_extensions()), cmdclass={"build_ext": BuildKernels})
