"""Atomic file output, used by every writer."""

import errno
import os
import secrets
import signal
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

from graphmodels.utils.compression import compress_into
from graphmodels.utils.paths import PathLike

DESCRIPTOR_DIRECTORY = Path("/proc/self/fd")
TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def _is_stream(path: Path) -> bool:
    """Return whether `path` is a device, a pipe or an inherited descriptor, which renaming cannot replace."""
    is_descriptor = path.parent in (Path("/dev"), Path("/dev/fd"), DESCRIPTOR_DIRECTORY)
    return path.exists() and (is_descriptor or not path.is_file())


def check_output_path(path: PathLike, input_paths: Iterable[Path | None] = ()) -> None:
    """Raise OSError if `open_atomic` cannot write to `path`, and ValueError if that would replace an input."""
    output_path = Path(path)
    directory = output_path.resolve().parent
    with suppress(FileNotFoundError):
        output_path.stat()  # reports a name that is too long, a symlink loop, or a file used as a directory
    if output_path.is_dir() or os.fspath(path).endswith(os.sep):
        raise OSError(errno.EISDIR, "cannot write there: the path is a directory", os.fspath(path))
    if output_path.exists() and not os.access(output_path, os.W_OK):
        raise OSError(errno.EACCES, "cannot write there: the file is read-only", os.fspath(path))
    if output_path.is_file() and any(other and other.exists() and other.samefile(path) for other in input_paths):
        raise ValueError(f"{output_path}: the output would replace an input; give a different path")
    if _is_stream(output_path):
        return
    if not directory.is_dir():
        raise OSError(errno.ENOENT, f"cannot write there: directory {directory} does not exist", os.fspath(path))
    if not os.access(directory, os.W_OK | os.X_OK):
        raise OSError(errno.EACCES, f"cannot write there: directory {directory} is not writable", os.fspath(path))


@contextmanager
def _remove_on_exit(path: Path) -> Iterator[None]:
    """Remove `path` when the block exits, or when a signal with the default handler terminates the process."""

    def handle_termination(signal_number: int, _frame: object) -> None:
        path.unlink(missing_ok=True)
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    signals = [
        signum for signum in TERMINATION_SIGNALS if is_main_thread and signal.getsignal(signum) == signal.SIG_DFL
    ]
    try:
        for signum in signals:
            signal.signal(signum, handle_termination)
        yield
    finally:
        path.unlink(missing_ok=True)
        for signum in signals:
            signal.signal(signum, signal.SIG_DFL)


def _open_unnamed_file(directory: Path) -> IO[bytes] | None:
    """Open a file with no directory entry, or return None where the platform or the file system has none.

    The kernel frees it if the process dies, which also covers SIGKILL and threads that cannot set a signal handler.
    """
    if hasattr(os, "O_TMPFILE") and DESCRIPTOR_DIRECTORY.is_dir():
        with suppress(OSError):
            return open(os.open(directory, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


@contextmanager
def _open_replacement(target: Path) -> Iterator[IO[bytes]]:
    """Yield a temporary file in the directory of `target`, and rename it to `target` if the block succeeds."""
    temporary_path = target.with_name(f".{secrets.token_hex(8)}.tmp")
    with _remove_on_exit(temporary_path):
        unnamed_file = _open_unnamed_file(target.parent)
        with unnamed_file or open(temporary_path, "xb") as file:
            if target.exists():
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed_file:
                os.link(DESCRIPTOR_DIRECTORY / str(file.fileno()), temporary_path, follow_symlinks=True)
        os.replace(temporary_path, target)


@contextmanager
def open_atomic(path: PathLike, *, compress: bool = True) -> Iterator[IO[bytes]]:
    """Open a stream whose content replaces `path` if the block exits without an error.

    Parameters
    ----------
    path : str or path-like
        The output file. A device or a pipe is written directly.
    compress : bool, default=True
        Whether an extension such as ``.gz`` selects a compression.

    Yields
    ------
    file object
        A binary stream.
    """
    check_output_path(path)
    output_path = Path(path)
    try:
        with (
            open(path, "ab") if _is_stream(output_path) else _open_replacement(output_path.resolve()) as file,
            compress_into(file, output_path) if compress else nullcontext(file) as stream,
        ):
            yield stream
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


def write_text(chunks: Iterable[str], path: PathLike) -> None:
    """Write `chunks` atomically, as UTF-8."""
    with open_atomic(path) as stream:
        stream.writelines(chunk.encode(errors="backslashreplace") for chunk in chunks)
