"""The peak memory of one call, from Linux's account of this process."""

import contextlib
import ctypes
import threading
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

POLL = 0.002  # seconds between looks at anonymous memory, for which Linux keeps no high-water mark


def status(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def release() -> None:
    """Hand freed memory back, or the call could reuse it unseen."""
    with contextlib.suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)


def size(result: Any) -> int:
    parts = result if isinstance(result, tuple) else (result,)
    return sum(part.nbytes for part in parts if isinstance(part, np.ndarray))


def resident(call: Callable[[], Any]) -> int:
    """Peak resident bytes beyond what was there before, and beyond the result."""
    release()
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = status("VmRSS")
    result = call()
    return max(0, status("VmHWM") - before - size(result))


def anonymous(call: Callable[[], Any]) -> int:
    """Likewise, without the pages of mapped files, which count as resident but belong to the page cache."""
    release()
    seen, done = [status("RssAnon")], threading.Event()

    def watch() -> None:
        while not done.wait(POLL):
            seen.append(status("RssAnon"))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = call()
    finally:
        done.set()
        watcher.join()
    return max(0, max(seen) - seen[0] - size(result))


def traced(call: Callable[[], Any]) -> int:
    """Peak bytes asked of Python's and NumPy's allocators beyond the result, touched or not."""
    tracemalloc.start()
    try:
        result = call()
        return max(0, tracemalloc.get_traced_memory()[1] - size(result))
    finally:
        tracemalloc.stop()
