"""Data as users hold it: correlated columns, nonzero means, variances that fall off as a power law."""

import itertools
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import scipy.fft
import scipy.sparse

from .report import count

DECAY = 1.0  # variance i is proportional to 1 / i**DECAY
BLOCK = 1 << 19  # elements made at a time, so that temporaries stay in cache
DENSE_MIXING = 256  # above this many columns a random rotation costs more than the benchmark
TOPICS = 256  # groups of rows that share columns, in sparse data
SPARSE = ("csr", "csc", "coo")
FRAMES = ("pandas", "polars", "pyarrow")
_GIVEN = itertools.count(1 << 32)


@dataclass(frozen=True)
class Table:
    """The description of an n x d input. It is cheap; ``make`` builds the data."""

    n: int
    d: int
    dtype: str = "float64"
    layout: str = "C"  # "C", "F", "row-strided", "strided", or one of SPARSE or FRAMES
    density: float = 1.0
    seed: int = 0
    realistic: bool = False  # from the accuracy tests' generator: mixed units, one-hot, dead and repeated columns
    given: Any = field(default=None, compare=False)  # data from elsewhere, whose first rows stand in for random ones

    @staticmethod
    def of(X: Any) -> "Table":
        """The description of an array or a CSR matrix. Its seed only tells it from other data of its shape."""
        n, d = X.shape
        layout, density = ("csr", X.nnz / (n * d)) if scipy.sparse.issparse(X) else ("C", 1.0)
        return Table(n, d, X.dtype.name, layout, density, next(_GIVEN), given=X)

    @property
    def result_type(self) -> str:
        return "float32" if self.dtype in ("float16", "float32") else "float64"

    @property
    def sparse(self) -> bool:
        return self.layout in SPARSE

    def __str__(self) -> str:
        words = [f"{count(self.n)} x {count(self.d)}"]
        words += [self.dtype] if self.dtype != "float64" else []
        words += [self.layout] if self.layout != "C" else []
        words += [f"{100 * self.density:.2g}%"] if self.sparse else []
        words += ["realistic"] if self.realistic else []
        return " ".join(words)

    def make(self) -> Any:
        if self.given is not None:
            return self.given if self.sparse else self.given[: self.n]
        if self.realistic:
            return arrange(realistic(self.n, self.d, self.dtype, self.seed), self.layout)
        if self.sparse:
            return sparse(self.n, self.d, self.density, self.dtype, self.seed).asformat(self.layout)
        return arrange(dense(self.n, self.d, self.dtype, self.seed), self.layout)


def fill(X: np.ndarray, seed: int = 0) -> np.ndarray:
    """Fill a matrix of any real type, or a memory map, block by block."""
    n, d = X.shape
    rng = np.random.default_rng(seed)
    work = np.float64 if X.dtype == np.float64 else np.float32
    # Uniform numbers cost a fraction of normal ones, and mixing makes them nearly normal.
    scale = (np.sqrt(12) * np.arange(1, d + 1) ** (-DECAY / 2)).astype(work)
    mean = rng.uniform(-2, 2, d).astype(work)
    if d <= DENSE_MIXING:
        mixing = (scale[:, None] * np.linalg.qr(rng.standard_normal((d, d)))[0]).astype(work)
    else:
        scale = rng.permutation(scale)
    rows = max(1, BLOCK // d)
    for start in range(0, n, rows):
        block = rng.random((min(rows, n - start), d), dtype=work)
        block -= 0.5
        block = block @ mixing if d <= DENSE_MIXING else scipy.fft.dct(block * scale, 4, norm="ortho")
        block += mean
        if X.dtype.kind == "b":
            block = block > mean
        elif X.dtype.kind in "iu":
            block = np.rint(20 * block + (128 if X.dtype.kind == "u" else 0))  # fits eight bits
        X[start : start + rows] = block
    return X


@lru_cache(maxsize=5)  # the target rows come back to the same five tall tables
def dense(n: int, d: int, dtype: str = "float64", seed: int = 0) -> np.ndarray:
    return fill(np.empty((n, d), dtype), seed)


@lru_cache(maxsize=1)
def realistic(n: int, d: int, dtype: str, seed: int) -> np.ndarray:
    from tests.realistic import table

    return np.asarray(table(seed, (n, d), dtype).X)


def arrange(X: np.ndarray, layout: str) -> Any:
    """The same values in another memory layout or container."""
    if layout in ("C", "F"):
        return X if layout == "C" else np.asfortranarray(X)
    if layout == "row-strided":
        return np.repeat(X, 2, axis=0)[::2]
    if layout == "strided":
        return np.repeat(X, 2, axis=1)[:, ::2]
    columns = {f"x{j}": column for j, column in enumerate(np.ascontiguousarray(X.T))}
    library = __import__(layout)
    return library.table(columns) if layout == "pyarrow" else library.DataFrame(columns)


def sparse(n: int, d: int, density: float, dtype: str, seed: int = 0) -> scipy.sparse.csr_array:
    """Like word counts: a row takes half of its columns from its topic, and topics follow a power law."""
    rng = np.random.default_rng(seed)
    per_row = max(1, round(density * d))
    # One entry in each band of columns gives sorted rows without duplicates.
    edges = np.linspace(0, d, per_row + 1).astype(np.int32)

    def columns(rows: int) -> np.ndarray:
        return edges[:-1] + (rng.random((rows, per_row)) * np.diff(edges)).astype(np.int32)

    popularity = np.arange(1, TOPICS + 1) ** -DECAY
    topic = rng.choice(TOPICS, n, p=popularity / popularity.sum())
    indices = np.where(rng.random((n, per_row), dtype=np.float32) < 0.5, columns(TOPICS)[topic], columns(n))
    values = (1 + rng.standard_exponential(n * per_row, dtype=np.float32)).astype(dtype)
    starts: np.ndarray = np.arange(n + 1, dtype=np.int32) * per_row
    return scipy.sparse.csr_array((values, indices.ravel(), starts), shape=(n, d))


def stack(m: int, table: Table) -> np.ndarray:
    """m tables of one shape, as an (m, n, d) array."""
    return replace(table, n=m * table.n, layout="C").make().reshape(m, table.n, table.d)


def symmetric(m: int, d: int, dtype: str = "float64", seed: int = 0) -> np.ndarray:
    """m covariance matrices, each from its own sample."""
    X = stack(m, Table(2 * d + 2, d, seed=seed))
    X = X - X.mean(axis=1, keepdims=True)
    A = X.swapaxes(1, 2) @ X
    return ((A + A.swapaxes(1, 2)) / (4 * d + 2)).astype(dtype)


def cloud(table: Table, j: int) -> tuple[np.ndarray, np.ndarray]:
    """Points on a rough surface in the order of a scan, and the indices of j points around each.

    The neighbours are the nearest cells of the scan's grid: a k-d tree would take longer than the benchmark.
    """
    n, d = table.n, table.d
    rng = np.random.default_rng(table.seed)
    width = int(np.sqrt(n)) + 1
    v, u = np.divmod(np.arange(n), width)
    points = 100 + rng.uniform(-0.3, 0.3, (n, d))
    for column, values in zip(range(d), (u, v, 5 * np.sin(u / 20) * np.cos(v / 30)), strict=False):
        points[:, column] += values
    reach = int(np.sqrt(j)) + 1
    du, dv = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    offsets = (du + width * dv)[np.argsort(du**2 + dv**2, kind="stable")[:j]]
    neighbors = np.abs(np.arange(n)[:, None] + offsets)
    # Reflect at both ends, so that border points keep near neighbours.
    return points.astype(table.dtype), np.abs(n - 1 - np.abs(n - 1 - neighbors)) % n


def with_gaps(X: np.ndarray, share: float) -> np.ndarray:
    return np.where(np.random.default_rng(len(X)).random(X.shape) < share, np.nan, X)


def groups(n: int, count: int, least: int) -> np.ndarray:
    """A label for each row, in no order. Beyond the `least` size, a group's rows are log-normal in number."""
    rng = np.random.default_rng(n)
    odds = rng.lognormal(size=count)
    return rng.permutation(np.repeat(np.arange(count), least + rng.multinomial(n - least * count, odds / odds.sum())))


def weights(n: int) -> np.ndarray:
    return np.random.default_rng(n).uniform(1, 3, n)
