"""What a feature costs: its time divided by that of the plain call or the usual tool, beside a bound."""

import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import fastpca

from . import cases, data, hardware, report, timing
from .data import Table

Times = tuple[float, float, str]  # the feature's seconds, the baseline's, and a remark

INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
TALL = (Table(1_000_000, 32), Table(100_000, 200))
IMPORT_BOUND = 0.015  # seconds


@dataclass(frozen=True)
class Check:
    name: str
    baseline: str
    bound: float  # on the ratio; without a baseline, on the seconds
    measure: Callable[[], Times]


def pair(call: Callable[[], Any], baseline: Callable[[], Any], budget: float = 0.15) -> Times:
    """Two rounds each, in turn, so that a drift in the machine's speed hits both."""
    times = [timing.time_alone(contender, budget) for contender in (call, baseline) * 2]
    return min(times[::2]), min(times[1::2]), ""


def fit(X: Any, **options: Any) -> Any:
    return fastpca.PCA(5).fit(X, **options).components_


def weights(table: Table) -> Times:
    X = table.make()
    return pair(partial(fit, X, sample_weight=data.weights(table.n)), partial(fit, X))


def element_type(table: Table) -> Times:
    X = data.fill(np.empty((table.n, table.d), table.dtype))
    return pair(partial(fit, X), partial(fit, X.astype(table.result_type)))


def single_precision(call: str, make: Callable[[], np.ndarray]) -> Times:
    X, function = make(), getattr(fastpca, call)
    return pair(partial(function, X.astype(np.float32)), partial(function, X))


def worst_stack(shapes: list[tuple[int, int]]) -> Times:
    """The (length, size) at which we do worst beside NumPy. A quick look finds it; it is then timed well."""

    def times(shape: tuple[int, int], budget: float) -> Times:
        m, d = shape
        A = data.symmetric(m, d)
        ours, theirs = (timing.time_alone(partial(f, A), budget) for f in (fastpca.eigh, np.linalg.eigh))
        return ours, theirs, f"worst at {m} x {d} x {d}"

    def slowness(times: Times) -> float:
        return times[0] / times[1]

    suspects = sorted(shapes, key=lambda shape: slowness(times(shape, 0.005)))[-3:]
    return max((times(shape, 0.1) for shape in suspects), key=slowness)


def one_row_update() -> Times:
    x, S, moments = data.dense(2, 32)[0], np.zeros((32, 32)), fastpca.Moments()

    def outer() -> None:
        nonlocal S
        S += np.outer(x, x)

    return pair(partial(moments.update, x[None]), outer)


def estimator() -> Times:
    X, PCA = Table(100_000, 50).make(), cases.model_class(estimator=True)
    return pair(lambda: PCA(5).fit(X).components_, partial(fit, X))


def frame(library: str) -> Times:
    X = Table(100_000, 50).make()
    return pair(partial(fit, data.arrange(X, library)), partial(fit, X))


def cluster() -> Times:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    try:
        from dask_ml.decomposition import PCA
    except ImportError:
        PCA = None

    def rival(X: Any) -> Any:
        return PCA(5).fit(X) if PCA else da.compute(*da.linalg.svd(X - X.mean(axis=0))[1:])

    def block(block_id: tuple[int, int]) -> np.ndarray:
        return data.fill(np.empty((100_000, 50)), block_id[0])

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=hardware.CORES, **options) as workers, Client(workers):
        X = da.map_blocks(block, chunks=((100_000,) * 10, (50,)), meta=np.empty((0, 0))).persist()
        wait(X)
        ours, theirs = (timing.time_alone(partial(call, X)) for call in (fit, rival))
    return ours, theirs, "dask-ml" if PCA else "dask.array.linalg.svd"


def import_time() -> Times:
    code = "import numpy, time; t = time.perf_counter(); import fastpca; print(time.perf_counter() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7)), 0, ""


CHECKS = [
    *(Check(f"fit with weights, {t}", "no weights", 1.15, partial(weights, t)) for t in TALL),
    *(
        Check(f"fit of type {t}", t.result_type, 1.1, partial(element_type, t))
        for dtype in (*INTEGERS, "float16")
        for t in (Table(shape.n, shape.d, dtype) for shape in TALL)
    ),
    *(
        Check(f"float32 stack, {call} {size}", "float64", 1, partial(single_precision, call, make))
        for call, size, make in [
            ("eigh", "100k x 3 x 3", partial(data.symmetric, 100_000, 3)),
            ("eigh", "20k x 8 x 8", partial(data.symmetric, 20_000, 8)),
            ("eigh", "4k x 16 x 16", partial(data.symmetric, 4000, 16)),
            ("eigh", "1k x 32 x 32", partial(data.symmetric, 1000, 32)),
            ("eigh", "200 x 64 x 64", partial(data.symmetric, 200, 64)),
            ("batch_pca", "20k x 50 x 6", partial(data.stack, 20_000, Table(50, 6))),
        ]
    ),
    *(
        Check(
            f"eigh stacks, every size from {low} to {high}",
            "numpy.linalg.eigh",
            1,
            partial(worst_stack, [(max(16, 20_000 // d**2), d) for d in range(low, high + 1)]),
        )
        for low, high in ((1, 8), (9, 16), (17, 32), (33, 64), (65, 96), (97, 128))
    ),
    *(
        Check(
            f"eigh stacks, length {m}",
            "numpy.linalg.eigh",
            1,
            partial(worst_stack, [(m, d) for d in (1, 2, 3, 5, 7, 11, 16, 23, 32, 48, 64, 128)]),
        )
        for m in (1, 2, 3, 5, 9)
    ),
    Check("Moments.update, one row of 32", "S += np.outer(x, x)", 1, one_row_update),
    Check("estimator fit, 100k x 50", "the core model", 1.2, estimator),
    *(Check(f"{name} frame, 100k x 50", "its array", 1.3, partial(frame, name)) for name in ("pandas", "polars")),
    Check("Dask fit, 1M x 50, local cluster", "Dask's own PCA", 0.2, cluster),
    Check("import fastpca, after NumPy", "", IMPORT_BOUND, import_time),
]


def run(args: Namespace) -> int:
    columns = {"check": 40, "time": 8, "beside": 19, "its time": 8, "ratio": 6, "at most": 7, "met": 3}
    sheet, failed = report.Sheet(columns | {"remark": 0}), False
    for check in CHECKS:
        if not report.matches(args.k, check.name):
            continue
        try:
            seconds, baseline, remark = check.measure()
        except report.FAILURES as problem:  # one broken call should not cost the other rows
            missing = isinstance(problem, ImportError) and "fastpca" not in (problem.name or "fastpca")
            sheet.add(check.name, "skipped" if missing else "failed", report.failure(problem))
            failed |= not missing
            continue
        value = seconds / baseline if check.baseline else seconds
        if check.baseline:
            cells = [check.baseline, report.duration(baseline), report.ratio(value), f"{check.bound:g}x"]
        else:
            cells = ["", "", "", report.duration(check.bound)]
        sheet.add(check.name, report.duration(seconds), *cells, "yes" if value <= check.bound else "no", remark)
    return failed
