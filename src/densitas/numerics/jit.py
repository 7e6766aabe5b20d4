"""The decorators that compile kernels, with a disk cache that is never stale and never required."""

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Infinities and NaN carry meaning here (open ends, gaps), so the flags that assume them away stay off.
_EXACT = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": {"contract"}}


def kernel(function: Function) -> Function:
    """Compile `function`. It releases the GIL, so `threads.parallel_map` can spread it over the cores."""
    return _compiled(function)


def summing_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered, which lets a reduction use vector instructions."""
    return _compiled(function, fastmath={"contract", "reassoc", "nsz"})


def inline(function: Function) -> Function:
    """Compile a scalar helper into its callers' loops, so that those can still be vectorised."""
    return _compiled(function, forceinline=True)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Loads a kernel with only Numba's runtime. Its own cache first readies the whole compiler, which takes 0.3 s."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        unready = copy(context)
        unready.refresh = lambda: None
        try:
            return super().load_overload(signature, unready)
        finally:
            del unready.refresh


def _compiled(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**_EXACT | options)(function)
    home = numba.config.CACHE_DIR
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("densitas")
    numba.config.CACHE_DIR = str(Path(root, _fingerprint(function.__module__)))
    try:
        with suppress(RuntimeError):  # no folder is writable: compile in every run
            dispatcher._cache = _Cache(function)
    finally:
        numba.config.CACHE_DIR = home
    return cast(Function, dispatcher)


@cache
def _fingerprint(module_name: str) -> str:
    """A hash of a module's file and of those whose kernels it imports. Numba itself only watches the first.

    Each version gets its own folder, since a helper compiled anew does not match the copy in its cached callers.
    """
    module = sys.modules[module_name]
    names = vars(module).values()
    imported = {name.py_func.__module__ for name in names if isinstance(name, Dispatcher)} - {module_name}
    digest = hashlib.sha256(Path(__file__).read_bytes() + Path(str(module.__file__)).read_bytes())
    for name in sorted(imported):
        digest.update(_fingerprint(name).encode())
    return digest.hexdigest()[:16]
