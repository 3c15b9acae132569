"""Compression, chosen by a file's extension."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

# zlib's default level: gzip.open's default, 9, is several times slower for files a few percent smaller.
GZIP_LEVEL = 6
CODECS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": zstd.open}
DECOMPRESSION_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in (*CODECS, ".zip")


def get_format_suffix(path: Path) -> str:
    """Return the lower-case extension under any compression extension: ".csv" for `a.CSV.gz`."""
    return Path(path.stem if is_compressed(path) else path).suffix.lower()


@contextmanager
def open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    """Open `path` for reading. Corrupt compressed data raises ValueError, whose message omits the path."""
    suffix = path.suffix.lower()
    with open(path, "rb") as file:
        if not is_compressed(path):
            yield file
            return
        try:
            if not file.peek(1):  # gzip would read this as no data
                raise EOFError("it is empty")
            with CODECS[suffix](file, "rb") if suffix in CODECS else _open_zip_member(file) as stream:
                yield stream
        except DECOMPRESSION_ERRORS as error:
            raise ValueError(f"the file is damaged, or is not what its extension says: {error}") from None


def _open_zip_member(file: IO[bytes]) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise ValueError(f"the archive holds {len(names)} files, expected 1")
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # encryption, or an unsupported compression method
            raise ValueError(f"the archive cannot be read: {error}") from None


@contextmanager
def compress_into(file: IO[bytes], path: Path) -> Iterator[IO[bytes]]:
    """Wrap `file` in the compressor that the extension of `path` names, if any. `file` is left open."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with (
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(path.stem, "w", force_zip64=True) as stream,
        ):
            yield stream
    elif suffix == ".gz":  # `filename` keeps the temporary file's name out of the gzip header
        with gzip.GzipFile(path.name, "wb", GZIP_LEVEL, file) as gzip_stream:
            yield gzip_stream  # type: ignore[misc]
    elif suffix in CODECS:
        with CODECS[suffix](file, "wb") as stream:
            yield stream
    else:
        yield file
