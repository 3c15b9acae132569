"""Validates the docstrings of the public API with numpydoc, and runs their examples."""

import doctest
import importlib
import inspect
from functools import cached_property
from types import FunctionType

import pytest
from numpydoc.validate import validate

PUBLIC_MODULES = ("graphmodels", "optimize", "optimize.problems")
PROJECT_PACKAGES = ("graphmodels", "optimize")
# An extended summary, See Also and Examples are optional, and the summary starts on the line of the opening quotes.
IGNORED_CHECKS = {"ES01", "SA01", "EX01", "GL01", "GL02"}
# The Sphinx field that hides a member which is public only to the package's other modules.
INTERNAL_MARKER = ":meta private:"
MEMBER_TYPES = (FunctionType, property, cached_property, staticmethod, classmethod)


def is_defined_in_project(value):
    return str(getattr(value, "__module__", "")).partition(".")[0] in PROJECT_PACKAGES


def find_documenting_class(cls, name):
    """Return the class whose docstring applies to a member: an override without one inherits that of its base."""
    owners = [base for base in cls.__mro__ if name in vars(base)]
    return next((owner for owner in owners if vars(owner)[name].__doc__), owners[0])


def list_public_members(cls):
    """Yield the documenting class and the name of each public method and property that the project documents."""
    for name in dir(cls):
        if name.startswith("_") or not isinstance(inspect.getattr_static(cls, name), MEMBER_TYPES):
            continue
        owner = find_documenting_class(cls, name)
        if is_defined_in_project(owner) and INTERNAL_MARKER not in (vars(owner)[name].__doc__ or ""):
            yield owner, name


def collect_public_api():
    """Return each public class, function, method and property by its importable name."""
    api = {}
    for module in map(importlib.import_module, PUBLIC_MODULES):
        exports = [getattr(module, name) for name in dir(module) if not name.startswith("_")]
        for export in filter(is_defined_in_project, exports):
            api[f"{export.__module__}.{export.__qualname__}"] = export
            if inspect.isclass(export):
                for owner, name in list_public_members(export):
                    api[f"{owner.__module__}.{owner.__qualname__}.{name}"] = getattr(owner, name)
    return api


PUBLIC_API = collect_public_api()


@pytest.mark.parametrize("name", PUBLIC_API)
def test_docstring_passes_numpydoc_validation(name):
    assert [error for error in validate(name)["errors"] if error[0] not in IGNORED_CHECKS] == []


@pytest.mark.parametrize("name", [name for name, value in PUBLIC_API.items() if ">>>" in (value.__doc__ or "")])
def test_docstring_examples_give_their_output(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(PUBLIC_API[name].__doc__, {}, name, None, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert runner.run(examples).failed == 0
