"""An external program as the objective."""

import difflib
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from graphmodels.utils.checks import check_choice
from optimize.evaluation.output_parsing import find_single_number, parse_measurement

# The value is searched for in this many bytes at the end of the output, which bounds memory for a verbose program.
MAX_OUTPUT_BYTES = 2**24
# An error message quotes this many bytes at the end of standard error.
MAX_QUOTED_ERROR_BYTES = 1000
# An unknown placeholder that is this similar to an unused variable, by difflib's ratio, is reported as a misspelling.
MISSPELLING_SIMILARITY = 0.8
ANSI_ESCAPE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
# Splits an argument such as --config=a.toml, or a script for sh -c, into the words that may be paths.
PATH_SEPARATORS = re.compile(r"""[\s=,:;|&<>()'"`@]+""")


class CommandError(ValueError):
    """The error of a `Command` whose program fails or prints no value."""


class Command:
    """An objective that runs a program, without a shell, and reads the value from its standard output.

    Parameters
    ----------
    arguments : sequence of str or path-like
        The program and its arguments. In them, `{name}` stands for that variable's value. If it is the whole argument,
        a list becomes several arguments, and an empty string becomes none.
    passing : {"arguments", "json"}, default="arguments"
        How the other variables are passed. "arguments" appends `--name=value` for each, or the codes for a space
        without names. "json" writes the whole solution to standard input.
    pattern : str or None, default=None
        A regular expression. Its last match, or the first group of that match, is the value. By default the last line
        must contain exactly one number.

    Examples
    --------
    >>> import optimize
    >>> command = optimize.Command(["expr", "{width}", "*", "{height}"])
    >>> optimize.maximize(command, {"width": [2, 3], "height": [4, 5]}).fun
    15.0
    """

    def __init__(
        self, arguments: Sequence[str | os.PathLike[str]], *, passing: str = "arguments", pattern: str | None = None
    ) -> None:
        if isinstance(arguments, str) or not isinstance(arguments, Sequence) or not arguments:
            raise TypeError(f"arguments must be a list of the program and its arguments, not {arguments!r}")
        self.arguments = [os.fspath(item) if isinstance(item, os.PathLike) else str(item) for item in arguments]
        self.passing = check_choice("passing", passing, ("arguments", "json"))
        try:
            self.pattern = None if pattern is None else re.compile(pattern, re.MULTILINE)
        except re.error as error:
            raise ValueError(f"pattern={pattern!r} is not a regular expression: {error}") from None

    def __repr__(self) -> str:
        return shlex.join(self.arguments)

    def __call__(self, x: Any) -> float:
        solution = {str(name): value for name, value in x.items()} if isinstance(x, Mapping) else np.asarray(x).tolist()
        arguments = self._build_arguments(solution)
        input_text = json.dumps(solution, default=_convert_for_json) + "\n" if self.passing == "json" else ""
        output = _run_program(arguments, input_text)
        if self.pattern is None:
            return _parse_last_line(output, shlex.join(arguments))
        return _parse_last_match(self.pattern, output, shlex.join(arguments))

    def find_files(self, choices: Mapping[Any, Sequence[Any]] | None = None) -> list[Path]:
        """Return the program and the files that its arguments name, for any of the variables' `choices`.

        :meta private:
        """
        arguments = list(self.arguments)
        programs = arguments[:1]
        for name, values in (choices or {}).items():
            placeholder = f"{{{name}}}"
            templates = [argument for argument in self.arguments if placeholder in argument] or [placeholder]
            texts = list(map(_format_value, values))
            arguments += [template.replace(placeholder, text) for template in templates for text in texts]
            if placeholder in self.arguments[0]:
                programs += [self.arguments[0].replace(placeholder, text) for text in texts]
        return _find_named_files([*filter(None, map(shutil.which, programs)), *arguments])

    def get_fingerprint_content(self) -> tuple[Any, list[Path]]:
        """Return the settings and the files that determine the values.

        :meta private:
        """
        return vars(self), self.find_files()

    def _build_arguments(self, solution: dict[str, Any] | list[int]) -> list[str]:
        named_values = solution if isinstance(solution, dict) else {}
        arguments = [argument for template in self.arguments for argument in _expand_template(template, named_values)]
        if self.passing == "json":
            return arguments
        if not named_values:
            return arguments + list(map(str, solution))
        return arguments + [
            f"--{name}={_format_value(named_values[name])}" for name in self._find_unused_names(named_values)
        ]

    def _find_unused_names(self, names: Iterable[str]) -> list[str]:
        """Return the names that have no placeholder. Raise CommandError if one seems to have a misspelt one."""
        placeholders = {name for template in self.arguments for name in PLACEHOLDER.findall(template)}
        unknown_placeholders = sorted(placeholders.difference(names))
        unused_names = [name for name in names if name not in placeholders]
        for name in unused_names:
            if matches := difflib.get_close_matches(name, unknown_placeholders, 1, MISSPELLING_SIMILARITY):
                raise CommandError(f"the command has {{{matches[0]}}}, but the variable is named {name}")
        return unused_names


def _format_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_format_value, value))
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def _convert_for_json(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)


def _expand_template(template: str, named_values: Mapping[str, Any]) -> list[str]:
    """Return the arguments that one template stands for. Braces around any other text are kept."""
    full_match = PLACEHOLDER.fullmatch(template)
    if not full_match or full_match[1] not in named_values:
        return [PLACEHOLDER.sub(lambda match: _format_value(named_values.get(match[1], match[0])), template)]
    value = named_values[full_match[1]]
    items = value if isinstance(value, list | tuple) else [value]
    return [text for text in map(_format_value, items) if text]


def _find_named_files(arguments: Iterable[str]) -> list[Path]:
    """Return the regular files that the arguments, or words within them, name."""
    names: list[str] = []
    for argument in arguments:
        names += [argument, argument.partition("=")[2], *PATH_SEPARATORS.split(argument)]
        if re.match(r"-\w.", argument):  # a short option with its value attached
            names.append(argument[2:])
        with suppress(ValueError):  # the quotes are unbalanced, so it is not a shell script
            names += shlex.split(argument)
    return [Path(name) for name in dict.fromkeys(map(os.path.expanduser, names)) if os.path.isfile(name)]


def _run_program(arguments: list[str], input_text: str) -> str:
    """Return the end of the program's standard output, or raise CommandError if it fails."""
    # With a pipe, reading would wait for any process that the program leaves running.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        status = subprocess.run(arguments, input=input_text.encode(), stdout=stdout, stderr=stderr).returncode
        if status:
            cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise CommandError(f"{shlex.join(arguments)} {cause}\n{_read_tail(stderr, MAX_QUOTED_ERROR_BYTES)}".strip())
        return _read_tail(stdout, MAX_OUTPUT_BYTES)


def _read_tail(stream: IO[bytes], byte_count: int) -> str:
    """Return the last bytes as text, without colours and with ASCII minus signs."""
    stream.seek(max(0, os.fstat(stream.fileno()).st_size - byte_count))
    return ANSI_ESCAPE.sub("", stream.read().decode("utf-8-sig", "replace")).replace("\N{MINUS SIGN}", "-")


def _parse_last_line(output: str, command_line: str) -> float:
    line = (output.strip().splitlines() or [""])[-1]
    if number := find_single_number(line):
        return parse_measurement(line, *number.span())
    advice = "; pass a pattern to select the value" if line else ""
    raise CommandError(f"the last line that {command_line} printed must hold one number, but is {line!r:.200}{advice}")


def _parse_last_match(pattern: re.Pattern[str], output: str, command_line: str) -> float:
    matches = list(pattern.finditer(output))
    if matches:
        with suppress(ValueError):
            return parse_measurement(output, *matches[-1].span(min(1, pattern.groups)))
    outcome = f"matches {matches[-1][0]!r:.200}" if matches else "matches nothing"
    raise CommandError(f"the pattern {pattern.pattern!r} {outcome} in the output of {command_line}, not a number")
