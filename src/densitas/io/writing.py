"""Writing tables."""

import gzip
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import polars as pl

from densitas.errors import DensitasError
from densitas.io.destinations import atomic_write, descriptor_of
from densitas.io.formulas import defused
from densitas.io.stacking import common_type

_ROWS_A_WRITE = 100_000
_PARQUET, _JSON_LINES = (".parquet", ".pq"), (".jsonl", ".ndjson")


def _format_of(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).suffix.lower()


def keeps_types(path: Path | None) -> bool:
    """Whether the format that `path` names tells numbers from text."""
    return path is not None and _format_of(path) in (*_PARQUET, *_JSON_LINES, ".json")


def write_batches(frames: Iterable[pl.DataFrame], path: Path) -> int:
    """Write frames with the same columns as one file, in the format that its extension names. Returns the rows."""
    is_packed, suffix, rows = path.suffix.lower() == ".gz", _format_of(path), 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal rows
        for frame in frames:
            rows += frame.height
            yield frame

    with atomic_write(path) as file:
        if suffix in _PARQUET:
            _write_parquet(counted(), file, _scratch_folder(path), is_packed)
            return rows
        if suffix in _JSON_LINES:
            parts: Iterator[bytes] = (_for_json(piece).write_ndjson().encode() for piece in _pieces(counted()))
        elif suffix == ".json":
            parts = _json_array(counted())
        else:
            parts = csv_bytes(counted(), "\t" if suffix == ".tsv" else ",")
        file.writelines((gzip.compress(part, 6, mtime=0) for part in parts) if is_packed else parts)
    return rows


def _for_json(frame: pl.DataFrame) -> pl.DataFrame:
    for name, dtype in frame.schema.items():
        if dtype in (pl.Binary, pl.Object):
            raise DensitasError(f"Column {name!r} holds {dtype}, which JSON cannot. Write a .parquet file instead.")
    return frame


def _json_array(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    yield b"["
    for index, piece in enumerate(piece for piece in _pieces(frames) if piece.height):
        yield b"," * bool(index) + _for_json(piece).write_json()[1:-1].encode()
    yield b"]\n"


def _scratch_folder(path: Path) -> Path | None:
    """The output's own disk has room for the table, where the system's temporary folder may not."""
    is_plain = descriptor_of(path) is None and (path.is_file() or not path.exists())
    return path.resolve().parent if is_plain and os.access(path.resolve().parent, os.W_OK) else None


def _write_parquet(frames: Iterator[pl.DataFrame], file: BinaryIO, folder: Path | None, is_packed: bool) -> None:
    """Polars cannot append to a Parquet file, so batches wait on disk until it can stream them into one."""
    first, second = next(frames, pl.DataFrame()), next(frames, None)
    try:
        if second is None and not is_packed:
            first.write_parquet(file)
            return
        with tempfile.TemporaryDirectory(prefix=".densitas-", dir=folder) as scratch:
            whole = _spooled(chain([first], [] if second is None else [second], frames), Path(scratch))
            if not is_packed:
                whole.sink_parquet(file)
                return
            whole.sink_parquet(unpacked := Path(scratch, "whole"))
            with unpacked.open("rb") as source, gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                shutil.copyfileobj(source, packed)
    except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
        raise OSError(str(error).partition("\n")[0]) from error


def _spooled(frames: Iterable[pl.DataFrame], folder: Path) -> pl.LazyFrame:
    """The frames as one, each column in a type that suits all the batches in which it has values."""
    scans, dtypes = [], dict[str, list[pl.DataType]]()
    for index, frame in enumerate(frames):
        frame.write_parquet(part := folder / str(index), compression="lz4")
        empty = {series.name for series in frame if series.null_count() == len(series)}
        scans.append((pl.scan_parquet(part, glob=False), empty))
        for name, dtype in frame.schema.items():
            dtypes.setdefault(name, []).extend([] if name in empty else [dtype])
    common = {name: common_type(name, kinds or [frame.schema[name]]) for name, kinds in dtypes.items()}
    parts = [
        scan.with_columns(
            (pl.lit(None, dtype) if name in empty else pl.nth(j).cast(dtype)).alias(name)
            for j, (name, dtype) in enumerate(common.items())
        )
        for scan, empty in scans
    ]
    return pl.concat(parts, parallel=False)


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
        absent = '""' if piece.width == 1 else ""  # or the row would be a blank line
        yield defused(piece).write_csv(include_header=not index, separator=separator, null_value=absent).encode()
