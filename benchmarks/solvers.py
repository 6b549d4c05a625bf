"""``solver="auto"`` beside each forced solver, over a grid of shapes."""

import math
from argparse import Namespace
from itertools import product

import fastpca

from . import hardware, reference, report, timing
from .contest import TOLERANCE
from .data import Table
from .peers import direct_flop

SIDES = (10, 100, 500, 2000, 20_000)
SPARSE_SHAPES = ((100, 2000), (2000, 100), (500, 20_000), (20_000, 500), (2000, 2000), (20_000, 2000))
DENSITY = 0.02
COMPONENTS = (1, 10, 100)  # and all
SOLVERS = ("covariance", "gram", "krylov", "svd")
BOUND = 1.3  # on auto's time over that of the best forced solver that meets the accuracy promise
HOPELESS = 50  # and so is one expected to take this many times the quickest, unless it is quick too
QUICK = 0.05
LONGEST = 1.5  # seconds: a run expected to take longer is skipped
EFFICIENCY = 0.4  # of the machine's peak, averaged over products and LAPACK
WORST = 10


def tables() -> list[Table]:
    dense = [Table(n, d) for n, d in product(SIDES, SIDES)]
    return dense + [Table(n, d, layout="csr", density=DENSITY) for n, d in SPARSE_SHAPES]


def expected_seconds(solver: str, table: Table, k: int) -> float:
    """A rough guess, good only for skipping what would take too long."""
    n, d = table.n, table.d
    short, long = sorted((n, d))
    work = min(10 * table.density, 1)  # of a dense product
    flop = {
        "covariance": direct_flop(int(n * work), d, k),
        "gram": direct_flop(int(d * work), n, k),
        "krylov": 40 * work * n * d * (k + 8) + 200 * long * k**2,
        "svd": 6 * long * short**2 + 8 * short**3,
    }[solver]
    return flop / (EFFICIENCY * hardware.peak("float64"))


def measure(table: Table, k: int, solvers: list[str]) -> tuple[list[str], float]:
    """One cell's text, and auto's time over that of the best forced solver."""
    X = table.make()

    def timed(solver: str, rival: float) -> tuple[float, fastpca.PCA]:
        timing.settle()
        return timing.best_time(lambda: fastpca.PCA(k, solver=solver).fit(X), 0.05, rival)

    auto, model = timed("auto", math.inf)
    best, texts = math.inf, dict.fromkeys(SOLVERS, "skipped")
    for solver in solvers:
        try:
            seconds, forced = timed(solver, min(auto, best))
        except (ValueError, MemoryError):  # LinAlgError is a ValueError
            texts[solver] = "refuses"
            continue
        # auto is the yardstick: the tests hold it to the promise, and a reference would double the run.
        error = reference.variance_error(forced.explained_variance_, model.explained_variance_)
        accurate = error <= 2 * TOLERANCE["float64"]
        note = " (off)" if not accurate else "" if forced.solver_ == solver else "*"
        texts[solver] = report.duration(seconds) + note
        best = min(best, seconds) if accurate else best
    ratio = auto / best if best < math.inf else math.nan
    return [str(model.solver_), report.duration(auto), *texts.values(), report.ratio(ratio)], ratio


def run(args: Namespace) -> int:
    columns = {"shape": 30, "auto picks": 10, "auto": 8, **dict.fromkeys(SOLVERS, 13), "auto / best": 0}
    sheet, results, skipped = report.Sheet(columns), [], []
    for table in tables():
        n, d = table.n, table.d
        for k in [*(k for k in COMPONENTS if k < min(n, d)), min(n, d)]:
            name = f"{table}, k = {k}"
            if not report.matches(args.k, name):
                continue
            guesses = {solver: expected_seconds(solver, table, k) for solver in SOLVERS}
            longest = min(LONGEST, max(HOPELESS * min(guesses.values()), QUICK))
            solvers = sorted((solver for solver in SOLVERS if guesses[solver] < longest), key=guesses.__getitem__)
            if len(solvers) < 2:
                skipped.append(name)
                continue
            cells, ratio = measure(table, k, solvers)
            if ratio > BOUND:  # it may be noise, so the second result stands
                cells, ratio = measure(table, k, solvers)
            sheet.add(name, *cells)
            if math.isfinite(ratio):
                results.append((ratio, sheet.rows[-1]))

    results.sort(key=lambda result: -result[0])
    print("\nWorst first:")
    worst = report.Sheet(columns)
    for _, row in results[:WORST]:
        worst.add(*row)
    summary = (
        f"`auto` is within {BOUND}x of the best forced solver in {sum(r <= BOUND for r, _ in results)} of "
        f"{len(results)} cells. A solver is skipped where it would take over {LONGEST:g} s or {HOPELESS} times "
        f"the quickest, and marked (off) where its variances differ from `auto`'s, or * where it handed over. "
        f"Cells with fewer than two solvers to compare: {'; '.join(skipped) or 'none'}."
    )
    print(f"\n{summary}")
    return 0
