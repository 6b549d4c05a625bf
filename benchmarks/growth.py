"""Time and peak memory beyond input and result, at 1x and 10x the size, each in a fresh process."""

import multiprocessing
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import fastpca

from . import data, memory, report, timing
from .data import Table

MB = 1e6
TIME_BOUND = 11  # for ten times the size, once the data is out of cache

Call = Callable[[], Any]


def fit(k: int, solver: str, table: Table) -> Call:
    X = table.make()
    return lambda: fastpca.PCA(k, solver=solver).fit(X).components_


def fit_mapped(table: Table) -> Call:
    with tempfile.TemporaryFile() as file:  # the map outlives the file object, and nothing is left on disk
        block = data.dense(min(table.n, 50_000), table.d, table.dtype)
        for start in range(0, table.n, len(block)):
            file.write(block[: table.n - start].tobytes())
        file.flush()
        X: np.ndarray = np.memmap(file, table.dtype, "r", shape=(table.n, table.d))
    return lambda: fastpca.PCA(20).fit(X).components_


def transform(table: Table) -> Call:
    X = table.make()
    return partial(fastpca.PCA(10).fit(X[:1000]).transform, X)


def stream(table: Table) -> Call:
    X = table.make()

    def call() -> np.ndarray:
        model = fastpca.PCA(6)
        for start in range(0, table.n, 1000):
            model.partial_fit(X[start : start + 1000])
        return model.components_

    return call


def rolling(table: Table) -> Call:
    return partial(fastpca.rolling_pca, table.make(), 3, window=250)


def eigh_stack(table: Table) -> Call:
    return partial(fastpca.eigh, data.symmetric(table.n, table.d))


def batch(table: Table) -> Call:
    return partial(fastpca.batch_pca, data.stack(table.n, replace(table, n=50)))


def local(table: Table) -> Call:
    return partial(fastpca.local_pca, *data.cloud(table, 24))


@dataclass(frozen=True)
class Row:
    name: str
    prepare: Callable[[Table], Call]
    table: Table
    grows: str = ""  # the side that is multiplied by ten: "n" or "d"
    bound: float = 0  # bytes
    gauge: Callable[[Call], int] = memory.resident


GIGABYTE, MAPPED = Table(625_000, 200), Table(10_000_000, 200, "float16")
ROWS = [
    Row("covariance solver, k = 10", partial(fit, 10, "covariance"), Table(100_000, 100), "n"),
    Row("gram solver, k = 20", partial(fit, 20, "gram"), Table(500, 20_000), "d"),
    Row("krylov solver, k = 10", partial(fit, 10, "krylov"), Table(5000, 2000), "n"),
    Row("svd solver, k = 10", partial(fit, 10, "svd"), Table(200_000, 50), "n"),
    Row("sparse fit, k = 20", partial(fit, 20, "auto"), Table(50_000, 2000, "float32", "csr", 0.01), "n"),
    Row("transform, k = 10", transform, Table(100_000, 100), "n"),
    Row("partial_fit, batches of 1000", stream, Table(200_000, 64), "n"),
    Row("rolling_pca, window 250, k = 3", rolling, Table(5000, 30), "n"),
    Row("eigh, n matrices of d x d", eigh_stack, Table(50_000, 8), "n"),
    Row("batch_pca, n tables of 50 x d", batch, Table(30_000, 6), "n"),
    Row("local_pca, 24 neighbours", local, Table(300_000, 3), "n"),
    *(
        Row("fit of 1 GB, k = 20", partial(fit, 20, "auto"), table, bound=32 * MB)
        for table in (GIGABYTE, replace(GIGABYTE, layout="F"), Table(2_500_000, 200, "int16"))
    ),
    Row("4 GB memory map, anonymous RSS", fit_mapped, MAPPED, bound=64 * MB, gauge=memory.anonymous),
    Row("4 GB memory map, tracemalloc", fit_mapped, MAPPED, bound=64 * MB, gauge=memory.traced),
    Row("wide fit, k = 20", partial(fit, 20, "auto"), Table(200, 1_000_000, "float32"), bound=500 * MB),
    Row(
        "large sparse fit, k = 50",
        partial(fit, 50, "auto"),
        Table(200_000, 50_000, layout="csr", density=0.001),
        bound=500 * MB,
    ),
]


def measure(row: Row, table: Table) -> tuple[float, int]:
    # Loading LAPACK and starting threads is paid once in a process, not by each call.
    fastpca.PCA(2).fit(data.dense(2000, 300))
    call = row.prepare(table)
    extra = row.gauge(call)
    timing.settle()
    # The bounds are on memory alone, so those long calls get a single timed run.
    return timing.best_time(call, rival=1e-9 if row.bound else np.inf)[0], extra


def in_fresh_process(row: Row, table: Table) -> tuple[float, int]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, row, table).result()


def cells(row: Row) -> list[str]:
    seconds, extra = in_fresh_process(row, row.table)
    usual = [report.duration(seconds), f"{extra / MB:.1f} MB"]
    if not row.grows:
        return [*usual, "", "", "", f"{row.bound / MB:g} MB", "yes" if extra < row.bound else "no"]
    larger = replace(row.table, **{row.grows: 10 * getattr(row.table, row.grows)})
    more_seconds, more_extra = in_fresh_process(row, larger)
    growth = more_seconds / seconds
    tenfold = [report.duration(more_seconds), f"{more_extra / MB:.1f} MB", report.ratio(growth)]
    return [*usual, *tenfold, f"{TIME_BOUND}x", "yes" if growth <= TIME_BOUND else "no"]


def run(args: Namespace) -> int:
    if sys.platform != "linux":
        raise SystemExit("growth reads peak memory from /proc, so it needs Linux")
    columns = {"call": 30, "n x d": 26, "time": 8, "memory": 9, "time at 10x": 11, "memory at 10x": 13}
    sheet, failed = report.Sheet(columns | {"time ratio": 10, "at most": 7, "met": 0}), False
    for row in ROWS:
        if report.matches(args.k, f"{row.name} {row.table}"):
            try:
                sheet.add(row.name, str(row.table), *cells(row))
            except report.FAILURES as problem:  # one broken call should not cost the other rows
                sheet.add(row.name, str(row.table), "failed", report.failure(problem))
                failed = True
    note = "Memory is the peak beyond input and result. 10x multiplies n, or d for the Gram solver."
    print(f"\n{note}")
    return failed
