"""Error reporting and exit statuses, shared by the `graphmodels` and `eda` commands."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import TextIO

INVALID_INPUT_STATUS = 2  # as in argparse
# A shell reports 128 plus the number of the signal: SIGINT and SIGPIPE.
INTERRUPTED_STATUS = 130
BROKEN_PIPE_STATUS = 141


def _discard_output(stream: TextIO) -> None:
    """Redirect a broken stream to the null device, so that flushing it at exit succeeds."""
    with open(os.devnull, "wb") as null_device:
        os.dup2(null_device.fileno(), stream.fileno())


def print_message(message: str) -> None:
    """Print to standard error. If that is closed, the command continues."""
    try:
        print(message, file=sys.stderr, flush=True)
    except OSError:
        _discard_output(sys.stderr)


def run_subcommand(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    """Call the chosen subcommand's `action`, and return the exit status. Invalid input prints one error message."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # the process started with this descriptor closed
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    arguments = parser.parse_args(argv)
    try:
        arguments.action(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as head, closed the pipe
        _discard_output(sys.stdout)
        return BROKEN_PIPE_STATUS
    except KeyboardInterrupt:
        return INTERRUPTED_STATUS
    except (ValueError, MemoryError, OSError) as error:
        message = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print_message(f"{parser.prog}: error: {message}")
        return INVALID_INPUT_STATUS
    return 0
