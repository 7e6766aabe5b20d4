"""Writing a file whole or not at all, and never over what should be kept."""

import errno
import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from densitas.errors import DensitasError

MODEL_DOCUMENT = "model.json"
_ZIP_START, _ZIP_HEADER = b"PK\x03\x04", 30  # bytes, after which comes the first member's name
_MOST_LINKS = 40
_PRIVATE = 0o600


def is_model_file(path: Path) -> bool:
    """Whether a file starts as a model file does, so that one that is cut short still counts."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(_ZIP_HEADER + len(MODEL_DOCUMENT))
        return start.startswith(_ZIP_START) and start[_ZIP_HEADER:] == MODEL_DOCUMENT.encode()
    return False


def would_replace(path: Path) -> bool:
    """Whether writing to `path` would lose what some file holds."""
    return descriptor_of(path) is None and os.path.isfile(path) and path.stat().st_size > 0  # noqa: PTH113


def check_model_destination(path: Path) -> None:
    if would_replace(path) and not is_model_file(path):
        raise DensitasError(
            f"{path} is not a model file, and saving a model there would destroy it. "
            "Choose another path, such as one ending in .densitas."
        )


def descriptor_of(path: Path) -> int | None:
    """The open descriptor that "-", /dev/stdout, /dev/fd/3 or a link to one stands for."""
    if str(path) == "-":
        return 1
    with suppress(OSError, RuntimeError):
        for _ in range(_MOST_LINKS):
            if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
                return int(path.name)
            path = path.parent / path.readlink()
    return None


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` only once it is complete, so that a failure leaves what was there."""
    try:
        if (descriptor := descriptor_of(path)) is not None:
            # Opened afresh by name, a file that the shell appends to would be emptied.
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            with os.fdopen(os.dup(descriptor), "wb") as file:
                yield file
        elif path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            with path.open("wb") as file:
                yield file
        else:
            with _replacing(path.resolve()) as draft:
                yield draft
    except BrokenPipeError:
        raise
    except OSError as error:
        fix = "Free some space, or choose" if error.errno in (None, errno.ENOSPC, errno.EFBIG) else "Choose"
        raise DensitasError(f"Cannot write {path}: {error.strerror or error}. {fix} another path.") from error


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    old = target.stat() if target.exists() else None
    if old and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only")
    if old and not os.access(target.parent, os.W_OK):
        with tempfile.TemporaryFile() as spare:
            yield cast(BinaryIO, spare)
            _overwrite(target, cast(BinaryIO, spare))
        return
    draft = target.with_name(f".densitas-{secrets.token_hex(4)}.part")
    try:
        draft.touch(_PRIVATE if old else 0o666, exist_ok=False)
        with draft.open("r+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not (old is None or _can_stand_in(draft, old)) or not _swapped(draft, target):
            with draft.open("rb") as file:
                _overwrite(target, file)
    finally:
        draft.unlink(missing_ok=True)


def _can_stand_in(draft: Path, old: os.stat_result) -> bool:
    """Give the draft the old file's owner and mode. Its other names, the hard links, cannot be given."""
    new = draft.stat()
    try:
        if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
            os.chown(draft, old.st_uid, old.st_gid)
    except PermissionError:
        return False
    draft.chmod(stat.S_IMODE(old.st_mode))
    return old.st_nlink == 1


def _swapped(draft: Path, target: Path) -> bool:
    try:
        draft.replace(target)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EXDEV):  # a file mounted into a container
            raise
        return False
    return True


def _overwrite(target: Path, draft: BinaryIO) -> None:
    """Copy a finished draft into a file that cannot be swapped. It grows first, so that a full disk spoils nothing."""
    size = draft.seek(0, os.SEEK_END)
    with target.open("r+b") as file:
        if (before := file.seek(0, os.SEEK_END)) < size:
            draft.seek(before)
            try:
                shutil.copyfileobj(draft, file)
                file.flush()
            except BaseException:
                with suppress(OSError):
                    file.close()
                os.truncate(target, before)
                raise
        draft.seek(0)
        file.seek(0)
        shutil.copyfileobj(draft, file)
        file.truncate()
        os.fsync(file.fileno())
