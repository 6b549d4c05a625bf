"""What each route costs, in nanoseconds of one core's time and in bytes.

The constants were fitted to `python -m benchmarks solvers`. They do not depend on the machine or the thread
count, so neither does the route.
"""

from __future__ import annotations

from math import inf

from fastpca._core.errors import memory_limit
from fastpca._solvers.krylov import BLOCK_WIDTH
from fastpca._sources import Source

_MULTIPLY_ADD = 0.045  # in a dense float64 tile
_READ = 0.45  # one dense entry, from memory into a panel
_SPARSE_PAIR = 0.8  # one product in a sparse scatter
_SPARSE_ENTRY = 1.5  # one stored entry times a block of vectors
_GRAM_SETUP = 250_000
_PASS_SETUP = 300_000
_MATRIX_COPIES = 5  # the moments, their parts, the solver's input and its workspace
_LARGEST_ORDER = 32766


def _eigenproblem(order: int, count: int) -> float:
    if order > _LARGEST_ORDER or (order > 2000 and 8 * _MATRIX_COPIES * order**2 > memory_limit()):
        return inf
    # It runs on fewer cores than the products do, so it counts double.
    return 2 * order**2 * (20 + 0.05 * order + 0.12 * count)


def _outer_products(source: Source, depth: int, order: int) -> float:
    dense = depth * order * (order / 2 * _MULTIPLY_ADD + _READ)
    if source.fill == 1:
        return dense / 2 if source.single else dense
    stored = order * source.fill
    return min(dense + depth * order, depth * stored * (stored / 2 * _SPARSE_PAIR + 10))


def covariance(source: Source, count: int) -> float:
    n, d = source.shape
    return _outer_products(source, n, d) + _eigenproblem(d, count)


def gram(source: Source, count: int) -> float:
    n, d = source.shape
    if source.remote:
        return inf
    axes = n * d * source.fill * (2 * _READ + count * _MULTIPLY_ADD * (1 if source.fill == 1 else 5)) + 4 * count * d
    return _GRAM_SETUP + 40 * d + _outer_products(source, d, n) + _eigenproblem(n, count) + axes


def krylov_pass(source: Source, count: int) -> float:
    n, d = source.shape
    if source.fill == 1:
        product = 2 * n * d * (_READ + BLOCK_WIDTH * _MULTIPLY_ADD)
    else:
        product = 2 * n * d * source.fill * _SPARSE_ENTRY + 10 * BLOCK_WIDTH * (n + d)
    basis = 1.5 * count + 8 * BLOCK_WIDTH
    orthogonalise = 8 * d * basis * BLOCK_WIDTH * _MULTIPLY_ADD
    slow_reading = 20 * n * d if source.copies else 0
    return _PASS_SETUP + product + slow_reading + orthogonalise + _eigenproblem(int(basis), count) / 2


def krylov(source: Source, count: int) -> float:
    """If the variances fall off as a power law."""
    passes = (6 if source.single else 9) + (2.5 if source.single else 3.2) * count / BLOCK_WIDTH
    return passes * krylov_pass(source, count)
