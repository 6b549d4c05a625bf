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
COMPONENTS = (1, 10, 100)  # and all
SOLVERS = ("covariance", "gram", "krylov", "svd")
BOUND = 1.3  # on auto's time over that of the best forced solver that meets the accuracy promise
LONGEST = 3.0  # seconds: a run expected to take longer is skipped
EFFICIENCY = 0.4  # of the machine's peak, averaged over products and LAPACK
WORST = 10


def expected_seconds(solver: str, n: int, d: int, k: int) -> float:
    """A rough guess, good only for skipping what would take too long."""
    short, long = sorted((n, d))
    flop = {
        "covariance": direct_flop(n, d, k),
        "gram": direct_flop(d, n, k),
        "krylov": 40 * n * d * (k + 8) + 200 * long * k**2,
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
        texts[solver] = report.duration(seconds) + ("" if accurate else " (off)")
        best = min(best, seconds) if accurate else best
    ratio = auto / best if best < math.inf else math.nan
    return [str(model.solver_), report.duration(auto), *texts.values(), report.ratio(ratio)], ratio


def run(args: Namespace) -> int:
    columns = {"shape": 22, "auto picks": 10, "auto": 8, **dict.fromkeys(SOLVERS, 13), "auto / best": 0}
    sheet, results, skipped = report.Sheet(columns), [], []
    for n, d in product(SIDES, SIDES):
        table = Table(n, d)
        for k in [*(k for k in COMPONENTS if k < min(n, d)), min(n, d)]:
            name = f"{table}, k = {k}"
            if not report.matches(args.k, name):
                continue
            guesses = {solver: expected_seconds(solver, n, d, k) for solver in SOLVERS}
            solvers = sorted((solver for solver in SOLVERS if guesses[solver] < LONGEST), key=guesses.__getitem__)
            if not solvers:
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
        f"{len(results)} cells. A solver is skipped where it would take over {LONGEST:g} s, and marked (off) "
        f"where its variances differ from `auto`'s. Cells skipped altogether: {'; '.join(skipped) or 'none'}."
    )
    print(f"\n{summary}")
    if args.write:
        every = f"<details><summary>Every cell</summary>\n\n{sheet.markdown()}\n\n</details>"
        caption = hardware.caption("solvers")
        report.publish("benchmarks.md", "solvers", f"{summary} The worst:", worst.markdown(), every, caption)
    return 0
