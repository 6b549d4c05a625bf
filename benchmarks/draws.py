"""Random cases for the sweep. A case depends on the seed and its own number alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from . import cases, reference
from .contest import Case
from .data import FRAMES, SPARSE, Table
from .peers import direct_flop

# Costs are in FLOP of a large matrix product; the cap keeps the fastest peer to some tens of milliseconds.
CAP = 3e9
FLOOR = 2e7  # of a realistic case, so that it takes over 100 microseconds and the data decides its time
ELEMENT = 120  # reading or writing one number
PYTHON_CALL = 1e6  # one step of a peer's Python loop, or one column of a dataframe
MAX_ROWS, MAX_COLUMNS = 10_000_000, 5000

FLOATS = ("float64", "float32")
TYPES = (*FLOATS, *FLOATS, *FLOATS, "float16", "uint8", "int16", "int32", "int64")
LAYOUTS = ("C", "C", "C", "F", "F", "row-strided", "strided")


@dataclass(frozen=True)
class Draw:
    call: str
    size: str
    cost: float
    build: Callable[[], Case]


class Dice:
    def __init__(self, seed: int, number: int) -> None:
        self.rng = np.random.default_rng([seed, number])

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def size(self, low: int, high: int) -> int:
        """Log-uniform, both ends included."""
        return min(high, int(math.exp(self.rng.uniform(math.log(low), math.log(high + 1)))))

    def table(self, source: str = "array", rows: int = 2, columns: int = 1) -> Table:
        n, d, seed = self.size(rows, MAX_ROWS), self.size(columns, MAX_COLUMNS), self.size(1, 1 << 30)
        if source == "sparse":
            d = self.size(20, MAX_COLUMNS)
            density = self.size(1, d // 10) / d
            return Table(max(n, 20), d, self.pick(*FLOATS), self.pick("csr", *SPARSE), density, seed)
        if source == "realistic":
            layout = self.pick("C", "C", "F", "pandas")
            return Table(max(n, 3), max(d, 2), self.pick(*FLOATS), layout, seed=seed, realistic=True)
        if source == "frame":
            return Table(n, d, self.pick(*FLOATS), self.pick(*FRAMES), seed=seed)
        return Table(n, d, self.pick(*TYPES), self.pick(*LAYOUTS), seed=seed)

    def small(self, rows: int, columns: int) -> Table:
        return Table(self.size(2, rows), self.size(1, columns), self.pick(*FLOATS), seed=self.size(1, 1 << 30))


def reading(table: Table) -> float:
    # A sparse table counts in full, since its reference is dense.
    return ELEMENT * table.n * table.d + PYTHON_CALL * table.d * (table.layout in FRAMES)


def solving(d: int) -> float:
    """One LAPACK eigenproblem, which is far from the machine's peak until d is large."""
    return 2e4 + 3e3 * d**2 + 10 * d**3


def covariance(call: str, build: Callable[..., Case], source: str, dice: Dice) -> Draw:
    t = dice.table(source)
    return Draw(call, str(t), reading(t) + (t.n + 2 * ELEMENT) * t.d**2, partial(build, t))


def fit(call: str, build: Callable[..., Case], source: str, dice: Dice) -> Draw:
    t = dice.table(source)
    short, long = sorted((t.n, t.d))
    k = dice.pick(short, *[dice.size(1, short)] * 2) if t.realistic else dice.size(1, short)
    cost = reading(t) + 2 * direct_flop(long, short, k) + solving(short)
    return Draw(call, f"{t}, k = {k}", cost, partial(build, t, k))


def product(call: str, build: Callable[..., Case], source: str, dice: Dice, spare: int = 0) -> Draw:
    t = dice.table(source, rows=1, columns=1 + spare)
    k = dice.size(1, t.d - spare)
    training = 40 * t.d * k**2 + solving(min(t.d, 2 * k))
    cost = reading(t) + t.n * k * (ELEMENT + 2 * t.d) + training
    return Draw(call, f"{t}, k = {k}", cost, partial(build, t, k))


def eigh(call: str, stacked: bool, vectors: bool, dice: Dice) -> Draw:
    m, d = (dice.size(1, 1_000_000), dice.size(1, 128)) if stacked else (None, dice.size(1, MAX_COLUMNS))
    k, dtype = dice.pick(None, None, dice.size(1, d)), dice.pick(*FLOATS)
    size = f"{m} x " * stacked + str(Table(d, d, dtype)) + (f", top = {k}" if k else "")
    return Draw(call, size, (m or 1) * solving(d), partial(cases.eigh, d, m, dtype, k=k, vectors=vectors))


def fit_covariance(dice: Dice) -> Draw:
    d, dtype = dice.size(1, MAX_COLUMNS), dice.pick(*FLOATS)
    k = dice.size(1, d)
    size = f"{Table(d, d, dtype)}, k = {k}"
    return Draw("fit_covariance", size, solving(d), partial(cases.fit_covariance, d, k, dtype))


def stack(call: str, dice: Dice) -> Draw:
    m, t = dice.size(1, 1_000_000), dice.small(2000, 128)
    k = dice.size(1, min(t.n, t.d))
    cost = m * (reading(t) + (2 * t.n + ELEMENT) * t.d**2 + 5e3)
    if call in ("covariance", "correlation"):
        build = partial(cases.stacked_covariance, m, t, normalize=call == "correlation")
        return Draw(f"{call}, stack", f"{m} x {t}", cost, build)
    if call == "batch_pca":
        return Draw(call, f"{m} x {t}, k = {k}", cost + m * solving(t.d), partial(cases.batch_pca, m, t, k))
    build = partial(cases.stacked_product, m, t, k, inverse=call == "reconstruct")
    return Draw(f"{call}, stack", f"{m} x {t}, k = {k}", cost, build)


def local_pca(dice: Dice) -> Draw:
    t = replace(dice.small(1_000_000, 1), d=dice.pick(2, 3, 3, dice.size(2, 32)))
    j = dice.size(min(4, t.n), min(200, t.n))
    k = dice.size(1, min(j, t.d))
    cost = 3 * j * reading(t) + t.n * solving(t.d)
    return Draw("local_pca", f"{t}, {j} neighbours, k = {k}", cost, partial(cases.local_pca, t, j, k))


def rolling_pca(option: str, dice: Dice) -> Draw:
    t = dice.small(100_000, 128)
    span = dice.size(2, t.n)
    k = dice.size(1, min(span, t.d))
    build = partial(cases.rolling_pca, t, k, **{option: span})
    return Draw("rolling_pca", f"{t}, {option} {span}, k = {k}", t.n * (solving(t.d) + 1e5), build)


def stream(call: str, dice: Dice) -> Draw:
    batches, t = dice.size(2, 1000), replace(dice.small(2, 1000), n=dice.size(1, 100_000))
    k = dice.size(1, min(batches * t.n, t.d))
    cost = batches * (reading(t) + (4 * t.n + ELEMENT) * t.d**2 + 3 * PYTHON_CALL) + solving(t.d)
    build = partial(cases.stream, batches, t, k, moments=call == "Moments")
    return Draw(call, f"{batches} batches of {t}, k = {k}", cost, build)


def realistic_eigh(vectors: bool, dice: Dice) -> Draw:
    """Of a realistic table's covariance, which is often singular and in mixed units."""
    t = dice.table("realistic")
    k = dice.pick(None, None, dice.size(1, t.d))
    size = f"covariance of {replace(t, layout='C')}" + (f", top = {k}" if k else "")
    cost = solving(t.d) if reading(t) + t.n * t.d**2 < CAP else math.inf

    def build() -> Case:
        return cases.eigh_of(reference.covariance(t.make()).astype(t.dtype), k, vectors)

    return Draw("eigh" if vectors else "eigvalsh", size, cost, build)


def realistic_parts(call: str, dice: Dice) -> Draw:
    """A realistic table cut into equal batches, which are streamed or fitted one by one."""
    m, t = dice.size(2, 1000), replace(dice.table("realistic"), layout="C")
    k = dice.size(1, min(t.n, t.d))
    each = reading(t) + (4 * t.n + ELEMENT) * t.d**2 + PYTHON_CALL + solving(t.d)
    build = partial(cases.stream if call == "partial_fit" else cases.batch_pca, m, t, k)
    return Draw(call, f"{m} x {t}, k = {k}", m * each, build)


# Each kind of case, and how often it comes up.
KINDS: list[tuple[int, Callable[[Dice], Draw]]] = [
    *(
        (weight * share, partial(kind, call, build, source))
        for source, share in (("array", 3), ("frame", 1), ("sparse", 1))
        for weight, kind, call, build in (
            (2, covariance, "covariance", cases.covariance),
            (1, covariance, "correlation", cases.correlation),
            (3, fit, "PCA.fit", cases.fit),
            (2, product, "transform", cases.transform),
        )
    ),
    (2, partial(covariance, "covariance, weights", partial(cases.covariance, weighted=True), "array")),
    (2, partial(fit, "PCA.fit, standardize", partial(cases.fit, standardize=True), "array")),
    (3, partial(fit, "fit_transform", cases.fit_transform, "array")),
    (2, partial(fit, "estimator fit", partial(cases.fit, estimator=True), "array")),
    (1, partial(fit, "estimator fit_transform", partial(cases.fit_transform, estimator=True), "array")),
    (1, partial(product, "estimator transform", partial(cases.transform, estimator=True), "array")),
    (3, partial(product, "project", partial(cases.transform, function=True), "array")),
    (1, partial(product, "project", partial(cases.transform, function=True), "sparse")),
    (3, partial(product, "inverse_transform", cases.inverse_transform, "array")),
    (3, partial(product, "reconstruct", partial(cases.inverse_transform, function=True), "array")),
    *(
        (1, partial(product, method, partial(cases.row_scores, method=method), "array", spare=1))
        for method in ("reconstruction_error", "hotelling_t2", "score_samples")
    ),
    (4, partial(eigh, "eigh", False, True)),
    (2, partial(eigh, "eigvalsh", False, False)),
    (4, partial(eigh, "eigh, stack", True, True)),
    (2, partial(eigh, "eigvalsh, stack", True, False)),
    (1, fit_covariance),
    *((1, partial(stack, call)) for call in ("covariance", "correlation", "project", "reconstruct")),
    (3, partial(stack, "batch_pca")),
    (3, local_pca),
    *((2, partial(rolling_pca, option)) for option in ("window", "halflife")),
    *((2, partial(stream, call)) for call in ("partial_fit", "Moments")),
]

REALISTIC_KINDS: list[tuple[int, Callable[[Dice], Draw]]] = [
    (8, partial(fit, "PCA.fit", cases.fit, "realistic")),
    (2, partial(fit, "PCA.fit, standardize", partial(cases.fit, standardize=True), "realistic")),
    (2, partial(fit, "estimator fit_transform", partial(cases.fit_transform, estimator=True), "realistic")),
    (1, partial(covariance, "covariance", cases.covariance, "realistic")),
    (2, partial(realistic_eigh, True)),
    (1, partial(realistic_eigh, False)),
    (2, partial(realistic_parts, "partial_fit")),
    (2, partial(realistic_parts, "batch_pca")),
]


def draw(seed: int, number: int, realistic_share: float) -> tuple[Draw, bool]:
    """A case under the cap, and whether it runs on one thread."""
    dice = Dice(seed, number)
    kinds, floor = (REALISTIC_KINDS, FLOOR) if dice.rng.random() < realistic_share else (KINDS, 0)
    kind = dice.pick(*(kind for weight, kind in kinds for _ in range(weight)))
    serial = dice.pick(True, False)
    while not floor <= (case := kind(dice)).cost <= CAP:
        pass
    return case, serial
