"""What this machine can do at best, measured in the run, and the record of what ran on it."""

import contextlib
import io
import os
import platform
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl

import fastpca

from .timing import time_alone

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
PROBE_BYTES = 1 << 29  # far beyond the last-level cache
CACHE_BYTES = 1 << 25  # less traffic than this may never reach memory, so bandwidth does not bound it
GEMM_SIZE = 96  # stays in cache, and is short enough for some run to go undisturbed
PACKAGES = (
    *("fastpca", "numpy", "scipy", "scikit-learn", "scikit-learn-intelex"),
    *("aoclda", "faiss-cpu", "torch", "pandas", "pgeof", "statsmodels"),
)


@dataclass(frozen=True)
class Work:
    """The least that a call has to do."""

    read: float  # bytes
    written: float  # bytes of fresh memory
    flop: float
    dtype: str

    def limit(self) -> float:
        """Seconds: the longer of moving the bytes and doing the arithmetic."""
        arithmetic = self.flop / peak(self.dtype)
        if self.read + self.written < CACHE_BYTES:
            return arithmetic
        return max(arithmetic, self.read / read_rate() + self.written / fill_rate())


def on_all_cores(pool: ThreadPoolExecutor, job: Callable[[np.ndarray], Any], array: np.ndarray) -> None:
    list(pool.map(job, np.array_split(array, CORES)))


@cache
def read_rate() -> float:
    """Bytes a second. Several streams per core, as in a matrix-vector product, often beat one."""
    array = np.ones(PROBE_BYTES // 8)
    matrix = array.reshape(-1, 2048)
    with ThreadPoolExecutor(CORES) as pool:
        probes = [partial(on_all_cores, pool, np.max, array), partial(np.dot, matrix, matrix[0])]
        return PROBE_BYTES / min(time_alone(probe, 0.5) for probe in probes)


@cache
def fill_rate() -> float:
    """Bytes a second into newly allocated memory, page faults included."""
    with ThreadPoolExecutor(CORES) as pool:

        def probe() -> None:
            on_all_cores(pool, lambda part: part.fill(1), np.empty(PROBE_BYTES // 8))

        return PROBE_BYTES / time_alone(probe, 0.5)


@cache
def peak(dtype: str) -> float:
    """FLOP a second if every core kept up NumPy's best matrix product in cache."""
    A, B, C = np.random.default_rng(0).random((3, GEMM_SIZE, GEMM_SIZE)).astype(dtype)
    with threadpoolctl.threadpool_limits(1):
        return CORES * 2 * GEMM_SIZE**3 / time_alone(partial(np.matmul, A, B, out=C), 0.5)


def limits() -> str:
    return (
        f"Limits measured in this run, on all cores: reading {read_rate() / 1e9:.0f} GB/s; filling fresh "
        f"memory {fill_rate() / 1e9:.0f} GB/s; {peak('float64') / 1e9:.0f} GFLOP/s in float64 and "
        f"{peak('float32') / 1e9:.0f} in float32. The last two are one core's BLAS product in cache, times "
        "the cores. A table that partly stays in cache can pass 100%."
    )


def processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def summary() -> str:
    system = f"{platform.system()} {platform.machine()}"
    return f"{processor()}, {CORES} cores, {system}, Python {platform.python_version()}"


def caption(command: str) -> str:
    return f"`python -m benchmarks {command}` on {summary()}."


def record() -> str:
    """The machine, package versions, BLAS kernels and fastpca's configuration, as a Markdown block."""
    versions = []
    for package in PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    kernels = sorted(
        f"BLAS in {Path(pool['filepath']).parent.name}: {pool['internal_api']} {pool['version']}, "
        f"kernel {pool.get('architecture', 'unknown')}, {pool['num_threads']} threads"
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "blas"
    )
    with contextlib.redirect_stdout(io.StringIO()) as config:
        fastpca.show_config()
    return "\n".join(["```text", summary(), ", ".join(versions), *kernels, config.getvalue().strip(), "```"])
