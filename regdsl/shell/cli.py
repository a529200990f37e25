"""The `regdsl` command as a process: how it starts and how it ends. The interpreter loads only once it is wanted."""

import gc
import io
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from regdsl.memory import no_garbage
from regdsl.shell import arguments

_INTERRUPTED = 130
_PIPE_CLOSED = 141
_GRACE = 1.5  # seconds that Ctrl-C leaves a script to tidy up


def main(words: Sequence[str] | None = None) -> int:
    """Exit 0, or 1 for an error in the script, 2 for wrong usage and 130 for Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        options = arguments.parse(words)
        if not (options.repl or options.studio):
            _end_soon_after_ctrl_c()
        # OpenBLAS's threads spin for 0.1 s after it loads, which holds a short script up if the cores are busy.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "22")  # 2^22 cycles
        with no_garbage(), _decoder_loading() if options.scripts or options.data else nullcontext():
            from regdsl.shell.launch import launch

        status = launch(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return _PIPE_CLOSED
    gc.freeze()  # garbage is not worth looking for at the exit
    return status


@contextmanager
def _decoder_loading() -> Iterator[None]:
    """chardet's first call unpacks its tables, a quarter of a short run; another core can do that meanwhile."""
    import chardet

    interval, loader = sys.getswitchinterval(), threading.Thread(target=chardet.detect, args=(b"RESET $",))
    sys.setswitchinterval(5e-5)  # it needs Python between tables, and would otherwise wait 5 ms each time
    loader.start()
    yield
    loader.join()
    sys.setswitchinterval(interval)


def _end_soon_after_ctrl_c() -> None:
    """Python sees a signal only between its own steps, and one step in LAPACK or Arrow can take minutes."""
    import socket

    if threading.current_thread() is not threading.main_thread():
        return
    listener, bell = socket.socketpair()
    bell.setblocking(False)
    signal.set_wakeup_fd(bell.detach())

    def wait() -> None:
        while listener.recv(1)[0] != signal.SIGINT:
            continue
        time.sleep(_GRACE)
        os._exit(_INTERRUPTED)

    threading.Thread(target=wait, daemon=True).start()
