"""What each route costs, in nanoseconds; infinite if it does not fit in memory.

A route's work is counted in steps of a few kinds. `python -m benchmarks fit_costs` fits the time of each kind to
timings on random shapes; these are from two AVX-512 cores. Only their ratios matter. They do not follow the machine or
the thread count, so neither does the route.
"""

from __future__ import annotations

from math import expm1, inf

import numpy as np

from fastpca._linalg.eigen.native import eigen_nanoseconds
from fastpca._linalg.sparse.rows import DENSE_FILL
from fastpca._runtime.checks import matrices_fit
from fastpca._solvers.krylov.lanczos import BLOCK_WIDTH
from fastpca._solvers.krylov.search import works_on_rows
from fastpca._sources import Source

Work = dict[str, float]

NANOSECONDS = {
    "call": 27000,
    "eigenproblem": 0.63,
    "matrix entry": 1.3,
    "byte entry": 0.18,
    "byte product": 0.00051,
    "float32 entry": 0.62,
    "float32 product": 0.0013,
    "float64 entry": 0.83,
    "float64 product": 0.0053,
    "sparse entry": 4,
    "sparse product": 0.05,
    "uncached sparse entry": 13,
    "uncached sparse product": 0.13,
    "gram column": 19,
    "gram axis entry": 3.4,
    "gram dense entry": 0.35,
    "gram dense product": 0.01,
    "gram sparse entry": 18,
    "gram sparse product": 0.096,
    "pass": 62000,
    "pass eigenproblem": 0.15,
    "pass vector entry": 140,
    "pass basis entry": 0.25,
    "pass dense entry": 0.3,
    "pass sparse entry": 1.4,
    "pass sparse row": 1.8,
}
# An exact route this quick is always taken. Krylov could save a millisecond or two, but would lose as much on a flat
# spectrum, and its axes stop at the promised residual where an exact route's are good to rounding.
KRYLOV_FLOOR = 4_000_000
_SLOW_READ = 20  # one entry of a source that copies or unpacks it
_MATRIX_COPIES = 5  # the moments, their parts, the solver's input and its workspace
_LARGEST_ORDER = 32766
_CACHED_ORDER = 512  # of a matrix that sparse entries can update within L2


def _products(source: Source) -> str:
    """The kind of arithmetic that sums a covariance or Gram matrix."""
    if source.fill < 1:
        return "sparse" if source.fill <= DENSE_FILL else "float64"
    size = source.table.itemsize if isinstance(source.table, np.ndarray) else 8
    return "byte" if size == 1 else "float32" if source.single or size == 2 else "float64"


def _matrix_work(source: Source, depth: int, order: int) -> Work:
    """Summing `depth` outer products."""
    kind = _products(source)
    stored = order * source.fill if kind == "sparse" else order
    if kind == "sparse" and order > _CACHED_ORDER:
        kind = "uncached sparse"
    return {"call": 1, "matrix entry": order**2, f"{kind} entry": depth * stored, f"{kind} product": depth * stored**2}


def covariance_work(source: Source, count: int) -> Work:
    n, d = source.shape
    live = d * -expm1(-n * source.fill)  # empty columns are left out of the eigenproblem
    # If no variance is left over, it takes every eigenpair to show that.
    pairs = live if count >= n - 1 else min(count, live)
    return _matrix_work(source, n, d) | {"eigenproblem": eigen_nanoseconds(live, pairs)}


def gram_work(source: Source, count: int) -> Work:
    """Beyond the products, one pass finds the means and one the axes."""
    n, d = source.shape
    entries, kind = n * d * source.fill, "sparse" if source.fill < 1 else "dense"
    return _matrix_work(source, d, n) | {
        "eigenproblem": eigen_nanoseconds(n, count),
        "gram column": d,
        "gram axis entry": d * count,
        f"gram {kind} entry": entries,
        f"gram {kind} product": entries * count,
    }


def _pass_work(source: Source, count: int) -> Work:
    n, d = source.shape[::-1] if works_on_rows(source) else source.shape
    basis = min(1.5 * count + 6 * BLOCK_WIDTH, d)
    work = {
        "pass": 1,
        "pass eigenproblem": eigen_nanoseconds(basis, min(count + BLOCK_WIDTH, basis)),
        "pass vector entry": d,
        "pass basis entry": d * basis,
    }
    if source.fill < 1:
        return work | {"pass sparse entry": n * d * source.fill, "pass sparse row": n}
    return work | {"pass dense entry": n * d}


def _passes(source: Source, count: int) -> float:
    """If the variances fall off as 1 / i."""
    root: float = count**0.5
    return 3.8 + 0.9 * root + 0.26 * count if source.single else 5.3 + 2.4 * root + 0.17 * count


def krylov_work(source: Source, count: int) -> Work:
    passes = _passes(source, count)
    return {step: passes * number for step, number in _pass_work(source, count).items()}


def _time(work: Work, source: Source, more_reads: int) -> float:
    """Every route reads the data once, so only the reads after that are charged."""
    n, d = source.shape
    reading = more_reads * _SLOW_READ * source.copies * n * d * source.fill
    return reading + sum([NANOSECONDS[step] * number for step, number in work.items()])


def _fits(order: int) -> bool:
    return order <= _LARGEST_ORDER and matrices_fit(order, _MATRIX_COPIES)


def covariance(source: Source, count: int) -> float:
    return _time(covariance_work(source, count), source, 0) if _fits(source.shape[1]) else inf


def gram(source: Source, count: int) -> float:
    return _time(gram_work(source, count), source, 2) if _fits(source.shape[0]) else inf


def krylov_pass(source: Source, count: int) -> float:
    return _time(_pass_work(source, count), source, 1)


def krylov(source: Source, count: int) -> float:
    return _passes(source, count) * krylov_pass(source, count)
