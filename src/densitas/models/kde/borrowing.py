"""Kernels that only borrow their arrays."""

from typing import Any, cast

from densitas.numerics.jit import Function


def borrowing(compiled: Function) -> Function:
    """Turn off reference counts in a kernel that allocates nothing. They are atomic, so threads queue for them."""
    cast(Any, compiled).targetoptions["_nrt"] = False
    return compiled
