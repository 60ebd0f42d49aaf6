"""Settings of the interpreter, for a process that takes in requests."""

import ctypes
import gc
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_memory() -> None:
    # glibc hands each request's buffers back to the kernel, and faulting them in costs more than parsing.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
    # A batch makes many short-lived objects and no cycles.
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    # A write needs the interpreter's lock about ten times, and a long read would keep it for 5 ms each time.
    sys.setswitchinterval(0.0003)
