"""Memory: refusing what would not fit before any is taken, and pausing the collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from regdsl.errors import Error

_ALWAYS_FITS = 100e6


def require_memory(doubles: float, what: str, hint: str | None = None) -> None:
    """Raise unless there is room for this many 8-byte numbers. `what` is the subject of the message."""
    size = 8.0 * doubles
    if size > _ALWAYS_FITS and size > (free := _free_memory()):
        raise Error(f"{what} would need {size / 1e9:,.2f} GB of memory, and {free / 1e9:,.2f} GB is free", hint)


def require_column(rows: int) -> None:
    hint = "with OnDisk, keep to commands that read a block at a time, or REJECT some rows first"
    require_memory(2 * rows, "this command needs whole columns, and each one", hint)


@contextmanager
def no_garbage() -> Iterator[None]:
    """Around work that makes many lasting objects, as imports and parsing do: collecting only slows it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _free_memory() -> float:
    import psutil

    free = float(psutil.virtual_memory().available)
    if hasattr(psutil, "RLIMIT_AS"):  # a cap set with ulimit
        process = psutil.Process()
        cap, _ = process.rlimit(psutil.RLIMIT_AS)
        if cap != psutil.RLIM_INFINITY:
            free = min(free, cap - process.memory_info().vms)
    return free
