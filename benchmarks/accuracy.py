"""The worst relative error of the variances on hard data, with default settings, against mpmath."""

from argparse import Namespace
from collections.abc import Callable
from fractions import Fraction
from functools import partial

import mpmath
import numpy as np

import fastpca

from . import hardware, peers, report

N, D = 5000, 10
DIGITS = 80
POWER_LAW = np.arange(1, D + 1) ** -1.0


def mixed(deviations: np.ndarray) -> np.ndarray:
    """Centred rows with these standard deviations along random axes."""
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((N, D))
    U = np.linalg.qr(scores - scores.mean(axis=0))[0]
    return (U * deviations * np.sqrt(N - 1)) @ np.linalg.qr(rng.standard_normal((D, D)))[0]


def collinear(kappa: float) -> np.ndarray:
    return mixed(np.geomspace(1, 1 / kappa, D))


DATA: dict[str, Callable[[], np.ndarray]] = {
    "float32 near 100": lambda: (100 + mixed(POWER_LAW)).astype(np.float32),
    "offset 1e9": lambda: 1e9 + mixed(POWER_LAW),
    "mixed units, 1e-6 to 1e6": lambda: (1 + mixed(POWER_LAW)) * np.roll(np.geomspace(1e-6, 1e6, D), 3),
    **{f"nearly collinear, kappa 1e{power}": partial(collinear, 10.0**power) for power in (6, 9, 12)},
    "flat spectrum": lambda: 1 + mixed(np.linspace(1, 0.999, D)),
}


def exact_variances(X: np.ndarray) -> np.ndarray:
    """Of the numbers as they are stored: the scatter is exact in integers, and mpmath solves it."""
    fractions = [Fraction(value) for value in X.ravel().tolist()]
    unit = max(fraction.denominator for fraction in fractions)
    whole = np.array([int(fraction * unit) for fraction in fractions], dtype=object).reshape(X.shape)
    n, sums = len(X), whole.sum(axis=0)
    scatter = n * (whole.T @ whole) - np.outer(sums, sums)
    with mpmath.workdps(DIGITS):
        C = mpmath.matrix(scatter.tolist()) / (n * (n - 1) * unit**2)
        return np.sort([float(value) for value in mpmath.eigsy(C, eigvals_only=True)])[::-1]


def centred_svd(X: np.ndarray) -> np.ndarray:
    return np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2 / (len(X) - 1)


def run(args: Namespace) -> int:
    methods = {
        "fastpca": lambda X: fastpca.PCA().fit(X).explained_variance_,
        "np.cov + eigh": lambda X: np.linalg.eigvalsh(np.cov(X.T))[::-1],
        "centred SVD": centred_svd,
    }
    for name, peer in peers.load(args.peers).items():
        if hasattr(peer, "default_variances"):
            methods[name] = peer.default_variances

    sheet = report.Sheet({"data": 28} | {name: max(7, len(name)) for name in methods})
    for name, make in DATA.items():
        if not report.matches(args.k, name):
            continue
        X = make()
        expected, row = exact_variances(X), []
        for method, variances in methods.items():
            try:
                row.append(report.error(np.abs(variances(X.copy()) / expected - 1).max()))
            except report.FAILURES:
                if method == "fastpca":
                    raise
                row.append("fails")
        sheet.add(name, *row)

    note = (
        f"Worst relative error among all {D} variances of {N} rows, against {DIGITS}-digit arithmetic. Each "
        "library runs its default PCA (torch: `pca_lowrank`; faiss converts to float32)."
    )
    print(f"\n{note}")
    if args.write:
        report.publish("accuracy.md", "accuracy", sheet.markdown(), f"{note} {hardware.caption('accuracy')}")
    return 0
