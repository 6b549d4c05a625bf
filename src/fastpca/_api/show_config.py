"""Reporting how the library runs here."""

from __future__ import annotations

import numpy as np

from fastpca._runtime import native as dispatch
from fastpca._runtime.thread_limits import get_num_threads
from fastpca._runtime.version import __version__


def show_config() -> None:
    """Print the versions, the kernels in use and the number of threads."""
    import platform
    from importlib.metadata import version

    print(
        f"fastpca {__version__} (Python {platform.python_version()}, NumPy {np.__version__}, SciPy {version('scipy')})"
    )
    print(f"kernels: {dispatch.instruction_set} on {platform.machine()} (available: {', '.join(dispatch.available)})")
    print(f"threads: {get_num_threads()}")
