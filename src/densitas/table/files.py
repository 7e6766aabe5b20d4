"""Reading and writing tables, and writing any file atomically."""

import csv
import io
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from densitas.errors import DensitasError

_PARQUET = (".parquet", ".pq")
_SEPARATORS = ",;\t"
_FORMULA = r"'*[-+=@\t\r]."
_ROWS_A_WRITE = 100_000


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in _PARQUET


def read_table(path: Path) -> pl.DataFrame:
    """A Parquet file with its types, or a CSV file as text: what a column means is the schema's to say."""
    try:
        with path.open("rb") as file:
            return pl.read_parquet(file) if is_parquet(path) else _read_csv(file, path)
    except OSError as error:
        raise DensitasError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except pl.exceptions.NoDataError as error:
        raise DensitasError(f"{path} is empty. It needs a header and some rows.") from error
    except (pl.exceptions.PolarsError, csv.Error) as error:
        cause = str(error).splitlines()[0]
        raise DensitasError(f"Cannot read {path}: {cause}. Save it as UTF-8 CSV or as Parquet.") from error


def _read_csv(file: BinaryIO, path: Path) -> pl.DataFrame:
    head = io.StringIO(file.read(1 << 16).decode("utf-8-sig", "replace").lstrip("\r\n"), newline="").readline()
    if "\0" in head or "\ufffd" in head[:-1]:
        raise DensitasError(f"{path} is not UTF-8 text. Save it as UTF-8 CSV or as Parquet.")
    headers = {mark: next(csv.reader([head], delimiter=mark), []) for mark in _SEPARATORS}
    separator = max(headers, key=lambda mark: len(headers[mark]))
    names = [name.strip() for name in headers[separator]]
    check_distinct([name for name in names if name])
    if any(names) and pl.Series(names).cast(pl.Float64, strict=False).is_not_null().all() and not _count_up(names):
        raise DensitasError(f"The first line of {path} holds numbers. Add a header line that names the columns.")
    file.seek(0)
    frame = pl.read_csv(file, separator=separator, infer_schema=False)
    if frame.width == len(names):
        frame.columns = [name or f"column {place + 1}" for place, name in enumerate(names)]
    # Undo the quote with which `csv_bytes` keeps text from running as a formula.
    frame = frame.select(pl.all().str.replace(f"^'({_FORMULA})", "${1}"))
    return frame.rename(lambda name: re.sub(f"^'({_FORMULA})", r"\1", name))


def write_table(frame: pl.DataFrame, path: Path) -> None:
    with atomic_write(path) as file:
        if is_parquet(path):
            frame.write_parquet(file)
        else:
            file.writelines(csv_bytes(frame, "\t" if path.suffix.lower() == ".tsv" else ","))


def csv_bytes(frame: pl.DataFrame, separator: str = ",") -> Iterator[bytes]:
    """The frame as CSV, in pieces. Text that a spreadsheet would run as a formula gets a leading quote."""
    texts = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    risky = texts.str.contains(f"^{_FORMULA}") & texts.cast(pl.Float64, strict=False).is_null()
    safe = frame.with_columns(pl.when(risky).then(texts.str.replace("^", "'")).otherwise(texts).name.keep())
    safe = safe.rename(lambda name: re.sub(f"^({_FORMULA})", r"'\1", name))
    for start in range(0, max(safe.height, 1), _ROWS_A_WRITE):
        yield safe.slice(start, _ROWS_A_WRITE).write_csv(include_header=not start, separator=separator).encode()


def _count_up(names: list[str]) -> bool:
    """Whether numbers are positions or years, and so a header after all."""
    return names == ["0"] or (
        len(names) > 1 and names[0].isdigit() and names == [str(int(names[0]) + i) for i in range(len(names))]
    )


def check_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise DensitasError(f"Two columns are named {repeated!r}. Rename one of them.")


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
    except OSError as error:
        raise DensitasError(f"Cannot write {path}: {error.strerror or error}. Choose another path.") from error
