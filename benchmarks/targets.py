"""The main table. A row's target is the fastest peer's time divided by ours, in one run."""

import math
import statistics
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from . import cases, datasets, hardware, peers, report
from .contest import Case, Outcome, compete
from .data import Table

NEAR_LIMIT = 0.85  # a row this near its hardware limit is done, whatever its ratio
SAME_LAPACK = 0.9  # counts as 1x where we and the peer call the same routine


@dataclass(frozen=True)
class Row:
    call: str
    size: str
    target: float
    build: Callable[[], Case]

    @property
    def name(self) -> str:
        return f"{self.call} {self.size}"


def tall(call: str, build: Callable[[Table, int], Case], targets: dict[Table, float]) -> list[Row]:
    return [Row(call, str(t), target, partial(build, t, max(2, t.d // 10))) for t, target in targets.items()]


def by_lapack(build: Callable[..., Case], *arguments: Any) -> Callable[[], Case]:
    """A case that is mostly one large eigenproblem. Each peer would spend many seconds in some build of LAPACK."""
    return lambda: replace(build(*arguments), peers=("scipy syrk", "scipy syev", "torch addmm", "torch eigh"))


def lidar(n: int, **search: Any) -> Callable[[], Case]:
    return lambda: cases.neighborhoods(Table.of(datasets.terrain(n)), **search)


def genotypes_with_gaps() -> Case:
    return cases.mean_filled_fit(Table.of(datasets.genotypes(gaps=0.01)), 10, -1)


D8, D32, D200 = Table(2_000_000, 8), Table(1_000_000, 32), Table(200_000, 200)
F200, F768 = Table(200_000, 200, "float32"), Table(100_000, 768, "float32")
SPARSE = Table(100_000, 2000, "float32", "csr", density=0.05)
GAPPY = Table(20_000, 100)

ROWS = [
    *tall("covariance", lambda t, k: cases.covariance(t), {D8: 9, D32: 6, D200: 2.5, F200: 3, F768: 2.2}),
    Row("covariance", "100k x 768 uint8", 5, partial(cases.covariance, Table(100_000, 768, "uint8"))),
    *tall("PCA.fit", cases.fit, {D8: 8, D32: 6, D200: 2.5, F200: 3, F768: 2.2}),
    Row("PCA.fit", f"{F768}, k = 768", 2, partial(cases.fit, F768, 768)),
    Row("PCA.fit", "20k x 3072 float32, k = 256", 2, by_lapack(cases.fit, Table(20_000, 3072, "float32"), 256)),
    Row("PCA.fit", "8k x 4096 float32, k = 4096", 1, by_lapack(cases.fit, Table(8000, 4096, "float32"), 4096)),
    *tall("transform", cases.transform, {D8: 2, D32: 1.4, D200: 1.5, F768: 1.3}),
    *tall("inverse_transform", cases.inverse_transform, {D8: 1.7, D32: 1.4, D200: 2, F768: 1.7}),
    *(
        Row("eigh, one matrix", f"{d} x {d}", target, partial(cases.eigh, d))
        for d, target in {3: 1.5, 8: 1.8, 16: 2.5, 32: 2, 64: 1, 200: 1, 768: 1}.items()
    ),
    *(Row("eigh, one matrix", f"{d} x {d}", 2, by_lapack(cases.eigh, d)) for d in (1536, 3000)),
    *(
        Row("eigh, a stack", f"{report.count(m)} x {d} x {d}", target, partial(cases.eigh, d, m))
        for m, d, target in [(100_000, 3, 40), (20_000, 8, 15), (4000, 16, 8), (1000, 32, 4), (200, 64, 2)]
    ),
    Row("covariance, small", "100 x 8", 2, partial(cases.covariance, Table(100, 8))),
    *tall("PCA.fit, small", cases.fit, {Table(100, 8): 1.5, Table(1000, 32): 2}),
    Row("transform, one row", "d = 32", 3, partial(cases.transform, Table(1, 32), 3)),
    Row("batch_pca", "20k x 50 x 6", 12, partial(cases.batch_pca, 20_000, Table(50, 6), 6)),
    Row("batch_pca, groups", "1M x 8 in 20k groups", 10, partial(cases.grouped_pca, Table(1_000_000, 8), 20_000)),
    Row("local_pca, search", "300k x 3, 30 neighbours", 3.5, lidar(300_000, n_neighbors=30)),
    Row("shape_features", "300k x 3, radius 1.5", 3.5, lidar(300_000, radius=1.5)),
    Row("local_pca", "1M x 3, 24 neighbours", 25, partial(cases.local_pca, Table(1_000_000, 3), 24, 3)),
    Row("partial_fit", "200 batches of 1000 x 64", 4, partial(cases.stream, 200, Table(1000, 64), 6)),
    Row(
        "rolling_pca",
        "5000 x 30, window 250, k = 3",
        5,
        partial(cases.rolling_pca, Table(5000, 30), 3, window=250),
    ),
    Row("PCA.fit, wide", "500 x 20k, k = 20", 1.5, partial(cases.fit, Table(500, 20_000), 20)),
    Row("PCA.fit, few of many", "20k x 4k, k = 20", 3, partial(cases.fit, Table(20_000, 4000), 20)),
    Row("PCA.fit, sparse", "100k x 2k float32, 5%, k = 50", 6, partial(cases.fit, SPARSE, 50)),
    Row("covariance, pairwise", "20k x 100, 10% gaps", 4, partial(cases.pairwise_covariance, GAPPY, 0.1)),
    Row("PCA.fit, EM", "20k x 100, 10% gaps, k = 10", 10, partial(cases.em_fit, GAPPY, 10, 0.1)),
    Row("PCA.fit, mean filled", "1000 x 15k int8, k = 10", 3, genotypes_with_gaps),
    Row(
        "rolling_pca, pairwise",
        "5000 x 30, window 250, k = 3",
        10,
        partial(cases.pairwise_rolling_pca, Table(5000, 30), 3, 250, 0.1),
    ),
]

COLUMNS = {
    "call": 21,
    "size": 29,
    "fastpca": 8,
    "fastest peer": 23,
    "its time": 8,
    "ratio": 6,
    "target": 6,
    "our error": 9,
    "its error": 9,
    "of limit": 8,
    "met": 0,
}
INTERNAL = ("target", "of limit", "met")  # columns that the manual leaves out


def cells(row: Row, outcome: Outcome) -> list[str]:
    ours, peer = outcome.ours, outcome.fastest
    share = outcome.work.limit() / ours.seconds
    needed = SAME_LAPACK if row.target == 1 else row.target
    met = "yes" if outcome.ratio >= needed else "at limit" if share >= NEAR_LIMIT else "no"
    return [
        *(report.duration(ours.seconds), peer.name, report.duration(peer.seconds)),
        *(report.ratio(outcome.ratio), f"{row.target:g}x"),
        *(report.error(ours.error), report.error(peer.error), f"{share:.0%}", met),
    ]


def run(args: Namespace) -> int:
    rows = [row for row in ROWS if report.matches(args.k, row.name)]
    if not rows:
        raise SystemExit(f"no row contains {args.k!r}")
    rivals = peers.load(args.peers)
    rivals.pop(peers.USUAL, None)  # the tuned ways of the same libraries are never slower
    machine = [hardware.record(), hardware.limits()]
    print(*machine, sep="\n", end="\n\n")

    sheet, ratios, failed = report.Sheet(COLUMNS), {}, False
    for row in rows:
        try:
            outcome = compete(row.build(), rivals, rematches=1, verbose=args.verbose)
        except report.FAILURES as problem:  # one broken call should not cost the other rows
            sheet.add(row.call, row.size, "failed", report.failure(problem))
            failed = True
            continue
        sheet.add(row.call, row.size, *cells(row, outcome))
        if math.isfinite(outcome.ratio):
            ratios[row] = outcome.ratio
    if not ratios:
        return failed

    summary = f"Geometric mean of {len(ratios)} ratios: {report.ratio(statistics.geometric_mean(ratios.values()))}."
    print(f"\n{summary} Of their targets: {report.ratio(statistics.geometric_mean(row.target for row in ratios))}.")
    if args.write and not failed:
        report.publish("benchmarks.md", "targets", summary, sheet.markdown(INTERNAL), machine[0])
    return failed
