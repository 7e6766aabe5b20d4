"""Writing tables, and writing any file atomically."""

import gzip
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import polars as pl

from densitas.errors import DensitasError
from densitas.io.formulas import defused

_ROWS_A_WRITE = 100_000


def write_batches(frames: Iterable[pl.DataFrame], path: Path) -> int:
    """Write frames with the same columns as one file, in the format that its extension names. Returns the rows."""
    is_packed = path.suffix.lower() == ".gz"
    suffix = (path.with_suffix("") if is_packed else path).suffix.lower()
    rows = 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal rows
        for frame in frames:
            rows += frame.height
            yield frame

    with atomic_write(path) as file:
        if suffix in (".parquet", ".pq"):
            _write_parquet(counted(), file, path.resolve().parent if path.is_file() or not path.exists() else None)
            return rows
        if suffix in (".jsonl", ".ndjson", ".json"):
            parts: Iterator[bytes] = (piece.write_ndjson().encode() for piece in _pieces(counted()))
        else:
            parts = csv_bytes(counted(), "\t" if suffix == ".tsv" else ",")
        file.writelines((gzip.compress(part, 6, mtime=0) for part in parts) if is_packed else parts)
    return rows


def _write_parquet(frames: Iterator[pl.DataFrame], file: BinaryIO, folder: Path | None) -> None:
    """Polars cannot append to a Parquet file, so batches wait on disk until it can stream them into one."""
    first, second = next(frames, pl.DataFrame()), next(frames, None)
    try:
        if second is None:
            first.write_parquet(file)
            return
        with tempfile.TemporaryDirectory(prefix=".densitas-", dir=folder) as scratch:
            scans = []
            for index, frame in enumerate(chain([first, second], frames)):
                frame.write_parquet(part := Path(scratch, str(index)), compression="lz4")
                scans.append(pl.scan_parquet(part, glob=False))
            pl.concat(scans, how="vertical_relaxed", parallel=False).sink_parquet(file)
    except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
        raise OSError(str(error).partition("\n")[0]) from error


def _pieces(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    for frame in frames:
        for start in range(0, max(frame.height, 1), _ROWS_A_WRITE):
            yield frame.slice(start, _ROWS_A_WRITE)


def csv_bytes(frames: pl.DataFrame | Iterable[pl.DataFrame], separator: str = ",") -> Iterator[bytes]:
    """The frames as one CSV, in pieces. Text that a spreadsheet would run as a formula gets a leading quote."""
    for index, piece in enumerate(_pieces([frames] if isinstance(frames, pl.DataFrame) else frames)):
        for name, dtype in piece.schema.items():
            if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
                raise DensitasError(f"Column {name!r} holds {dtype}, which CSV cannot. Write a .parquet file instead.")
        piece = piece.with_columns(pl.col(pl.Duration).dt.total_microseconds() / 1e6)
        gap = '""' if piece.width == 1 else ""  # or the row would be a blank line
        yield defused(piece).write_csv(include_header=not index, separator=separator, null_value=gap).encode()


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` only once it is complete, so that a failure leaves what was there."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DensitasError(
            f"Cannot write {path}: {error.strerror or error}. Free some space, or choose another path."
        ) from error
