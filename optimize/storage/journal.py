"""An append-only JSON Lines file: a header that names the format, and then one line for each record."""

import errno
import fcntl
import json
import math
import os
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from graphmodels.utils.atomic import open_atomic
from graphmodels.utils.paths import PathLike

type Record = dict[str, Any]

# Version 1 has a blank second line, no final line break, and the constants NaN and Infinity. Version 2 is strict.
VERSION = 2
# The operating system receives each record at once. This bounds the cost of fsync for a cheap objective.
SYNC_INTERVAL_SECONDS = 1.0
MAX_HEADER_BYTES = 200

_open_journals: weakref.WeakSet[Journal] = weakref.WeakSet()


def _close_journals_after_fork() -> None:
    """Release the inherited descriptors, so that a forked child that outlives the run does not hold the lock."""
    for journal in list(_open_journals):
        journal._close_descriptor()


os.register_at_fork(after_in_child=_close_journals_after_fork)


class Journal:
    """A locked, append-only file of JSON records.

    An existing file is not modified before the first `append`. That call upgrades a file of version 1, and removes a
    last line that a killed process left incomplete. Non-finite floats are stored as "inf", "-inf" and "nan".

    Parameters
    ----------
    path : path-like
        The file, which is created if it does not exist.
    content_type : str
        What the records are, such as "evaluations". A file of another type is rejected.
    exclusive : bool
        Whether to reject a file that another journal has open.
    """

    def __init__(self, path: PathLike, content_type: str, *, exclusive: bool = False) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be a path, not {path!r}")
        self.path = Path(path).expanduser().absolute()
        self._content_type = content_type
        self._lock_mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
        self._last_sync_time = time.monotonic()
        self._has_appended = False
        self._open_descriptor()
        try:
            self._version = self._read_version()
        except BaseException:
            self.close()
            raise

    def _open_descriptor(self) -> None:
        self._descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
        self._close_descriptor = weakref.finalize(self, os.close, self._descriptor)
        _open_journals.add(self)
        if not self._acquire_lock(self._lock_mode):
            self._close_descriptor()
            raise ValueError(f"checkpoint={os.fspath(self.path)!r} is in use by another run")

    def _acquire_lock(self, mode: int) -> bool:
        """Return False if another process holds a conflicting lock."""
        try:
            fcntl.flock(self._descriptor, mode | fcntl.LOCK_NB)
        except OSError as error:
            # Lustre, some NFS mounts and FUSE file systems have no flock. The run then proceeds without a lock.
            return not isinstance(error, BlockingIOError)
        return True

    def _get_header(self, version: int) -> bytes:
        return json.dumps({"format": f"graphmodels-eda {self._content_type}", "version": version}).encode() + b"\n"

    def _read_version(self) -> int:
        prefix = os.pread(self._descriptor, MAX_HEADER_BYTES, 0)
        expected_header = self._get_header(VERSION)
        if expected_header.startswith(prefix):
            self._write_bytes(expected_header[len(prefix) :])
            return VERSION
        header = _parse_record(prefix.partition(b"\n")[0])
        if header.get("format") != _parse_record(expected_header)["format"]:
            raise ValueError(
                f"checkpoint={os.fspath(self.path)!r} is not a checkpoint of {self._content_type}. "
                "Pass a different path."
            )
        if header.get("version") not in range(1, VERSION + 1):
            raise ValueError(f"checkpoint={os.fspath(self.path)!r} is from a newer release. Upgrade graphmodels-eda.")
        return int(header["version"])

    def __iter__(self) -> Iterator[Record]:
        with self.path.open("rb") as stream:
            stream.readline()
            yield from filter(None, map(_parse_record, stream))

    def _write_bytes(self, data: bytes) -> None:
        while data:
            data = data[os.write(self._descriptor, data) :]

    def _repair_file(self) -> None:
        """Make the existing content strict JSON Lines of the current version."""
        size = os.fstat(self._descriptor).st_size
        ends_with_newline = os.pread(self._descriptor, 1, max(0, size - 1)) in (b"", b"\n")
        if ends_with_newline and self._version == VERSION:
            return
        if not self._acquire_lock(fcntl.LOCK_EX):
            # Another experiment has the file open, and would go on appending to the replaced one.
            self._acquire_lock(self._lock_mode)
            if not ends_with_newline:
                self._write_bytes(b"\n")
            return
        with open_atomic(self.path, compress=False) as stream:
            stream.write(self._get_header(VERSION))
            stream.writelines(map(_serialize_record, self))
        self._close_descriptor()
        self._open_descriptor()

    def append(self, records: Iterable[Record]) -> None:
        """Write the records with one system call."""
        if not self._has_appended:
            self._repair_file()
            self._has_appended = True
        self._write_bytes(b"".join(map(_serialize_record, records)))
        if time.monotonic() - self._last_sync_time > SYNC_INTERVAL_SECONDS:
            self._sync_file()

    def _sync_file(self) -> None:
        try:
            os.fsync(self._descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # the file system has no fsync
                raise
        self._last_sync_time = time.monotonic()

    def close(self) -> None:
        """Sync the file to disk and release the lock."""
        try:
            if self._has_appended and self._close_descriptor.alive:
                self._sync_file()
        finally:
            self._close_descriptor()


def _encode_non_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _encode_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_encode_non_finite, value))
    if isinstance(value, float) and not math.isfinite(value):
        return str(float(value))
    return value


def _serialize_record(record: Record) -> bytes:
    try:
        line = json.dumps(record, separators=(",", ":"), allow_nan=False)
    except ValueError:
        line = json.dumps(_encode_non_finite(record), separators=(",", ":"))
    return line.encode() + b"\n"


def _parse_record(line: bytes) -> Record:
    """Return an empty record for a line that is blank or incomplete."""
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line), dict):
            return record
    return {}
