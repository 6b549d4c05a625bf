"""Fits the table in src/fastpca/_solvers/costs.py to the times of each route on random shapes, and prints it."""

import math
import statistics
from argparse import Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

import fastpca
from fastpca._solvers import costs
from fastpca._sources import Source, as_source

from . import data, report, timing
from .draws import Dice

ROUTES = {"covariance": costs.covariance_work, "gram": costs.gram_work, "krylov": costs.krylov_work}
SIDES = (130, 30_000)  # below this, the shape alone picks the route
MOST_ENTRIES = 2e7
LONGEST = 0.15e9  # nanoseconds that a timed fit is expected to take
PRIOR = 0.8  # the weight of each present constant, beside 1 for a timing; it holds those that few timings bear on


class Timing(NamedTuple):
    case: int
    work: costs.Work
    nanoseconds: float


def predicted(work: costs.Work, table: dict[str, float]) -> float:
    return sum(table[step] * number for step, number in work.items())


def draw(dice: Dice) -> tuple[Any, int]:
    """A table and a count, on which at least two routes are quick enough to time."""
    while True:
        n, d = dice.size(*SIDES), dice.size(*SIDES)
        k, dtype = dice.size(1, min(n, d, 300)), dice.pick("float64", "float64", "float32", "float32", "uint8")
        density = dice.pick(1, 1, dice.size(1, d // 3) / d, dice.size(d // 100, d // 5) / d) if dtype != "uint8" else 1
        if n * d * density > MOST_ENTRIES:
            continue
        shell = Source()
        shell.shape, shell.fill, shell.single, shell.copies = (n, d), density, dtype != "float64", False
        if sorted(predicted(work(shell, k), costs.NANOSECONDS) for work in ROUTES.values())[1] < LONGEST:
            return data.Table(n, d, dtype, "C" if density == 1 else "csr", density).make(), k


def measure(seed: int, case: int) -> Iterator[Timing]:
    X, k = draw(Dice(seed, case))
    timing.settle()
    for solver, work_of in ROUTES.items():
        work, model = work_of(as_source(X), k), fastpca.PCA(k, solver=solver)
        if predicted(work, costs.NANOSECONDS) < LONGEST:
            seconds = timing.best_time(lambda model=model: model.fit(X), 0.005)[0]  # type: ignore[misc]
            if model.solver_ == solver:
                yield Timing(case, work, seconds * 1e9)


def fit(timings: list[Timing]) -> dict[str, float]:
    """By least squares on the relative errors, and no constant falls by more than a factor of four."""
    present = costs.NANOSECONDS
    shares = [[t.work.get(step, 0) * time / t.nanoseconds for step, time in present.items()] for t in timings]
    matrix = np.vstack([shares, PRIOR * np.eye(len(present))])
    factors = lsq_linear(matrix, np.r_[np.ones(len(timings)), np.full(len(present), PRIOR)], (0.25, np.inf)).x
    return {step: float(f"{time * factor:.2g}") for (step, time), factor in zip(present.items(), factors, strict=True)}


def quality(timings: list[Timing], table: dict[str, float]) -> str:
    errors = [abs(math.log(predicted(t.work, table) / t.nanoseconds)) for t in timings]
    losses = []
    for case in {t.case for t in timings}:
        routes = [t for t in timings if t.case == case]
        chosen = min(routes, key=lambda t: predicted(t.work, table))
        losses.append(chosen.nanoseconds / min(t.nanoseconds for t in routes))
    return (
        f"the median estimate is off by {report.ratio(math.exp(statistics.median(errors)))}; the chosen route takes "
        f"{report.ratio(statistics.geometric_mean(losses))} the quickest one's time, and {report.ratio(max(losses))} "
        "at worst"
    )


def run(args: Namespace) -> int:
    timings = [found for case in range(args.cases) for found in measure(args.seed, case)]
    table = fit(timings)
    print("NANOSECONDS = {", *(f'    "{step}": {time:g},' for step, time in table.items()), "}", sep="\n")
    print(f"With the present table, {quality(timings, costs.NANOSECONDS)}.\nWith this one, {quality(timings, table)}.")
    return 0
