"""One builder for each public call: its input, our way to make it, its reference and its least work.

A builder's ``job`` names the function that peers offer it under; ``peers/__init__.py`` lists them.
"""

import importlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

import fastpca

from . import data, reference
from .contest import Case
from .data import Table
from .hardware import Work
from .peers import USUAL, Way, direct_flop, eigh_flop
from .reference import sample, wide

KRYLOV_PASSES = 10  # about the fewest products with X.T @ X in which an iterative fit converges
ESTIMATORS = ("sklearn", "intelex PCA", USUAL)  # the peers that work in a scikit-learn pipeline


def work(table: Table, written: float, flop: float, items: int = 1) -> Work:
    """One read of the table, ``written`` elements of result and ``flop`` operations, for each item."""
    read = table.n * table.d * table.density * (np.dtype(table.dtype).itemsize + 4 * table.sparse)
    written *= np.dtype(table.result_type).itemsize
    return Work(items * read, items * written, items * flop, table.result_type)


def job(name: str, table: Table) -> str:
    return f"sparse_{name}" if table.sparse else name


def model_class(estimator: bool) -> Any:
    return importlib.import_module("fastpca.sklearn").PCA if estimator else fastpca.PCA


def covariance(table: Table, *, weighted: bool = False) -> Case:
    X = table.make()
    options = {"weights": data.weights(table.n)} if weighted else {}
    call = partial(fastpca.covariance, sample_weight=options["weights"]) if weighted else fastpca.covariance
    error = partial(reference.matrix_error, expected=reference.covariance(X, **options))
    least = work(table, table.d**2, table.n * (table.d * table.density) ** 2)
    name = "weighted_covariance" if weighted else job("covariance", table)
    return Case(name, X, options, Way("", call), error, least)


def correlation(table: Table) -> Case:
    X = table.make()
    error = partial(reference.matrix_error, expected=reference.correlation(reference.covariance(X)))
    least = work(table, table.d**2, table.n * (table.d * table.density) ** 2)
    return Case(job("correlation", table), X, {}, Way("", fastpca.correlation), error, least)


def fit(table: Table, k: int, *, estimator: bool = False, standardize: bool = False, share: float = 0) -> Case:
    n, d, density = table.n, table.d, table.density
    PCA = model_class(estimator)
    if standardize:
        PCA = partial(PCA, standardize=True)
    # Reading the axes is timed, so that a lazy model cannot put work off.
    read = attrgetter("explained_variance_", "components_")
    ours = Way("", lambda X: read(PCA(share or k).fit(X)), lambda result: result[0])
    error = partial(reference.variance_error, expected=reference.variances(table, standardize))
    direct = n * d * min(n, d) * density**2 + eigh_flop(min(n, d), k)
    least = work(table, k * d, min(direct, KRYLOV_PASSES * 4 * n * d * density * k))
    name = "standardized_fit" if standardize else job("fit", table)
    return Case(name, table.make(), {"k": k}, ours, error, least, ESTIMATORS if estimator else None)


def fit_transform(table: Table, k: int, *, estimator: bool = False) -> Case:
    PCA, expected = model_class(estimator), reference.variances(table)

    def error(Z: Any) -> float:  # the variances of the scores do not depend on the signs of the axes
        return reference.variance_error(wide(Z).var(axis=0, ddof=1), expected)

    ours = Way("", lambda X: PCA(k).fit_transform(X))
    least = work(table, table.n * k, direct_flop(table.n, table.d, k) + 2 * table.n * table.d * k)
    peers = ESTIMATORS if estimator else None
    return Case("fit_transform", table.make(), {"k": k}, ours, error, least, peers)


def training(table: Table, k: int) -> Table:
    """A few rows like the table's, on which each library fits its own model before the clock starts."""
    layout = table.layout if table.layout in data.FRAMES else "C"
    return Table(2 * k + 10, table.d, table.result_type, layout, seed=table.seed)


def with_basis(call: Callable[..., Any], model: Any) -> Way:
    return Way("", call, lambda result: (result, model.components_, model.mean_))


def transform(table: Table, k: int, *, estimator: bool = False, function: bool = False) -> Case:
    """``PCA.transform``, or ``project`` with ``function``. One row goes in as a vector."""
    X, train = table.make(), training(table, k).make()
    model = model_class(estimator)(k).fit(train)
    axes, mean = model.components_, model.mean_
    rows = sample(table.n)
    checked = wide(X.tocsr()[rows] if table.sparse else np.asarray(X)[rows])
    if table.n == 1 and isinstance(X, np.ndarray) and not estimator:
        X = X[0]

    def error(answer: tuple[Any, Any, Any]) -> float:
        Z, axes, mean = answer
        return reference.array_error(np.reshape(Z, (-1, k))[rows], (checked - wide(mean)) @ wide(axes).T)

    ours = with_basis((lambda X: fastpca.project(X, axes, mean)) if function else model.transform, model)
    options = {"train": np.ascontiguousarray(train), "k": k}
    least = work(table, table.n * k, 2 * table.n * table.d * table.density * k)
    return Case(job("transform", table), X, options, ours, error, least, ESTIMATORS if estimator else None)


def inverse_transform(table: Table, k: int, *, function: bool = False) -> Case:
    """``PCA.inverse_transform``, or ``reconstruct`` with ``function``. ``table`` describes the result."""
    scores = replace(table, d=k)
    Z, train = data.arrange(data.fill(np.empty((table.n, k), table.dtype)), table.layout), training(table, k)
    model = fastpca.PCA(k).fit(train.make())
    axes, mean = model.components_, model.mean_
    rows = sample(table.n)

    def error(answer: tuple[Any, Any, Any]) -> float:
        X, axes, mean = answer
        return reference.array_error(np.asarray(X)[rows], wide(Z[rows]) @ wide(axes) + wide(mean))

    call = (lambda Z: fastpca.reconstruct(Z, axes, mean)) if function else model.inverse_transform
    least = work(scores, table.n * table.d, 2 * table.n * table.d * k)
    options = {"train": train.make(), "k": k}
    return Case("inverse_transform", Z, options, with_basis(call, model), error, least)


def row_scores(table: Table, k: int, method: str) -> Case:
    """``reconstruction_error``, ``hotelling_t2`` or ``score_samples``, for k < d."""
    X, d = table.make(), table.d
    model = fastpca.PCA(k).fit(training(table, k).make())
    rows = sample(table.n)
    axes, variances = wide(model.components_), wide(model.explained_variance_)
    noise = float(model.noise_variance_)
    centred = wide(np.asarray(X)[rows]) - model.mean_
    Z = centred @ axes.T
    q, t2 = ((centred - Z @ axes) ** 2).sum(axis=1), (Z**2 / variances).sum(axis=1)
    constant = d * np.log(2 * np.pi) + np.log(variances).sum() + (d - k) * np.log(noise)
    expected = {
        "reconstruction_error": q,
        "hotelling_t2": t2,
        "score_samples": -(t2 + q / noise + constant) / 2,
    }

    def error(scores: Any) -> float:
        return reference.array_error(np.asarray(scores)[rows], expected[method])

    least = work(table, table.n, 2 * table.n * d * k)
    return Case(method, X, {"model": model}, Way("", getattr(model, method)), error, least)


def eigh(d: int, m: int | None = None, dtype: str = "float64", *, k: int | None = None, vectors: bool = True) -> Case:
    """``eigh``, or ``eigvalsh`` without ``vectors``, of one matrix or a stack of m."""
    return eigh_of(data.symmetric(m, d, dtype) if m else data.symmetric(1, d, dtype)[0], k, vectors)


def eigh_of(A: np.ndarray, k: int | None, vectors: bool) -> Case:
    d, expected = A.shape[-1], reference.eigenvalues(A)
    call = fastpca.eigh if vectors else fastpca.eigvalsh
    ours = Way("", partial(call, top=k) if k else call)
    k = k or d

    def error(answer: Any) -> float:
        return reference.eigen_error(A, expected, *(answer if vectors else [answer]))

    least = work(Table(d, d, A.dtype.name), k + vectors * k * d, eigh_flop(d, k * vectors), A.size // d**2)
    return Case("eigh" if vectors else "eigvalsh", A, {"k": k}, ours, error, least)


def fit_covariance(d: int, k: int, dtype: str) -> Case:
    read = attrgetter("explained_variance_", "components_")
    ours = Way("", lambda C: read(fastpca.PCA(k).fit_covariance(C)), lambda r: (r[0][::-1], r[1][::-1].T))
    return replace(eigh(d, None, dtype, k=k), ours=ours)


def stacked_covariance(m: int, table: Table, *, normalize: bool = False) -> Case:
    X, items = data.stack(m, table), sample(m)
    expected = reference.stacked_covariance(X[items])
    expected = reference.correlation(expected) if normalize else expected

    def error(C: Any) -> float:
        return reference.matrix_error(np.asarray(C)[items], expected)

    ours = Way("", fastpca.correlation if normalize else fastpca.covariance)
    least = work(table, table.d**2, table.n * table.d**2, m)
    return Case("stacked_covariance", X, {"normalize": normalize}, ours, error, least)


def stacked_product(m: int, table: Table, k: int, *, inverse: bool = False) -> Case:
    """``project``, or ``reconstruct`` with ``inverse``, with a basis and a mean for each item."""
    source = replace(table, d=k) if inverse else table
    X, items = data.stack(m, source), sample(m)
    axes = data.stack(m, replace(table, n=k, seed=table.seed + 1))
    mean = data.dense(m, table.d, table.dtype, table.seed)
    x, w, shift = wide(X[items]), wide(axes[items]), wide(mean[items, None])
    expected = x @ w + shift if inverse else (x - shift) @ w.swapaxes(1, 2)
    call = fastpca.reconstruct if inverse else fastpca.project

    def error(result: Any) -> float:
        return reference.array_error(np.asarray(result)[items], expected)

    least = work(source, expected[0].size, 2 * table.n * table.d * k, m)
    name = "stacked_reconstruct" if inverse else "stacked_project"
    return Case(name, X, {"axes": axes, "mean": mean}, Way("", lambda X: call(X, axes, mean)), error, least)


def many_fits(call: Callable[..., Any], items: np.ndarray, C: np.ndarray) -> tuple[Way, Callable[..., float]]:
    """Our way and the error for a call that fits many PCAs, where ``items`` have the covariances C."""
    expected = reference.spectrum(C)

    def error(variances: Any) -> float:
        return reference.variance_error(np.asarray(variances)[items], expected)

    return Way("", call, attrgetter("explained_variance")), error


def batch_pca(m: int, table: Table, k: int) -> Case:
    X, items, d = data.stack(m, table), sample(m), table.d
    C = reference.stacked_covariance(X[items], smaller=True)
    ours, error = many_fits(lambda X: fastpca.batch_pca(X, k), items, C)
    least = work(table, (k + 1) * d + 2 * k, direct_flop(table.n, d, k), m)
    return Case("batch_pca", X, {"k": k}, ours, error, least)


def local_pca(table: Table, j: int, k: int) -> Case:
    (points, neighbors), items, d = data.cloud(table, j), sample(table.n), table.d
    C = reference.stacked_covariance(points[neighbors[items]])
    ours, error = many_fits(lambda points: fastpca.local_pca(points, neighbors, k), items, C)
    least = work(table, table.n * ((k + 1) * d + 2 * k), table.n * direct_flop(j, d, k))
    least = replace(least, read=least.read + neighbors.nbytes)
    return Case("local_pca", points, {"neighbors": neighbors, "k": k}, ours, error, least)


def grouped_pca(table: Table, count: int) -> Case:
    X, labels, items, d = table.make(), data.groups(table.n, count, 2), sample(count), table.d
    C = np.array([reference.covariance(X[labels == item]) for item in items])
    ours, error = many_fits(lambda X: fastpca.batch_pca(X, groups=labels), items, C)
    least = work(table, count * (d + 3) * d, table.n * d**2 + count * eigh_flop(d, d))
    return Case("grouped_pca", X, {"k": d, "groups": labels}, ours, error, least)


def neighborhoods(table: Table, *, n_neighbors: int | None = None, radius: float | None = None) -> Case:
    """``local_pca`` of 3-D points with its own search; with a ``radius``, ``shape_features`` too."""
    points, items = table.make(), sample(table.n)
    expected = reference.flatness(points, items, n_neighbors, radius)

    def call(points: np.ndarray) -> Any:
        result = fastpca.local_pca(points, n_neighbors=n_neighbors, radius=radius, invalid="nan")
        return result.explained_variance, radius and fastpca.shape_features(result)

    def error(flatness: Any) -> float:  # not the worst, since neighbours that tie for the last place may differ
        return float(np.nanquantile(np.abs(flatness[items] - expected), 0.9))

    ours = Way("", call, lambda result: np.sqrt(result[0][:, -1] / result[0][:, 0]))
    least = work(table, 18 * table.n, table.n * direct_flop(n_neighbors or 30, 3, 3))
    return Case("neighborhoods", points, {"n_neighbors": n_neighbors, "radius": radius}, ours, error, least)


def pairwise_covariance(table: Table, gaps: float) -> Case:
    X = data.with_gaps(table.make(), gaps)
    error = partial(reference.matrix_error, expected=reference.pairwise_covariance(X))
    ours = Way("", partial(fastpca.covariance, missing="pairwise"))
    return Case("pairwise_covariance", X, {}, ours, error, work(table, table.d**2, table.n * table.d**2))


def em_fit(table: Table, k: int, gaps: float) -> Case:
    """Its error is measured against the table without gaps, so it is mostly chance, not rounding."""
    error = partial(reference.variance_error, expected=reference.variances(table))
    ours = Way("", lambda X: fastpca.PCA(k, missing="em").fit(X).explained_variance_)
    least = work(table, k * table.d, direct_flop(table.n, table.d, k))
    return Case("em_fit", data.with_gaps(table.make(), gaps), {"k": k}, ours, error, least)


def mean_filled_fit(table: Table, k: int, gap: int) -> Case:
    """Of integers with fewer rows than columns, in which ``gap`` marks the missing ones."""
    X = table.make()
    filled = np.where(X == gap, X.mean(axis=0, where=gap != X), X)
    error = partial(reference.variance_error, expected=reference.variances(Table.of(filled)))
    ours = Way("", lambda X: fastpca.PCA(k, missing="mean", missing_values=gap).fit(X).explained_variance_)
    least = work(replace(table, dtype="float32"), k * table.d, direct_flop(table.d, table.n, k))
    return Case("mean_filled_fit", X, {"k": k, "gap": gap}, ours, error, replace(least, read=X.nbytes))


def pairwise_rolling_pca(table: Table, k: int, window: int, gaps: float) -> Case:
    X, items = data.with_gaps(table.make(), gaps), sample(table.n - window + 1)[::10]
    C = np.array([reference.pairwise_covariance(X[i : i + window]) for i in items])
    ours, error = many_fits(lambda X: fastpca.rolling_pca(X, k, window=window, missing="pairwise"), items, C)
    return replace(rolling_pca(table, k, window=window), job="pairwise_rolling_pca", data=X, ours=ours, error=error)


def rolling_pca(table: Table, k: int, *, window: int | None = None, halflife: float | None = None) -> Case:
    X, n, d = table.make(), table.n, table.d
    if window:
        items = sample(n - window + 1)[::10]
        C = [reference.covariance(X[i : i + window]) for i in items]
    else:
        assert halflife
        items = 1 + sample(n - 1)[::-10]
        fading = 0.5 ** (np.arange(n)[::-1] / halflife)
        C = [np.cov(wide(X[: i + 1]).T, aweights=fading[-i - 1 :]).reshape(d, d) for i in items]
    options: dict[str, Any] = {"window": window} if window else {"halflife": halflife}
    ours, error = many_fits(lambda X: fastpca.rolling_pca(X, k, **options), items, np.array(C))
    fits = n - (window or 1) + 1
    least = work(table, fits * ((k + 1) * d + 2 * k), 2 * n * d**2 + fits * eigh_flop(d, k))
    return Case("rolling_pca" if window else "fading_pca", X, {"k": k, **options}, ours, error, least)


def stream(batches: int, table: Table, k: int, *, moments: bool = False) -> Case:
    """Batches through ``partial_fit``, or through ``Moments`` and ``fit_moments``, and then one read."""
    whole = replace(table, n=batches * table.n)

    def partial_fit(X: np.ndarray) -> Any:
        model = fastpca.PCA(k)
        for batch in X:
            model.partial_fit(batch)
        return model.explained_variance_

    def accumulate(X: np.ndarray) -> Any:
        state = fastpca.Moments()
        for batch in X:
            state.update(batch)
        return fastpca.PCA(k).fit_moments(state).explained_variance_

    ours = Way("", accumulate if moments else partial_fit)
    error = partial(reference.variance_error, expected=reference.variances(whole))
    least = work(whole, k * table.d, whole.n * table.d**2 + eigh_flop(table.d, k))
    return Case("stream", data.stack(batches, table), {"k": k}, ours, error, least)
