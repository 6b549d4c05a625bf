"""What each route costs, in nanoseconds; infinite if it does not fit in memory.

The constants are a least-squares fit to the times of each route on some 700 random shapes, dense and sparse, on two
AVX-512 cores. Only their ratios matter. They do not follow the machine or the thread count, so neither does the route.
"""

from __future__ import annotations

from math import expm1, inf

from fastpca._linalg.eigen.native import eigen_nanoseconds
from fastpca._runtime.checks import matrices_fit
from fastpca._solvers.lanczos import BLOCK_WIDTH
from fastpca._sources import Source

# An exact route this quick is always taken. Krylov could save a millisecond or two, but would lose as much on a flat
# spectrum, and its axes stop at the promised residual where an exact route's are good to rounding.
KRYLOV_FLOOR = 4_000_000
_SLOW_READ = 20  # one entry of a source that copies or unpacks it
_MATRIX_COPIES = 5  # the moments, their parts, the solver's input and its workspace
_LARGEST_ORDER = 32766


def _outer_products(source: Source, depth: int, order: int) -> float:
    """Summing `depth` outer products into a matrix that is then solved."""
    if order > _LARGEST_ORDER or not matrices_fit(order, _MATRIX_COPIES):
        return inf
    stored = order * source.fill
    if source.fill < 1:
        each = 15 + 0.05 * stored
    else:
        each = (1.4 + 0.005 * order) * (0.5 if source.single else 1)
    return depth * stored * each + 5 * order * order


def covariance(source: Source, count: int) -> float:
    n, d = source.shape
    live = d * -expm1(-n * source.fill)  # empty columns are left out of the eigenproblem
    # If no variance is left over, it takes every eigenpair to show that.
    return 7000 + _outer_products(source, n, d) + eigen_nanoseconds(live, live if count >= n - 1 else min(count, live))


def gram(source: Source, count: int) -> float:
    n, d = source.shape
    # Beyond the products, one pass finds the means and one the axes.
    each = 26 + 0.1 * count if source.fill < 1 else 0.8 + 0.016 * count + 2 * _SLOW_READ * source.copies
    passes = n * d * source.fill * each + d * (22 + 8 * count)
    return 26_000 + passes + _outer_products(source, d, n) + eigen_nanoseconds(n, count)


def krylov_pass(source: Source, count: int) -> float:
    n, d = source.shape
    product = n * (1.2 * d * source.fill + 2.4) if source.fill < 1 else n * d * (0.6 + _SLOW_READ * source.copies)
    basis = min(1.5 * count + 6 * BLOCK_WIDTH, d)
    return 65_000 + product + d * (120 + basis) + 0.6 * eigen_nanoseconds(basis, min(count + BLOCK_WIDTH, basis))


def krylov(source: Source, count: int) -> float:
    """If the variances fall off as a power law."""
    root: float = count**0.5
    passes = 3.8 + 0.9 * root + 0.26 * count if source.single else 5.3 + 2.4 * root + 0.17 * count
    return 72_000 + passes * krylov_pass(source, count)
