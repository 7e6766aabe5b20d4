"""A file, a pipe or standard input as bytes that can be read more than once."""

import gzip
import io
import os
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, cast

lazy import chardet

from densitas.errors import DensitasError

SAVE_AS = "Save the table as CSV, Excel, Parquet or JSON Lines."
_SIGNATURES = {
    "parquet": rb"PAR1[\x00-\x1f]",
    "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "foreign": rb"%PDF-|\x89PNG|\xff\xd8\xff|SQLite format|ARROW1|\x93NUMPY|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
}
# Given more to choose from, the library takes a few Western accents for Cyrillic or Chinese.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_BYTES_FOR_THE_ENCODING = 1 << 22


def expanded(path: str | os.PathLike[str]) -> Path:
    """The path with ~ as the home folder. A name such as ~data.csv, which is no user's, stays as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111, since pathlib's raises


@dataclass(frozen=True)
class RawFile:
    name: str
    content: Path | bytes

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> RawFile:
        if os.fspath(path) == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise DensitasError("Nothing is piped to standard input. Pipe a table in, or name a file.")
            return cls("standard input", sys.stdin.buffer.read())
        file = expanded(path)
        return cls(os.fspath(path), file if file.is_file() else file.read_bytes())

    def _stored(self) -> IO[bytes]:
        return self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content)

    @cached_property
    def is_packed(self) -> bool:
        with self._stored() as file:
            return file.read(2) == b"\x1f\x8b"

    def open(self) -> IO[bytes]:
        if not self.is_packed:
            return self._stored()
        return cast(IO[bytes], gzip.open(self.content if isinstance(self.content, Path) else self._stored()))

    def read(self, size: int = -1) -> bytes:
        with self.open() as file:
            return file.read(size)

    def whole(self) -> Any:
        """The path if a library can read it as it is, or else the bytes."""
        if isinstance(self.content, Path) and not self.is_packed and str(path := self.content.absolute()).isprintable():
            return path  # Polars takes no name that is not Unicode
        return self.read()

    @cached_property
    def kind(self) -> str:
        """Known by the first bytes, since a pipe has no extension and a file's may be wrong."""
        start = self.read(16)
        return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start)), "text")

    def encoding(self) -> str:
        with self.open() as file:
            start = file.read(_BYTES_FOR_THE_ENCODING) + file.readline(_BYTES_FOR_THE_ENCODING)
        found = chardet.detect(start, max_bytes=2 * _BYTES_FOR_THE_ENCODING, include_encodings=_ENCODINGS)["encoding"]
        return "utf-8" if found in (None, "ascii") else found

    def text(self, encoding: str, errors: str = "strict") -> IO[str]:
        return io.TextIOWrapper(self.open(), encoding, errors, newline="")
