"""The model file: a zip of one JSON document and raw arrays. docs/model-files.md has the format."""

import json
import math
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import Field, fields, is_dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from densitas import __version__
from densitas.core.migrations import from_version_1
from densitas.core.registry import REGISTERED, USER_PREFIX, class_of, tag_of
from densitas.core.validation import check
from densitas.errors import DensitasError, DensitasWarning
from densitas.io.destinations import MODEL_DOCUMENT, atomic_write, check_model_destination
from densitas.io.limits import LARGEST_DOCUMENT, LARGEST_MODEL
from densitas.io.source import expanded

FORMAT_VERSION = 3
_IN_MEMORY = 1 << 26  # bytes of an archive, past which it waits on disk


def write(value: Any, path: Path) -> None:
    check_model_destination(path := expanded(path))
    arrays: dict[int, tuple[int, np.ndarray[Any, Any]]] = {}  # by identity, since laws share parts
    document = {
        "format": "densitas",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "model": _plain(value, arrays),
    }
    if rows := _rows_held(value):
        warnings.warn(
            f"{path} holds {rows:,} training rows, as the centres of a kernel density, and anyone with the file can "
            "read them. Share it only where you would share the data, or fit without that candidate.",
            DensitasWarning,
            stacklevel=3,
        )
    # A zip is written with seeks, which a file that the shell appends to would not obey.
    with atomic_write(path) as file, tempfile.SpooledTemporaryFile(_IN_MEMORY) as spool:
        with zipfile.ZipFile(spool, "w") as archive:
            archive.writestr(
                zipfile.ZipInfo(MODEL_DOCUMENT), json.dumps(document, allow_nan=False), zipfile.ZIP_DEFLATED
            )
            for index, array in arrays.values():
                with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
            _check_size(archive, path)  # or the file could never be opened
        spool.seek(0)
        shutil.copyfileobj(spool, file)


def _rows_held(value: Any) -> int:
    """The most training rows that any saved part holds. A law that holds some says how many in `rows_held`."""
    if isinstance(value, Mapping):
        value = list(value.values())
    elif is_dataclass(value):
        own = getattr(value, "rows_held", 0)
        return own or _rows_held([getattr(value, entry.name) for entry in _saved_fields(value)])
    return max(map(_rows_held, value), default=0) if isinstance(value, tuple | list) else 0


def read(path: Path) -> Any:
    path = expanded(path)
    try:
        with zipfile.ZipFile(path if path.is_file() else _piped(path)) as archive:
            _check_size(archive, path)
            with archive.open(MODEL_DOCUMENT) as member:
                document = json.loads(member.read(LARGEST_DOCUMENT))
            if document["format"] != "densitas":
                raise ValueError("another program's file")
            if document["version"] > FORMAT_VERSION:
                raise _RefusalError(
                    f"{path} has format version {document['version']}, and densitas {__version__} reads up to "
                    f"{FORMAT_VERSION}. Upgrade densitas to open this newer file."
                )
            model = from_version_1(document["model"]) if document["version"] == 1 else document["model"]
            with np.errstate(all="ignore"):
                return _rebuilt(model, _arrays(archive))
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DensitasError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except _RefusalError:
        raise
    except Exception as error:  # damage can surface as almost anything, in zipfile, json, NumPy or a constructor
        raise DensitasError(
            f"{path} is not a densitas model file, or it is damaged. Make one with `densitas fit`, or copy it again."
        ) from error


def _piped(path: Path) -> BytesIO:
    """A zip is read from its end, which a pipe cannot seek to."""
    with path.open("rb") as file:
        start = file.read(2)
        return BytesIO(start + file.read() if start == b"PK" else b"")


class _RefusalError(DensitasError):
    """A file that may be sound, but that this version will not open."""


def _check_size(archive: zipfile.ZipFile, path: Path) -> None:
    members = archive.infolist()
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("a compression that cannot be unpacked a piece at a time")
    for what, size, limit in (
        ("description", archive.getinfo(MODEL_DOCUMENT).file_size, LARGEST_DOCUMENT),
        ("contents", sum(member.file_size for member in members), LARGEST_MODEL),
    ):
        if size > limit:
            raise _RefusalError(
                f"The {what} of {path} would unpack to {size:,} bytes, and the limit is {limit:,}. "
                "Fit a smaller model, with fewer rows for a kernel density."
            )


def _arrays(archive: zipfile.ZipFile) -> dict[str, np.ndarray[Any, Any]]:
    arrays = {}
    for name in set(archive.namelist()) - {MODEL_DOCUMENT}:
        with archive.open(name) as member:
            array = arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
            # Reading to the end is what compares the checksum.
            if member.read(1) or array.dtype.kind not in "biuf" or not array.dtype.isnative:
                raise ValueError("not an array of numbers")
    return arrays


def _plain(value: Any, arrays: dict[int, tuple[int, np.ndarray[Any, Any]]]) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        return {"array": arrays.setdefault(id(value), (len(arrays), value))[0]}
    if isinstance(value, tuple):
        return [_plain(item, arrays) for item in value]
    if isinstance(value, list):
        return {"list": _plain(tuple(value), arrays)}
    if isinstance(value, Mapping):
        return {"dict": _plain(tuple(value.items()), arrays)}
    return {
        "type": tag_of(type(value)),
        "fields": {entry.name: _plain(getattr(value, entry.name), arrays) for entry in _saved_fields(value)},
    }


def _saved_fields(kind: Any) -> list[Field[Any]]:
    return [entry for entry in fields(kind) if entry.init and entry.metadata.get("saved", True)]


def _rebuilt(node: Any, arrays: dict[str, np.ndarray[Any, Any]]) -> Any:
    match node:
        case list():
            return tuple(_rebuilt(item, arrays) for item in node)
        case {"float": spelling}:
            return float(spelling)
        case {"array": index}:
            return arrays[f"{index}.npy"]
        case {"list": items}:
            return list(_rebuilt(items, arrays))
        case {"dict": pairs}:
            return dict(_rebuilt(pairs, arrays))
        case {"type": tag, "fields": dict(values)}:
            if tag.startswith(USER_PREFIX) and tag not in REGISTERED:
                raise _RefusalError(
                    f"This model file holds a {tag.removeprefix(USER_PREFIX)[:60]!r}, which is not part of densitas. "
                    "Import the module that registers that class, and load the file again."
                )
            build = class_of(tag)
            saved = {entry.name for entry in _saved_fields(build)}
            if not saved.issuperset(values):
                raise ValueError("an unknown field")
            built = build(**{key: _rebuilt(value, arrays) for key, value in values.items()})
            check(built)
            return built
        case dict():
            raise ValueError("an unknown node")
    return node
