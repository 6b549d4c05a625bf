"""Fresh random cases over every public call: what gets timed gets tuned, and this finds the rest."""

import math
import statistics
from argparse import Namespace
from functools import partial
from types import ModuleType

import numpy as np

import fastpca

from . import hardware, peers, report, timing
from .contest import Outcome, compete
from .draws import Draw, draw

WORST = 10  # rows in the summary, unless more cases than this are losses
CLIFF = 2  # times the time of scikit-learn or LAPACK, which no case should take
COLUMNS = {
    "case": 4,
    "call": 23,
    "size": 60,
    "threads": 7,
    "fastpca": 8,
    "fastest peer": 23,
    "its time": 8,
    "ratio": 6,
    "our error": 9,
    "its error": 9,
    "ratio to an accurate peer": 25,
    "ratio to scikit-learn or LAPACK": 0,
}


def measure(drawn: Draw, threads: int, rivals: dict[str, ModuleType], verbose: bool) -> Outcome:
    case, usual = drawn.build(), fastpca.get_num_threads()
    run_once = partial(compete, case, verbose=verbose)
    try:
        fastpca.set_num_threads(threads)
        # Tiny random tables have constant columns, on which the peers' shortcuts divide by zero.
        with peers.threads(rivals, threads, hardware.CORES), np.errstate(all="ignore"):
            outcome = run_once(rivals, budget=0.01)
            if not outcome.ratio < 1:
                return outcome
            # A loss may be noise, so the leading peers and we are timed again, for longer, and that stands.
            cutoff = timing.BEHIND * outcome.fastest.seconds
            leaders = {score.name.split()[0] for score in outcome.peers if score.seconds < cutoff}
            again = run_once({name: peer for name, peer in rivals.items() if name in leaders}, budget=0.05)
            again.peers += [score for score in outcome.peers if score.name.split()[0] not in leaders]
            return again
    finally:
        fastpca.set_num_threads(usual)


def usual_ratio(outcome: Outcome) -> float:
    """To their default settings where these were timed, and else to scikit-learn at its fastest."""
    tuned = (score.seconds for score in outcome.peers if score.name.startswith("sklearn"))
    seconds = outcome.usual.seconds if math.isfinite(outcome.usual.seconds) else min(tuned, default=math.nan)
    return seconds / outcome.ours.seconds


def cells(outcome: Outcome) -> list[str]:
    ours, peer = outcome.ours, outcome.fastest
    return [
        *(
            report.duration(ours.seconds),
            peer.name,
            report.duration(peer.seconds),
            report.ratio(outcome.ratio),
        ),
        *(report.error(ours.error), report.error(peer.error), report.ratio(outcome.ratio_to_accurate)),
        report.ratio(usual_ratio(outcome)),
    ]


def run(args: Namespace) -> int:
    rivals = peers.load(args.peers)
    print(hardware.record(), end="\n\n")
    for dtype in ("float64", "float32"):
        hardware.peak(dtype)  # measured now, while every thread is allowed

    sheet, results, failed = report.Sheet(COLUMNS), [], []
    for number in args.only or range(args.cases):
        drawn, serial = draw(args.seed, number, args.realistic)
        if not report.matches(args.k, f"{drawn.call} {drawn.size}"):
            continue
        threads = 1 if serial else hardware.CORES
        label = (str(number), drawn.call, drawn.size, str(threads))
        try:
            outcome = measure(drawn, threads, rivals, args.verbose)
        except report.FAILURES as problem:  # one broken call should not cost the other cases
            sheet.add(*label, "failed", report.failure(problem))
            failed.append(str(number))
            continue
        sheet.add(*label, *cells(outcome))
        if math.isfinite(outcome.ratio):
            results.append((outcome, sheet.rows[-1]))

    if failed:
        print(f"\nFailed: --only {','.join(failed)}")
    if not results:
        return bool(failed)
    results.sort(key=lambda result: result[0].ratio)
    losses = [outcome for outcome, _ in results if outcome.ratio < 1]
    print("\nWorst first:")
    worst = report.Sheet(COLUMNS)
    for _, row in results[: max(WORST, len(losses))]:
        worst.add(*row)
    cliffs = [row for outcome, row in results if usual_ratio(outcome) < 1 / CLIFF]
    median = statistics.median(outcome.ratio for outcome, _ in results)
    summary = (
        f"Median of {len(results)} cases: {report.ratio(median)}. Under 1x: {len(losses)}, of which "
        f"{sum(outcome.ratio_to_accurate < 1 for outcome in losses)} against a peer with an accurate answer. "
        f"Over twice as slow as the fastest peer: {sum(outcome.ratio < 1 / CLIFF for outcome in losses)}; "
        f"as scikit-learn or LAPACK: {len(cliffs)}."
    )
    print(f"\n{summary}")
    for row in cliffs:
        worst.show(row)
    if args.write and not failed:
        caption = hardware.caption(f"sweep --seed {args.seed} --cases {args.cases} --realistic {args.realistic:g}")
        worst.rows[WORST:] = [row for row in worst.rows[WORST:] if row in cliffs]
        report.publish("benchmarks.md", "sweep", f"{summary} The worst cases:", worst.markdown(), caption)
    return bool(failed)
