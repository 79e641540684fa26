"""Threads for slow imports and long sums, which must not hold up Ctrl-C."""

import atexit
import threading
from collections.abc import Callable


def start_thread(work: Callable[[], None], wake: Callable[[], None] = lambda: None) -> threading.Thread:
    """Run `work` until it ends or the process exits. `wake` ends a wait that it may be in."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    atexit.register(_halt, thread, wake)
    return thread


def _halt(thread: threading.Thread, wake: Callable[[], None]) -> None:
    """Unwind the thread. Python would stop it dead, which aborts the process inside torch and hangs it in an import."""
    for _ in range(3):  # a library may swallow the exception
        if not (thread.is_alive() and thread.ident):
            return
        import ctypes

        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit))
        wake()
        thread.join(0.5)
