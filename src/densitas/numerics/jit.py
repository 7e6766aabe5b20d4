"""The decorators that compile kernels, with a disk cache that is never stale and never required."""

import gc
import hashlib
import math
import os
import pickletools
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, cast

import numba
import numpy as np
import platformdirs
from numba.core import event
from numba.extending import is_jitted

# Infinities and NaN carry meaning here (open ends, missing values), so the flags that assume them away stay off.
_EXACT = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": {"contract"}}
_LARGEST_FILE, _WHOLE_CACHE = 1 << 21, 1 << 26  # bytes, with room to spare


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`. It releases the GIL, so `threads.parallel_map` can spread it over the cores."""
    return _compiled(function)


def summing_jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit`, but sums may be reordered, which lets a reduction use vector instructions."""
    return _compiled(function, fastmath={"contract", "reassoc", "nsz"})


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a scalar helper into its callers' loops, so that those can still be vectorised."""
    return _compiled(function, forceinline=True)


class _PausedCollector(event.Listener):  # type: ignore[misc]
    """The compiler makes millions of objects, and searching those for cycles would take an eighth of its time."""

    depth, was_enabled = 0, False

    def on_start(self, started: Any) -> None:
        if self.depth or started.data["dispatcher"].__module__.startswith("densitas."):
            self.was_enabled, self.depth = self.was_enabled if self.depth else gc.isenabled(), self.depth + 1
            gc.disable()

    def on_end(self, _: Any) -> None:
        if self.depth == 1 and self.was_enabled:
            gc.enable()
        self.depth = max(self.depth - 1, 0)


event.register("numba:compile", _PausedCollector())  # the compiler's own lock keeps threads apart


def _compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    if numba.config.DISABLE_JIT:
        return _interpreted(function)
    options = _EXACT | options
    if (folder := _cache_folder(function.__module__)) is not None:
        home, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            compiled = numba.njit(cache=True, **options)(function)
            # Numba falls back on other folders, which have no fingerprint.
            if Path(compiled.stats.cache_path).is_relative_to(folder):
                return cast(Function, compiled)
        except RuntimeError:  # it found none to write to
            pass
        finally:
            numba.config.CACHE_DIR = home
    return cast(Function, numba.njit(**options)(function))


def _interpreted[Function: Callable[..., Any]](function: Function) -> Function:
    """For NUMBA_DISABLE_JIT. Compiled, log(0) is quietly -inf, as in NumPy, whereas Python's `math` raises."""
    if function.__globals__.get("math") is math:
        lenient = {name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "sinh", "cosh", "sqrt")}
        function.__globals__["math"] = SimpleNamespace(**vars(math) | lenient)
    return np.errstate(all="ignore")(function)


@cache
def _cache_folder(module_name: str) -> Path | None:
    """Numba lets the errors of a full disk or a damaged file through, so it gets only a folder that has neither."""
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("densitas"))
    try:
        if not _has_room(root):
            return None
        folder = root / _fingerprint(module_name)
        for path in folder.glob("*/*.nb[ci]"):
            if not _is_whole(path):
                path.unlink(missing_ok=True)
    except OSError:
        return None
    return folder


@cache
def _has_room(root: Path) -> bool:
    try:
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=root) as probe:  # a quota shows only in writing
            probe.write(bytes(_LARGEST_FILE))
        return shutil.disk_usage(root).free > _WHOLE_CACHE
    except OSError:
        return False


def _is_whole(path: Path) -> bool:
    """Whether a file holds complete pickles: two in an index, and one in a kernel. None is run to find out."""
    try:
        with path.open("rb") as file:
            for _ in range(2 if path.suffix == ".nbi" else 1):
                if next(operations := pickletools.genops(file))[0].name != "PROTO":
                    return False
                deque(operations, maxlen=0)
            return not file.read(1)
    except OSError, ValueError, MemoryError:
        return False


@cache
def _fingerprint(module_name: str) -> str:
    """A hash of a module's file, and of the kernels and constants that it imports. Numba only watches the first.

    Each version gets its own folder, since a helper compiled anew does not match the copy in its cached callers.
    """
    module = sys.modules[module_name]
    digest = hashlib.sha256(Path(__file__).read_bytes() + os.fsencode(str(module.__file__)))
    digest.update(Path(str(module.__file__)).read_bytes())
    for name, value in sorted(vars(module).items()):
        if is_jitted(value) and value.py_func.__module__ != module_name:
            digest.update(_fingerprint(value.py_func.__module__).encode())
        elif isinstance(value, np.ndarray):
            digest.update(value.tobytes())
        elif _is_constant(value) and not name.startswith("__"):
            digest.update(repr((name, value)).encode())
        elif isinstance(value, type):
            digest.update(repr(getattr(value, "_fields", ())).encode())  # a named tuple's order
        elif isinstance(value, ModuleType) and value.__name__.startswith("densitas."):
            digest.update(Path(str(value.__file__)).read_bytes())
    return digest.hexdigest()[:16]


def _is_constant(value: Any) -> bool:
    return (
        all(map(_is_constant, value)) if isinstance(value, tuple) else isinstance(value, int | float | str | np.number)
    )
