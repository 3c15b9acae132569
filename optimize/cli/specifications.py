"""Builds an algorithm or a problem from command-line text, such as `mt-fda(selection=Truncation(0.3))`."""

import ast
import importlib
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import optimize
from graphmodels.utils.checks import check_choice

# The only calls that the arguments of a specification may contain.
OPERATOR_NAMES = (
    *("Truncation", "Tournament", "Proportional", "Boltzmann", "BoltzmannSDS"),
    *("KeepBest", "ReplaceWorst", "RestrictedTournament", "HillClimbing"),
)
# Far above any real list of arguments, and too short to exhaust the stack of Python's parser.
MAX_ARGUMENTS_LENGTH = 2000


def build_from_specification(
    specification: str, factories: Mapping[str, Callable[..., Any]], option: str, defaults: Mapping[str, Any]
) -> Any:
    """Return the object for NAME or NAME(arguments), where NAME is a key of `factories` or the user's MODULE:NAME.

    `defaults` are keyword arguments that the specification may override. They replace the fields of an imported
    instance. An error names the specification and `option`.
    """
    name, parenthesis, arguments_text = specification.strip().partition("(")
    try:
        if ":" in name:
            factory = _import_object(name)
            if not parenthesis and not isinstance(factory, type):  # already an instance
                return replace(factory, **defaults) if defaults else factory
        else:
            factory = factories[check_choice(option, name.lower(), factories)]
        return _evaluate_call(partial(factory, **defaults), _parse_call(arguments_text if parenthesis else ")"))
    except (SyntaxError, TypeError, ValueError, ImportError, AttributeError) as error:
        raise ValueError(f"{specification}: {error}") from None


def _import_object(reference: str) -> Any:
    """Import MODULE:NAME, also from the current directory."""
    module_name, _, attribute = reference.partition(":")
    sys.path.insert(0, os.getcwd())
    return getattr(importlib.import_module(module_name), attribute)


def _parse_call(arguments_text: str) -> ast.Call:
    """Parse the text after the opening parenthesis. A name such as mt-fda is not Python, so it is left out."""
    node = ast.parse(f"f({arguments_text[:MAX_ARGUMENTS_LENGTH]}", mode="eval").body
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
        raise SyntaxError("expected NAME(arguments)")
    return node


def _evaluate_call(factory: Callable[..., Any], node: ast.Call) -> Any:
    arguments = [_evaluate_argument(argument) for argument in node.args]
    keywords = {str(keyword.arg): _evaluate_argument(keyword.value) for keyword in node.keywords}
    return factory(*arguments, **keywords)


def _evaluate_argument(node: ast.expr) -> Any:
    """Evaluate a literal, a bare word as a string, or an operator such as Truncation(0.3), and nothing else."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return _evaluate_call(getattr(optimize, check_choice("an operator", node.func.id, OPERATOR_NAMES)), node)
    return node.id if isinstance(node, ast.Name) else ast.literal_eval(node)
