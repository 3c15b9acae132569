"""Reads a search space from a TOML file: `name = [choices]`, or `name = {min = 1, max = 9}` for integers."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphmodels.utils.checks import check_integer
from graphmodels.utils.paths import PathLike
from optimize.core.space import make_space

MIN_TOML_INTEGER = -(2**63)


def read_space(path: PathLike) -> dict[str, Any]:
    """Return the choices of each variable, or raise a ValueError that names the file."""
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        space = {name: _parse_choices(name, definition) for name, definition in document.items()}
        make_space(space)  # validates it
    except UnicodeError:
        raise ValueError(f"{path}: the file is not UTF-8 text. Save it as UTF-8.") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from None
    return space


def _parse_choices(name: str, definition: Any) -> Sequence[Any]:
    if isinstance(definition, list):
        return definition
    if not isinstance(definition, dict) or not {"min", "max"} <= definition.keys() <= {"min", "max", "step"}:
        raise ValueError(f"{name} must be a list of choices, or integers such as {{min = 1, max = 9, step = 2}}")
    minimum = check_integer(f"the min of {name}", definition["min"], MIN_TOML_INTEGER)
    maximum = check_integer(f"the max of {name}", definition["max"], minimum)
    step = check_integer(f"the step of {name}", definition.get("step", 1), 1)
    return range(minimum, maximum + 1, step)
