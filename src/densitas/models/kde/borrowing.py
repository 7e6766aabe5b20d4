"""Kernels that only borrow their arrays."""


def borrowing[Kernel](compiled: Kernel) -> Kernel:
    """Turn off reference counts in a kernel that allocates nothing. They are atomic, so threads queue for them."""
    getattr(compiled, "targetoptions", {})["_nrt"] = False  # a plain function under NUMBA_DISABLE_JIT has none
    return compiled
