"""Holds every route to docs/accuracy.md on realistic tables.

The tests run a short draw. For a long one: python tests/audit.py [COUNT [FIRST SEED]]
"""

import sys
from functools import partial

import numpy as np
from scipy import sparse

import realistic
from fastpca import PCA, Moments, batch_pca, local_pca, rolling_pca
from fixed_point import truth
from oracle import EPS, eps, tolerance

HANDOVERS = {
    "auto": {"covariance", "gram", "krylov", "svd"},
    "covariance": {"covariance", "svd"},
    "gram": {"gram", "svd"},
    "krylov": {"krylov", "covariance", "gram", "svd"},
    "svd": {"svd"},
}


class Judge:
    """What the promise allows for one table."""

    def __init__(self, X, weights=None):
        self.X, self.weights, self.truth = X, weights, truth(X, weights)
        variances, axes, _, mean = self.truth
        self.columns, unit = self.truth.column_variances, eps(X.dtype)
        self.svd_error = 10 * unit * self.truth.kappa if len(variances) else variances
        widths = axes**2 @ self.columns
        self.own_error = ((20 + 4 * sum(X.shape) ** 0.5) * EPS) ** 2 * widths * len(self.columns) ** 0.5
        self.cancelled_error = 10 * EPS * np.sqrt(widths / variances)
        self.own_noise = variances <= self.own_error
        floors = unit**2 * (9 * widths + 2 * axes**2 @ mean**2 + 8 * (axes @ mean) ** 2)
        self.input_noise = variances <= floors + 4.0 * float(np.finfo(X.dtype).smallest_subnormal)

    def check_variances(self, found, one_pass):
        """Each true variance is found in its place, unless it is noise and may be left out."""
        least = max(tolerance(self.X.dtype), 1e-6 if one_pass else 0)
        found, bounds = found.astype(np.float64), np.maximum(least, self.svd_error)
        if one_pass:
            bounds = np.maximum(bounds, self.cancelled_error)
        assert (np.diff(found) <= 0).all() and found[-1] >= 0, "not in order"
        kept, place = found[found > 0], 0
        for i, variance in enumerate(self.truth.variances):
            if place == len(found):
                return
            slack = bounds[i] * variance + self.own_error[i] + float(np.finfo(self.X.dtype).smallest_subnormal)
            if place < len(kept) and abs(kept[place] - variance) <= slack:
                place += 1
            elif not self.own_noise[i] and bounds[i] < 1:
                assert place == len(kept), f"variance {i} is off by {kept[place] / variance - 1:.1e} ({bounds[i]:.0e})"
                assert (self.input_noise | self.own_noise | (bounds >= 1))[i:].all(), f"variance {i} is lost"
        assert place == len(kept) or bounds[-1] >= 1, f"rank {len(kept)} counts noise"

    def check_axes(self, variances, axes):
        unit, d = eps(axes.dtype), axes.shape[1]
        axes, variances = axes.astype(np.float64), variances.astype(np.float64)
        assert np.abs(axes @ axes.T - np.eye(len(axes))).max() <= 50 * d * unit, "axes not orthonormal"
        residuals = np.linalg.norm(axes @ self.truth.factor.T @ self.truth.factor - variances[:, None] * axes, axis=1)
        allowed = np.maximum(tolerance(self.X.dtype) * variances, 50 * d * unit * variances[0])
        zeroed = self.truth.variances[self.input_noise].max(initial=0)
        assert (residuals <= allowed + 2 * zeroed * (variances == 0)).all(), "an axis has a large residual"

    def check_result(self, result, item=0):
        self.check_variances(result.explained_variance[item], True)
        self.check_axes(result.explained_variance[item], result.components[item])

    def check_model(self, model, one_pass):
        variances = model.explained_variance_
        self.check_variances(variances, one_pass)
        self.check_axes(variances, model.components_)
        if not variances[0] and model.rank_:
            return  # All the variances underflow, and the rank is still that of the table times any factor.
        assert model.rank_ == np.count_nonzero(variances), "rank_ disagrees with the variances"
        scores = model.transform(self.X).astype(np.float64)
        weights = np.ones(len(scores)) if self.weights is None else self.weights
        whitened = weights @ scores**2 / (weights.sum() - 1)
        assert not scores[:, model.rank_ :].any(), "a score of no variance is not 0"
        # The last digits of float64 scores cannot be had, so the allowance grows to 5% for the very weakest axes.
        widths = model.components_[: model.rank_].astype(np.float64) ** 2 @ self.columns
        allowed = np.minimum(
            1e-3 + 100 * EPS * np.sqrt(widths / variances[: model.rank_]), 0.05 + 1 / len(scores) ** 0.5
        )
        assert (np.abs(whitened[: model.rank_] - 1) <= allowed).all(), f"whitened variances {whitened}"


def _fit(judge, k, rng, solver, convert=np.asarray):
    model = PCA(k, solver=solver, whiten=True).fit(convert(judge.X), sample_weight=judge.weights)
    judge.check_model(model, False)
    assert model.solver_ in HANDOVERS[solver], f"answered by {model.solver_}"
    spreads = judge.columns[judge.columns > 0]
    if solver != "krylov" and spreads.max(initial=0) < 1e8 * spreads.min(initial=np.inf):
        assert model.solver_ == solver or (solver == "auto" and model.solver_ != "svd"), "handed over without need"


def _batches(judge, rng):
    n = len(judge.X)
    cuts = np.sort(rng.integers(0, n, rng.choice([1, 3, 12])))
    for rows in map(slice, [0, *cuts], [*cuts, n]):
        yield judge.X[rows], None if judge.weights is None else judge.weights[rows]


def _stream(judge, k, rng):
    model = PCA(k, whiten=True)
    for rows, weights in _batches(judge, rng):
        model.partial_fit(rows, sample_weight=weights)
    judge.check_model(model, True)


def _merge(judge, k, rng):
    total = Moments()
    for rows, weights in _batches(judge, rng):
        total.merge(Moments().update(rows, sample_weight=weights))
    judge.check_model(PCA(k, whiten=True).fit_moments(total), True)


def _stack(judge, k, rng):
    stack = np.broadcast_to(judge.X, (rng.choice([1, 6]), *judge.X.shape))
    judge.check_result(batch_pca(stack, k, sample_weight=judge.weights))


def _neighbourhoods(judge, k, rng):
    neighbors = np.tile(np.arange(len(judge.X)), (rng.choice([1, 6]), 1))
    judge.check_result(local_pca(judge.X, neighbors, k, sample_weight=judge.weights))


def _search(judge, k, rng):
    everything = {"n_neighbors": len(judge.X)} if rng.random() < 0.5 else {"radius": 1e300}
    judge.check_result(local_pca(judge.X, None, k, queries=judge.X[-1:], sample_weight=judge.weights, **everything))


def _windows(judge, k, rng):
    """The table is the middle window, among others that share most of its rows."""
    n = len(judge.X)
    extra = min(rng.choice([1, 3, 9]), n)
    rows = np.r_[n - extra : n, :n, :extra]
    weights = None if judge.weights is None else judge.weights[rows]
    judge.check_result(rolling_pca(judge.X[rows], k, window=n, sample_weight=weights), extra)


def _expanding(judge, k, rng):
    n, d = judge.X.shape
    step = 1 if n * d < 500 else n - 1
    judge.check_result(rolling_pca(judge.X, k, step=step, sample_weight=judge.weights), -1)


ROUTES = {solver: partial(_fit, solver=solver) for solver in HANDOVERS}
ROUTES |= {"sparse": partial(_fit, solver="auto", convert=sparse.csr_array), "stream": _stream, "merge": _merge}
ROUTES |= {"stack": _stack, "neighbourhoods": _neighbourhoods, "search": _search}
ROUTES |= {"windows": _windows, "expanding": _expanding}


def faults(seed, shape=None, routes=None):
    """A line for each route that gets this table wrong."""
    X, weights, kinds = realistic.table(seed, shape)
    judge, rng = Judge(X, weights), np.random.default_rng([seed, 1])
    k = None if rng.random() < 0.6 else int(rng.integers(1, min(X.shape) + 1))
    found = []
    for name, route in ROUTES.items():
        # The Gram route is for wide tables, and its matrix would be large.
        if (name == "gram" and len(X) > X.shape[1] + 40) or (routes and name not in routes):
            continue
        try:
            route(judge, k, np.random.default_rng([seed, 2]))
        except (AssertionError, ValueError) as error:
            about = f"{X.shape} {X.dtype}{'' if weights is None else ' weighted'} k={k} {'+'.join(kinds)}"
            found.append(f"seed {seed} {name}: {' '.join(str(error).split())[:120]} | {about}")
    return found


if __name__ == "__main__":
    count, first = (*map(int, sys.argv[1:]), *(20_000, 1_000_000)[len(sys.argv) - 1 :])
    wrong = 0
    for seed in range(first, first + count):
        lines = faults(seed)
        wrong += bool(lines)
        for line in lines:
            print(line, flush=True)
    print(f"{wrong} of {count} tables got a wrong answer")
    sys.exit(bool(wrong))
