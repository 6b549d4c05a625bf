"""How many threads a call may use."""

from __future__ import annotations

import os
import sys
from typing import Any

from fastpca._runtime.checks import check_integer
from fastpca._runtime.platform import cpu_quota, visible_cpus

MAX_THREADS = 1024
_OPENBLAS_MAX_THREADS = 64  # in the NumPy and SciPy wheels

_chosen: int | None = None
_blas: list[Any] | None = None


def _from_environment(*names: str) -> int | None:
    for name in names:
        first = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP allows a list, for nested levels
        if first.isdecimal() and int(first) > 0:
            return min(int(first), MAX_THREADS)
        if first and name.startswith("FASTPCA"):
            raise ValueError(f"{name} must be a positive integer, not {os.environ[name]!r}")
    return None


# Read once, as BLAS does: libraries such as Dask set these later, for their child processes.
_OPENMP_THREADS = _from_environment("OMP_NUM_THREADS")
_BLAS_THREADS = {
    library: _from_environment(f"{library.upper()}_NUM_THREADS") or _OPENMP_THREADS or MAX_THREADS
    for library in ("openblas", "mkl", "blis")
}


def _is_threaded(library: Any) -> bool:
    """Some packages bundle a serial BLAS, whose one thread is nobody's limit."""
    return getattr(library, "threading_layer", None) not in ("disabled", "sequential")


def _limit_on(library: Any) -> int:
    """A BLAS is limited if it has fewer threads than it would have chosen itself."""
    own_choice = min(_BLAS_THREADS.get(library.internal_api, MAX_THREADS), visible_cpus(), _OPENBLAS_MAX_THREADS)
    threads = library.num_threads
    return threads if threads < own_choice else MAX_THREADS


def _threadpoolctl_limit() -> int:
    """The limit `threadpoolctl` has put on BLAS. Registering with it instead would mean importing it."""
    global _blas
    controller = getattr(sys.modules.get("threadpoolctl"), "ThreadpoolController", None)
    if controller is None:
        return MAX_THREADS
    if _blas is None:
        _blas = list(filter(_is_threaded, controller().select(user_api="blas").lib_controllers))
    return min(map(_limit_on, _blas), default=MAX_THREADS)


def set_num_threads(n: int | None) -> None:
    """Use at most `n` threads in this process; `None` restores the default. Results do not depend on it."""
    global _chosen
    _chosen = None if n is None else check_integer(n, "the number of threads", 1, MAX_THREADS)


def get_num_threads() -> int:
    """The most threads a call would use now.

    That is the number given to `set_num_threads`; else `FASTPCA_NUM_THREADS`; else `OMP_NUM_THREADS` as it
    was at import; else the CPUs this process may use, within any container's quota. Inside
    `threadpoolctl.threadpool_limits` it is at most the limit on BLAS.
    """
    wanted = _chosen or _from_environment("FASTPCA_NUM_THREADS") or _OPENMP_THREADS
    wanted = wanted or min(visible_cpus(), cpu_quota() or MAX_THREADS)
    return min(wanted, _threadpoolctl_limit())
