"""A reader of whitespace-separated text files, whose errors name the file, the line and the cause."""

import io
import math
import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cython_ext.containers.arrays import Floats, Integers
from cython_ext.encoding.tokens import scan_tokens
from cython_ext.runtime.resources import require_memory
from graphmodels.utils.compression import open_decompressed
from graphmodels.utils.paths import PathLike

# Describes an expected token in an error message. A function gets the token's position among those being parsed.
type Description = str | Callable[[int], str]

BYTES_PER_CHARACTER = 16  # the memory of the token arrays in the worst case: tokens of one character
CHUNK_LENGTH = 2**22  # characters read between checks of the memory limit
MAX_QUOTED_LENGTH = 40  # characters of the file that an error message quotes
_TOKEN = re.compile(rb"[^\s#]*")


def _read_normalized_text(path: Path) -> bytes:
    """Return the decompressed file as UTF-8, with Unix line breaks and ASCII whitespace."""
    chunks = []
    length = 0
    try:
        with open_decompressed(path) as stream, io.TextIOWrapper(stream, "utf-8-sig", "replace") as text:
            while chunk := text.read(CHUNK_LENGTH):
                length += len(chunk)
                require_memory(BYTES_PER_CHARACTER * length, f"Reading {path}")
                if not chunk.isascii():
                    chunk = re.sub(r"[^\S\n]", " ", chunk)
                chunks.append(chunk.encode())
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return b"".join(chunks)


def _describe_token(description: Description, position: int) -> str:
    return description if isinstance(description, str) else description(position)


class TokenReader:
    """The tokens of a file, and a cursor over them.

    The `read_*` and `consume_*` methods advance the cursor; the `parse_*` methods take token indices. No array is
    allocated from a count in the file before that many tokens are known to exist.

    Parameters
    ----------
    path : str or path-like
        The file, which is decompressed according to its extension.
    comments : str, default=""
        Characters that start a comment at the beginning of a line. ``#`` starts one anywhere.

    Attributes
    ----------
    values : ndarray of float
        The value of each token, or NaN if it is not a number.
    line_numbers : ndarray of int
        The line of each token.
    position, end : int
        The index of the next token, and the index at which reading stops.
    """

    def __init__(self, path: PathLike, comments: str = "") -> None:
        self.path = path
        self._data = _read_normalized_text(Path(path))
        if b"\0" in self._data:
            raise ValueError(f"{os.fspath(path)}, line 1: this is not plain text: decompress it, or save it as UTF-8")
        self._offsets, self.line_numbers, self.values, self._is_integer = scan_tokens(self._data, comments.encode())
        self.position = 0
        self.end = len(self.values)

    @property
    def remaining_count(self) -> int:
        return self.end - self.position

    @property
    def ends_with_line_break(self) -> bool:
        return self._data.endswith(b"\n")

    def get_token(self, index: int) -> str:
        return _TOKEN.match(self._data, self._offsets[index])[0].decode()  # type: ignore[index]

    def get_first_bytes(self, indices: Integers) -> Integers:
        """Return the first byte of each of these tokens."""
        return np.frombuffer(self._data, np.uint8)[self._offsets[indices]]

    def create_error(self, cause: str, index: int | None = None) -> ValueError:
        """Return an error at the line of token `index`, by default the last token read."""
        if index is None:
            index = self.position - 1
        line = self.line_numbers[max(0, index)] if len(self.line_numbers) else 1
        return ValueError(f"{os.fspath(self.path)}, line {line}: {cause}")

    def create_token_error(self, expected: str, index: int, count: int = 1) -> ValueError:
        """Return an error that quotes `count` tokens from `index` on."""
        quoted_count = min(count, MAX_QUOTED_LENGTH // 2 + 1)
        actual = " ".join(map(self.get_token, range(index, index + quoted_count)))
        if len(actual) > MAX_QUOTED_LENGTH:
            actual = actual[:MAX_QUOTED_LENGTH] + "..."
        return self.create_error(f"expected {expected}, but found {actual!r}", index)

    def consume_token(self, description: str) -> int:
        """Advance past one token, and return its index."""
        if not self.remaining_count:
            raise self.create_error(f"the file ends where {description} should be")
        self.position += 1
        return self.position - 1

    def consume_line(self, description: str, *token_counts: int) -> range:
        """Advance past a line, which must have one of `token_counts` tokens, and return their indices."""
        start = self.consume_token(description)
        self.position = min(self.end, int(np.searchsorted(self.line_numbers, self.line_numbers[start], "right")))
        if self.position - start not in token_counts:
            raise self.create_token_error(description, start, self.position - start)
        return range(start, self.position)

    def check_end(self, last_item: str) -> None:
        """Raise ValueError if any token follows what `last_item` describes."""
        if self.remaining_count:
            raise self.create_token_error(f"the end of the file after {last_item}", self.position)

    def check_integers(
        self, indices: Integers, description: Description, minimum: int, maximum: float = math.inf
    ) -> Floats:
        """Check that the tokens are integers within the bounds, and return them as floats, rounded above 2⁵³."""
        values = self.values[indices]
        is_valid = self._is_integer[indices] & (minimum <= values) & (values <= maximum)
        if is_valid.all():
            return values
        position = int(is_valid.argmin())
        index = int(indices[position])
        name = _describe_token(description, position)
        if math.isnan(values[position]) and not self._is_integer[index]:
            raise self.create_token_error(name, index)
        if not self._is_integer[index]:
            raise self.create_token_error(f"{name}, a whole number", index)
        bounds = f"at least {minimum:,}" if maximum == math.inf else f"between {minimum:,} and {maximum:,}"
        raise self.create_error(f"{name} must be {bounds}, not {self.get_token(index)}", index)

    def parse_integers(self, indices: Integers, description: Description, minimum: int, maximum: int) -> Integers:
        return self.check_integers(indices, description, minimum, maximum).astype(np.int64)

    def parse_integer(self, index: int, description: str, minimum: int = 0, maximum: float = math.inf) -> int:
        """Return one token as an exact integer of any size."""
        self.check_integers(np.array([index]), description, minimum, maximum)
        return int(self.get_token(index))

    def read_integer(self, description: str, minimum: int = 0, maximum: float = math.inf) -> int:
        return self.parse_integer(self.consume_token(description), description, minimum, maximum)

    def read_integers(self, count: int, description: Callable[[int], str], minimum: int, maximum: int) -> Integers:
        indices = np.arange(self.position, self.position + min(count, self.remaining_count))
        integers = self.parse_integers(indices, description, minimum, maximum)
        self.position += len(integers)
        if len(integers) < count:
            self.consume_token(description(len(integers)))  # raises, since the file has ended
        return integers

    def parse_floats(self, indices: Integers, description: Description) -> Floats:
        """Return the values of the tokens, which must be finite numbers."""
        values = self.values[indices]
        is_finite = np.isfinite(values)
        if not is_finite.all():
            position = int(is_finite.argmin())
            expected = f"{_describe_token(description, position)}, a finite number"
            raise self.create_token_error(expected, int(indices[position]))
        return values
