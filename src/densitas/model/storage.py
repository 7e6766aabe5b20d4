"""The model file: a zip of one JSON document and raw arrays. docs/model-files.md has the format."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from densitas import __version__
from densitas.errors import DensitasError
from densitas.model.tags import CLASSES
from densitas.table.files import atomic_write

FORMAT_VERSION = 1
_DOCUMENT = "model.json"
_TAGS = {f"densitas.{home}": tag for tag, home in CLASSES.items()}


def write(value: Any, path: Path) -> None:
    arrays: list[np.ndarray[Any, Any]] = []
    document = {
        "format": "densitas",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "model": _plain(value, arrays),
    }
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False), zipfile.ZIP_DEFLATED)
        for index, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] != "densitas":
                raise ValueError("another program's file")
            if document["version"] <= FORMAT_VERSION:
                return _rebuilt(document["model"], archive)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DensitasError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        LookupError,
        TypeError,
        ValueError,
        EOFError,
        OSError,
        RuntimeError,
    ) as error:
        raise DensitasError(
            f"{path} is not a densitas model file, or it is damaged. Make one with `densitas fit`, or copy it again."
        ) from error
    raise DensitasError(
        f"{path} has format version {document['version']}, and densitas {__version__} reads up to {FORMAT_VERSION}. "
        "Upgrade densitas to open this newer file."
    )


def _plain(value: Any, arrays: list[np.ndarray[Any, Any]]) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, tuple):
        return [_plain(item, arrays) for item in value]
    if isinstance(value, list):
        return {"list": _plain(tuple(value), arrays)}
    if isinstance(value, Mapping):
        return {"dict": _plain(tuple(value.items()), arrays)}
    home = f"{type(value).__module__}:{type(value).__qualname__}"
    if home not in _TAGS:
        raise DensitasError(f"A model file cannot hold a {type(value).__name__}. Use one of densitas's own estimators.")
    return {
        "type": _TAGS[home],
        "fields": {
            f.name: _plain(getattr(value, f.name), arrays)
            for f in fields(value)
            if f.init and f.metadata.get("saved", True)
        },
    }


def _rebuilt(node: Any, archive: zipfile.ZipFile) -> Any:
    match node:
        case list():
            return tuple(_rebuilt(item, archive) for item in node)
        case {"float": spelling}:
            return float(spelling)
        case {"array": index}:
            return np.load(io.BytesIO(archive.read(f"{index}.npy")), allow_pickle=False)
        case {"list": items}:
            return list(_rebuilt(items, archive))
        case {"dict": pairs}:
            return dict(_rebuilt(pairs, archive))
        case {"type": tag, "fields": dict(values)}:
            module, name = CLASSES[tag].split(":")
            build = getattr(import_module(f"densitas.{module}"), name)
            return build(**{key: _rebuilt(value, archive) for key, value in values.items()})
        case dict():
            raise ValueError("an unknown node")
    return node
