"""Completes numpydoc docstrings, so that a parameter that several classes or functions share is described once."""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

_SECTION_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^\*{0,2}(\w+)(?: :.*)?\n(?:(?: +.*)?\n)*", re.MULTILINE)
# In the order that numpydoc requires.
_LEADING_SECTIONS = ("Parameters", "Attributes", "Returns", "Yields", "Raises")


def _split_sections(source: Any) -> tuple[str, dict[str, str]]:
    """Return the text before the first heading, and the body of each section."""
    docstring = source if isinstance(source, str) else source.__doc__ or ""
    summary, *parts = _SECTION_HEADING.split(inspect.cleandoc(docstring) + "\n")
    return summary, dict(zip(parts[::2], parts[1::2], strict=True))


def _collect_entries(sources: list[Any], section: str) -> dict[str, str]:
    """Return the entries of a section by name. The first source that has an entry wins."""
    entries: dict[str, str] = {}
    for source in sources:
        for match in _ENTRY.finditer(_split_sections(source)[1].get(section, "")):
            entries.setdefault(match[1], match[0].rstrip() + "\n")
    return entries


def _list_parameter_entries(target: Any, entries: dict[str, str]) -> Iterator[str]:
    """Yield the entries in the order of the signature, with the defaults of the signature."""
    for name, parameter in inspect.signature(target).parameters.items():
        if name not in entries:
            continue
        if parameter.default is inspect.Parameter.empty:
            yield entries[name]
        else:
            heading, _, description = entries[name].partition("\n")
            yield f"{heading.partition(', default=')[0]}, default={parameter.default!r}\n{description}"


def inherit_docstring[Target](*sources: Any) -> Callable[[Target], Target]:
    """Return a decorator that fills in the Parameters section from other docstrings.

    Each parameter of the signature takes its entry from the decorated object, else from `sources`, else from a base
    class. A class also inherits the Attributes of its bases. A function without a Returns or Raises section
    takes that of the first source.

    Parameters
    ----------
    *sources : class, function or str
        Objects with numpydoc docstrings, or such docstrings.
    """

    def complete_docstring(target: Any) -> Any:
        if target.__doc__ is None:  # python -OO
            return target
        bases = inspect.getmro(target)[1:] if inspect.isclass(target) else ()
        project_bases = [base for base in bases if base.__module__.partition(".")[0] in ("graphmodels", "optimize")]
        all_sources = [target, *sources, *project_bases]
        summary, sections = _split_sections(target)
        sections["Parameters"] = "".join(_list_parameter_entries(target, _collect_entries(all_sources, "Parameters")))
        if inspect.isclass(target):
            sections["Attributes"] = "".join(_collect_entries([target, *project_bases], "Attributes").values())
        elif sources:
            inherited = _split_sections(sources[0])[1]
            sections = {name: inherited[name] for name in ("Returns", "Raises") if name in inherited} | sections
        names = [name for name in dict.fromkeys([*_LEADING_SECTIONS, *sections]) if sections.get(name)]
        blocks = [f"{name}\n{'-' * len(name)}\n{sections[name].rstrip()}" for name in names]
        target.__doc__ = "\n\n".join([summary.rstrip(), *blocks]) + "\n"
        return target

    return complete_docstring
