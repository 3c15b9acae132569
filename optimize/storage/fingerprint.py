"""Content hashes of objectives and algorithms, equal in every process for equal code and data.

An experiment's checkpoint is keyed by these hashes, so the hash of a given value is part of that file format.
"""

import dis
import hashlib
import importlib.util
import inspect
import io
import os
import random
import secrets
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import numpy as np

from optimize.storage.stored_forms import PROJECT_PACKAGES, get_stored_module, get_stored_state

LIBRARY_DIRECTORIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
PRIMITIVE_TYPES = (type(None), bool, int, float, str, bytes, range)
RANDOM_GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)
LOCK_TYPES = (type(threading.Lock()), type(threading.RLock()))
# Takes a few seconds. An object graph with many cycles has exponentially many paths, and is treated as opaque.
MAX_VISITED_OBJECTS = 2_000_000


def _is_user_module(name: str, file: str | None) -> bool:
    """Return whether the module is the user's source code, which may be edited between runs."""
    if name.partition(".")[0] in (*PROJECT_PACKAGES, *sys.stdlib_module_names):
        return False
    return file is None or not file.startswith(LIBRARY_DIRECTORIES)


def _is_user_defined(function_or_class: Any) -> bool:
    module_name = str(function_or_class.__module__)
    return _is_user_module(module_name, getattr(sys.modules.get(module_name), "__file__", None))


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield the code object and those nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def _find_module_attributes(values: Iterable[Any], names: list[str]) -> dict[str, Any]:
    """Return the attributes called `names` of the user's modules among `values`, and of their submodules."""
    attributes: dict[str, Any] = {}
    pending = [value for value in values if isinstance(value, ModuleType)]
    while pending:
        module = pending.pop()
        if not _is_user_module(module.__name__, vars(module).get("__file__")):
            continue
        for name in names:
            key = f"{module.__name__}.{name}"
            if name in vars(module) and key not in attributes:
                attributes[key] = vars(module)[name]
                if isinstance(attributes[key], ModuleType):
                    pending.append(attributes[key])
    return attributes


def _find_imported_files(code_objects: list[CodeType]) -> Iterator[Path]:
    """Yield the user's source files that import statements in the code would load."""
    instructions = (instruction for code in code_objects for instruction in dis.get_instructions(code))
    for instruction in instructions:
        if instruction.opname != "IMPORT_NAME":
            continue
        package_name = instruction.argval.partition(".")[0]
        spec = importlib.util.find_spec(package_name) if package_name else None
        if spec is None or spec.origin is None or not _is_user_module(package_name, spec.origin):
            continue
        origin = Path(spec.origin)
        yield from sorted(origin.parent.rglob("*.py")) if spec.submodule_search_locations else [origin]


def _find_environment_variables(code_objects: list[CodeType], names: list[str]) -> dict[str, str]:
    """Return the environment variables that the code names in a string constant."""
    if "environ" not in names and "getenv" not in names:
        return {}
    constants = (constant for code in code_objects for constant in code.co_consts)
    return {name: os.environ[name] for name in constants if isinstance(name, str) and name in os.environ}


def _decompose_class(cls: type) -> tuple[Any, ...]:
    if not _is_user_defined(cls):
        return get_stored_module(cls), cls.__qualname__
    members = {
        name: member
        for name, member in vars(cls).items()
        if not name.startswith(("__", "_abc")) or inspect.isfunction(member) or name == "__call__"
    }
    members.pop("__annotate_func__", None)  # its closure is the class's namespace, with descriptors that are opaque
    return cls.__qualname__, cls.__bases__, members


def _decompose_graph(graph: Any) -> tuple[Any, ...]:
    """Leave out the views that a networkx graph caches when it is read."""
    structure = list(graph.nodes), list(graph.edges(data=True))
    node_attributes = {node: attributes for node, attributes in graph.nodes(data=True) if attributes}
    if node_attributes or graph.graph or _is_user_defined(type(graph)):
        return *structure, node_attributes, graph.graph, type(graph)
    return structure


class Fingerprinter:
    """Computes fingerprints. Each file is read once, so later calls see the files as the first call did.

    A fingerprint covers data, and the code of the user's functions and classes with their defaults, closures, globals
    and wrappers. A library's code is identified by name. An object with the method `get_fingerprint_content` is
    identified by the data and the files that this method returns.

    Parameters
    ----------
    include_random_state : bool
        Whether the state of a random generator counts. The source of a noisy objective's noise does not identify it.
    """

    def __init__(self, *, include_random_state: bool = True) -> None:
        self._ignored_types = LOCK_TYPES if include_random_state else LOCK_TYPES + RANDOM_GENERATOR_TYPES
        self._file_digests: dict[Path, str | None] = {}
        self._ancestor_depths: dict[int, int] = {}
        # The object is stored with its digest so that its id is not reused.
        self._digest_cache: dict[int, tuple[Any, str]] = {}
        self._cycle_count = 0
        self._visit_count = 0

    def compute_fingerprint(self, value: object) -> str:
        """Return a hash of `value`, or a unique token if it holds an opaque object such as an open connection."""
        self._visit_count = 0
        try:
            return self._compute_digest(value)
        except Exception:  # the pickle protocol of an arbitrary object may raise anything
            return secrets.token_hex(16)
        finally:
            self._ancestor_depths.clear()
            self._digest_cache.clear()

    def _compute_digest(self, value: Any) -> str:
        if type(value) in PRIMITIVE_TYPES:
            return repr(value)
        if id(value) in self._digest_cache:
            return self._digest_cache[id(value)][1]
        depth = len(self._ancestor_depths)
        if id(value) in self._ancestor_depths:
            self._cycle_count += 1
            return f"up {depth - 1 - self._ancestor_depths[id(value)]}"
        self._visit_count += 1
        if self._visit_count > MAX_VISITED_OBJECTS:
            raise RecursionError("the object graph is too large to hash")
        previous_cycle_count = self._cycle_count
        self._ancestor_depths[id(value)] = depth
        digest = self._hash_content(value)
        del self._ancestor_depths[id(value)]
        if self._cycle_count == previous_cycle_count:  # otherwise the digest depends on the path to the value
            self._digest_cache[id(value)] = (value, digest)
        return digest

    def _hash_content(self, value: Any) -> str:
        if isinstance(value, np.ndarray) and value.dtype != object:
            return str(joblib.hash(value))
        if type(value) in (list, tuple):
            text = ",".join(map(self._compute_digest, value))
        elif isinstance(value, set | frozenset):
            text = ",".join(sorted(map(self._compute_digest, value)))
        else:
            text = self._compute_digest(self._decompose_object(value))
        return hashlib.sha256(f"{type(value).__name__}({text})".encode()).hexdigest()[:32]

    def _decompose_object(self, value: Any) -> Any:
        """Return the values that determine the behaviour of an object."""
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_consts
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, FunctionType):
            return self._decompose_function(value)
        if isinstance(value, type):
            return _decompose_class(value)
        if isinstance(value, property):
            return value.fget
        if isinstance(value, staticmethod | classmethod):
            return value.__func__
        if isinstance(value, self._ignored_types) or (isinstance(value, io.IOBase) and not value.readable()):
            return None
        if hasattr(type(value), "get_fingerprint_content"):
            data, paths = value.get_fingerprint_content()
            return type(value) if _is_user_defined(type(value)) else None, data, self._hash_files(paths)
        if "networkx" in sys.modules and isinstance(value, sys.modules["networkx"].Graph):
            return _decompose_graph(value)
        if isinstance(value, Mapping) and not _is_user_defined(type(value)):
            default_factory = getattr(value, "default_factory", None)
            return list(value.items()) if default_factory is None else (list(value.items()), default_factory)
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):  # pickled by name, as the wrappers of `functools.cache` are
            is_user_wrapper = hasattr(value, "__wrapped__") and _is_user_defined(value)
            return [reduced, value.__wrapped__] if is_user_wrapper else [reduced]
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        if len(parts) > 2:
            parts[2] = get_stored_state(value, parts[2])
        return parts

    def _decompose_function(self, function: FunctionType) -> tuple[Any, ...]:
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        if not _is_user_defined(function):
            return function.__module__, function.__qualname__, closure
        code_objects = list(_walk_code(function.__code__))
        names = [name for code in code_objects for name in code.co_names]
        global_values = {name: function.__globals__[name] for name in names if name in function.__globals__}
        definition = function.__code__, function.__defaults__, function.__kwdefaults__, closure, global_values
        dependencies = (
            {name: attribute for name, attribute in vars(function).items() if not name.startswith("__")},
            _find_module_attributes([*closure, *global_values.values(), *(function.__defaults__ or ())], names),
            self._hash_files(_find_imported_files(code_objects)),
            _find_environment_variables(code_objects, names),
        )
        return (*definition, dependencies) if any(dependencies) else definition

    def _hash_files(self, paths: Iterable[Path]) -> list[str]:
        """Return the digests of those paths that are readable regular files."""
        digests = []
        for path in paths:
            if path not in self._file_digests:
                self._file_digests[path] = _hash_file(path)
            if digest := self._file_digests[path]:
                digests.append(digest)
        return digests


def _hash_file(path: Path) -> str | None:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
