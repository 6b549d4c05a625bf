"""Given centres and scales, named scalings, feature weights and clipping, against the same steps in NumPy."""

import copy
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone

from fastpca import PCA, Moments, sklearn
from routes import both_precisions

N, D, K = 150, 8, 3
_rng = np.random.default_rng(1)
# Dosages from 0 to 2 with many zeros, one column without any, and shared structure.
X = np.clip(_rng.standard_normal((N, 3)) @ _rng.standard_normal((3, D)) / 2 + _rng.standard_normal((N, D)) / 3, 0, 2)
X[:, 2] = 1.5 + X[:, 2] / 4
X = X.astype("f4").astype("f8")
CENTER, SCALE, WEIGHT = np.linspace(0.1, 1.2, D), np.geomspace(0.2, 3, D), np.geomspace(2, 0.3, D)
ROW_WEIGHTS = np.arange(N) % 3
NAMES = list("abcdefgh")

OPTIONS = {
    "center": {"center": CENTER},
    "scale": {"standardize": SCALE},
    "center and scale": {"center": CENTER, "standardize": SCALE},
    "standardised about a center": {"center": CENTER, "standardize": True},
    "pareto": {"standardize": "pareto"},
    "uncentred pareto": {"standardize": "pareto", "center": False, "ddof": 0},
    "patterson": {"standardize": "patterson"},
    "weights": {"feature_weight": WEIGHT},
    "standardised weights": {"feature_weight": WEIGHT, "standardize": True, "whiten": True},
    "fixed clip": {"center": CENTER, "standardize": SCALE, "clip": 1.0, "feature_weight": WEIGHT},
    "clip": {"standardize": True, "clip": 1.5},
    "uncentred clip": {"standardize": True, "clip": 1.5, "center": False},
    "patterson clip": {"standardize": "patterson", "clip": 0.5, "feature_weight": WEIGHT},
}
ONE_PASS = {name: options for name, options in OPTIONS.items() if "clip" not in options or name == "fixed clip"}
each_option = pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)


def by_steps(rows, center=True, standardize=False, clip=None, feature_weight=1.0, ddof=1, whiten=False):
    """The prepared rows, and the scale."""
    Y = rows - (rows.mean(axis=0) if center is True else center)
    deviation = np.sqrt(np.square(Y).sum(axis=0) / (len(Y) - ddof))
    scale = standardize
    if isinstance(standardize, bool | str):
        p = rows.mean(axis=0) / 2
        named = {False: np.ones(len(p)), True: deviation, "pareto": np.sqrt(deviation)}
        scale = np.sqrt(p * (1 - p)) if standardize == "patterson" else named[standardize]
    Y = Y / scale
    if clip is not None:
        Y = Y.clip(-clip, clip)
        Y = Y if center is False else Y - Y.mean(axis=0)
    return Y * feature_weight, scale


def assert_follows_steps(model, rows, options, table=None):
    Y, scale = by_steps(rows, **options)
    k, tolerance = model.n_components_, 2e-4 if model.components_.dtype == np.float32 else 1e-7
    variances = np.linalg.svd(Y, compute_uv=False) ** 2 / (len(Y) - options.get("ddof", 1))
    assert_allclose(model.explained_variance_, variances[:k], rtol=tolerance)
    assert_allclose(model.explained_variance_ratio_, variances[:k] / variances.sum(), rtol=tolerance)
    assert_allclose(model.scale_, scale, rtol=tolerance)
    scores = Y @ model.components_.T
    assert_allclose(
        scores.T @ scores / (len(Y) - options.get("ddof", 1)), np.diag(variances[:k]), atol=tolerance * variances[0]
    )
    table = rows if table is None else table
    expected = scores / np.sqrt(variances[:k]) if options.get("whiten") else scores
    assert_allclose(model.transform(table), expected, atol=tolerance * np.abs(expected).max())
    assert_allclose(model.hotelling_t2(table), (scores**2 / variances[:k]).sum(axis=1), rtol=10 * tolerance)
    residuals = np.square(Y - scores @ model.components_).sum(axis=1)
    assert_allclose(model.reconstruction_error(table), residuals, atol=10 * tolerance * variances[0])


@both_precisions
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["auto", "covariance", "gram", "krylov", "svd"])
@each_option
def test_every_route(options, solver, form, dtype):
    table = form(X.astype(dtype))
    model = PCA(K, solver=solver, **options).fit(table)
    assert model.components_.dtype == model.transform(table).dtype == dtype
    assert_follows_steps(model, X, options, table)


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, lambda rows: pl.DataFrame(rows, NAMES), lambda rows: da.from_array(rows, (80, D))],
    ids=["columns", "polars", "dask"],
)
@pytest.mark.parametrize("name", ["center and scale", "patterson clip"])
def test_other_inputs(name, form):
    assert_follows_steps(PCA(K, **OPTIONS[name]).fit(form(X)), X, OPTIONS[name], form(X))


@pytest.mark.parametrize("name", ["center", "patterson", "clip"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda rows: da.from_array(rows, (30, 100))])
def test_wide_integers(rng, name, form):
    rows = rng.binomial(2, rng.uniform(0.2, 0.5, 200), (30, 200)).astype("i1")
    options = OPTIONS[name] if name != "center" else {"center": np.full(200, 0.5)}
    assert_follows_steps(PCA(K, **options).fit(form(rows)), rows.astype(float), options, form(rows))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@each_option
def test_weights_count_rows(options, form):
    model = PCA(K, **options).fit(form(X), sample_weight=ROW_WEIGHTS)
    assert_follows_steps(model, X.repeat(ROW_WEIGHTS, axis=0), options)


@pytest.mark.parametrize("options", ONE_PASS.values(), ids=ONE_PASS)
def test_one_pass(options):
    models = [
        PCA(K, **options).partial_fit(X[:70]).partial_fit(X[70]).partial_fit(sparse.csr_array(X[71:])),
        PCA(K, **options).fit(X[:70]).partial_fit(X[70:]),
        PCA(K, **options).fit(iter(np.array_split(X, 3))),
    ]
    if "clip" not in options:
        covariance = np.cov(X.T, ddof=options.get("ddof", 1))
        models.append(PCA(K, **options).fit_moments(Moments().update(X)))
        models.append(PCA(K, **options).fit_covariance(covariance, mean=X.mean(axis=0), n_samples=N))
    for model in models:
        assert_follows_steps(model, X, options)


def test_a_large_sparse_matrix_is_clipped_block_by_block(monkeypatch):
    monkeypatch.setattr("fastpca._sources.clipped._COPIED_ENTRIES", 0)
    for solver in "covariance", "gram", "krylov":
        assert_follows_steps(PCA(K, solver=solver, **OPTIONS["clip"]).fit(sparse.csr_array(X)), X, OPTIONS["clip"])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0, 100), st.booleans())
def test_given_scales_undo_any_units(seed, decades, clip):
    units = 10 ** np.random.default_rng(seed).uniform(-decades, decades, D)
    options = {"clip": 1.0} if clip else {}
    model = PCA(K, center=CENTER * units, standardize=units, **options).fit(X * units)
    plain = PCA(K, center=CENTER, standardize=np.ones(D), **options).fit(X)
    assert_allclose(model.transform(X * units), plain.transform(X), atol=1e-9)


@pytest.mark.parametrize("options", [o for o in OPTIONS.values() if "clip" not in o])
def test_results_in_the_original_units(options):
    model = PCA(**options).fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-12)
    centred = X - model.mean_
    covariance = centred.T @ centred / (N - options.get("ddof", 1))
    assert_allclose(model.get_covariance(), covariance, atol=1e-12)
    assert_allclose(model.score_samples(X), stats.multivariate_normal(model.mean_, covariance).logpdf(X))


def test_far_float32_columns_are_clipped_exactly():
    rows = (1e7 + np.rint(8 * X)).astype("f4")
    model, near = (PCA(K, standardize=True, clip=1.3).fit(table) for table in (rows, np.rint(8 * X)))
    assert_allclose(model.transform(rows), near.transform(np.rint(8 * X)), atol=1e-4)


@pytest.mark.parametrize("rule", [True, "pareto", "patterson"])
def test_constant_columns_take_no_part(rule):
    rows, options = np.c_[X, np.zeros(N), np.full(N, 2)], {"standardize": rule, "clip": 2}
    model = PCA(**options, feature_weight=np.r_[WEIGHT, 5, 5]).fit(rows)
    assert (model.rank_, *model.scale_[-2:]) == (D, 1, 1)
    assert_allclose(model.explained_variance_[:D], PCA(**options, feature_weight=WEIGHT).fit(X).explained_variance_)


LABELLED = {
    "series": lambda values: pd.Series(values, NAMES)[::-1],
    "dict": lambda values: dict(reversed(list(zip(NAMES, values)))),
    "polars": lambda values: pl.DataFrame(values[None], NAMES)[NAMES[::-1]],
}


@pytest.mark.parametrize("label", LABELLED.values(), ids=LABELLED)
def test_labelled_numbers_are_matched_by_name(label, tmp_path):
    table, options = pd.DataFrame(X, columns=NAMES), OPTIONS["fixed clip"]
    labelled = {name: value if name == "clip" else label(value) for name, value in options.items()}
    PCA(K, **labelled).save(tmp_path / "unfitted")
    for model in PCA(K, **labelled), PCA.load(tmp_path / "unfitted"):
        assert_follows_steps(copy.copy(model).partial_fit(table), X, options)
        assert_follows_steps(model.fit(table), X, options)
    with pytest.raises(ValueError, match="missing: 'z'"):
        PCA(**labelled).fit(table.rename(columns={"a": "z"}))


@each_option
def test_options_survive(options, tmp_path):
    model = PCA(K, **options).fit(X)
    model.save(tmp_path / "model")
    estimator = clone(sklearn.PCA(K, **options)).fit(X)
    for twin in PCA.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), estimator:
        assert_array_equal(twin.transform(3 * X), model.transform(3 * X))
        assert_array_equal(twin.scale_, model.scale_)
        assert_array_equal(twin.fit(X[:90]).components_, PCA(K, **options).fit(X[:90]).components_)


def test_later_changes_to_the_given_numbers_do_not_reach_the_fit():
    center, scale = CENTER.copy(), SCALE.copy()
    model = PCA(K, center=center, standardize=scale).fit(X)
    center[:], scale[:] = 0, 1
    assert_follows_steps(model, X, OPTIONS["center and scale"])


def spoiled(value):
    return np.where(np.arange(D) == 3, value, SCALE)


@pytest.mark.parametrize("begin", [PCA.fit, PCA.partial_fit])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"standardize": spoiled(0)}, "standardize is 0.0 for column 'd'"),
        ({"standardize": spoiled(-1)}, "-1.0 for column 'd'"),
        ({"feature_weight": spoiled(np.inf)}, "feature_weight is inf for column 'd'"),
        ({"center": spoiled(np.nan)}, "center is nan for column 'd'"),
        ({"center": CENTER[:-1]}, "7 numbers, but X has 8 columns; there is none for column 'h'"),
        ({"standardize": np.ones((D, D))}, "one number for each column"),
        ({"standardize": "robust"}, "pareto"),
        ({"feature_weight": 2}, "a number for each column"),
        ({"clip": 3}, "needs standardize"),
        ({"clip": 0, "standardize": True}, "clip must be positive"),
    ],
)
def test_bad_options_are_named(options, message, begin):
    model = PCA(**options)
    with pytest.raises((ValueError, TypeError), match=message):
        begin(model, pd.DataFrame(X, columns=NAMES))
    assert not hasattr(model, "components_")


def test_what_cannot_be_done_is_named():
    clipping, bad = PCA(standardize=True, clip=2), X.copy()
    bad[5, 1] = np.inf
    for call, message in [
        (lambda: PCA(standardize="patterson").fit(X + 1), "column 2 has the mean 2.5"),
        (lambda: clipping.partial_fit(X), "before it reads the rows"),
        (lambda: clipping.fit_covariance(np.eye(3)), "fit_covariance does not have"),
        (lambda: clipping.fit_moments(Moments().update(X)), "fit_moments does not have"),
        (lambda: clipping.fit(X).as_linear(), "not a linear map"),
        (lambda: clipping.fit(X).transform(bad), "infinity at row 5, column 1"),
        (lambda: clipping.fit(X).transform(X[:, 1:]), "7 columns"),
        (lambda: PCA(**OPTIONS["fixed clip"]).fit(sparse.csr_array(bad)), "infinity at row 5, column 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
