"""Bad arguments get an error that names the cause, and change nothing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastpca import PCA, Moments, batch_pca, covariance, eigh, local_pca, project, reconstruct, rolling_pca
from routes import AXES, B, every_fit, every_model

MODEL = PCA(1).fit(B)
I = np.eye(2)  # noqa: E741

VALUE_ERRORS = [
    (lambda: PCA().fit(B[0]), r"2-D table.*\(2,\)"),
    (lambda: PCA().fit(3.0), "2-D table"),
    (lambda: PCA().fit(B[:0]), "too few rows"),
    (lambda: PCA().fit(B[:, :0]), "no columns"),
    (lambda: PCA().fit([[1, 2], [3]]), "ragged"),
    (lambda: PCA().fit(np.fromiter(np.eye(4), object).reshape(2, 2)), "sequence in a cell.*np.stack"),
    (lambda: PCA().fit([[10**400, 2], [3, 4]]), "too large for float64"),
    (lambda: PCA().fit([[1.7e308, 0], [-1.7e308, 1], [1.7e308, 2]]), "too large for float64"),
    (lambda: PCA(ddof=4).fit(B), "ddof=4 needs at least 5 rows"),
    (lambda: PCA(ddof=-1).fit(B), "ddof must be"),
    (lambda: PCA(0).fit(B), "n_components"),
    (lambda: PCA(1.5).fit(B), "n_components"),
    (lambda: PCA(np.nan).fit(B), "n_components"),
    (lambda: PCA("all").fit(B), "n_components"),
    (lambda: PCA("mle").fit(B.T), "as many rows as columns"),
    (lambda: PCA(solver="fast").fit(B), "solver must be one of"),
    (lambda: PCA(solver="svd").partial_fit(B), "all the rows at once"),
    (lambda: PCA().transform(B), "not fitted"),
    (lambda: PCA().components_, "not fitted"),
    (lambda: PCA().score_samples(B), "not fitted"),
    (lambda: PCA().fit_covariance(B), "square"),
    (lambda: PCA().fit_covariance([[1, 0.5], [0, 1]]), "C is not symmetric"),
    (lambda: PCA().fit_covariance([[1, np.nan], [0, 1]]), "row 0, column 1"),
    (lambda: PCA().fit_covariance([[10, 0], [0, -1]]), "negative eigenvalue -1"),
    (lambda: PCA().fit_covariance(I, mean=[1, 2, 3]), "mean has shape"),
    (lambda: PCA().fit_covariance(I, mean=[1, np.inf]), "mean has infinity at column 1"),
    (lambda: PCA().fit_covariance(I, n_samples=0), "n_samples"),
    (lambda: PCA("mle").fit_covariance(I), "needs n_samples"),
    (lambda: MODEL.transform(B.T), "4 columns.*2 features"),
    (lambda: MODEL.transform(1.0), "not one number"),
    (lambda: MODEL.inverse_transform(B), "Z has 2 columns"),
    (lambda: MODEL.hotelling_t2(B.T), "4 columns"),
    (lambda: covariance(B[0]), "2-D table"),
    (lambda: covariance(B[:1]), "too few rows"),
    (lambda: covariance([B, B], sample_weight=np.ones((3, 4))), "one entry for each row"),
    (lambda: covariance([B, B], sample_weight=[[1, 1, 1, 1], [1, 1, -1, 1]]), "row 2 of item 1"),
    (lambda: eigh(B), "square"),
    (lambda: eigh(I, top=3), "top must be from 1"),
    (lambda: eigh(I, method="qr"), "method must be"),
    (lambda: eigh(I, UPLO="X"), "UPLO must be"),
    (lambda: eigh(I, invalid="skip"), "invalid must be"),
    (lambda: project(B, AXES[0]), "components must have shape"),
    (lambda: project(B, AXES, [1, 2, 3]), "mean has shape"),
    (lambda: project(B, [[1, np.nan]]), "components has NaN"),
    (lambda: project([B] * 2, [AXES] * 3), "leading axes"),
    (lambda: reconstruct(B, AXES, [0, np.nan]), "mean has NaN"),
    (lambda: batch_pca(B[None, :1]), "too few rows"),
    (lambda: batch_pca(B[None], 3), "n_components must be from 1"),
    (lambda: local_pca(B, [0, 1]), r"shape \(m, j\)"),
    (lambda: local_pca(B, sparse.eye_array(3)), "column for each of 4 points"),
    (lambda: rolling_pca(B, window=2, halflife=2), "not both"),
    (lambda: rolling_pca(B, window=1), "window must be at least 2"),
    (lambda: rolling_pca(B, window=5), "longer than the 4 rows"),
    (lambda: rolling_pca(B, window=2, step=0), "step must be at least 1"),
    (lambda: rolling_pca(B, halflife=0), "halflife must be positive"),
]
TYPE_ERRORS = [
    (lambda: PCA().fit(None), "not NoneType"),
    (lambda: PCA().fit(object()), "array of real numbers"),
    (lambda: PCA(True).fit(B), "n_components"),
    (lambda: PCA(whiten="no").fit(B), "whiten must be True or False"),
    (lambda: PCA(ddof="1").fit(B), "ddof must be a number"),
    (lambda: eigh(I, top=1.0), "top must be an integer"),
    (lambda: eigh(sparse.eye_array(2)), "dense array"),
    (lambda: batch_pca(B, 0.5), "n_components must be an integer"),
    (lambda: local_pca(B, [[0.0, 1.0]]), "integer indices"),
    (lambda: rolling_pca(B, window=2.5), "window must be an integer"),
    (lambda: rolling_pca(B, window=np.array([2, 3])), "window must be an integer"),
    (lambda: rolling_pca(B, halflife="1D"), "halflife must be a number"),
    (lambda: rolling_pca(B, window=2, standardize="no"), "standardize must be True or False"),
]
BAD_WEIGHTS = [
    ([1, 1, -1, 1], "-1.* at row 2"),
    ([1, np.nan, 1, 1], "nan at row 1"),
    ([1, 1, 1, np.inf], "inf at row 3"),
    ([1, 1, 1], "one entry for each"),
    ([1e308] * 4, "sum of sample_weight"),
]


@pytest.mark.parametrize(("call", "message"), VALUE_ERRORS, ids=[message for _, message in VALUE_ERRORS])
def test_value_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("call", "message"), TYPE_ERRORS, ids=[message for _, message in TYPE_ERRORS])
def test_type_errors(call, message):
    with pytest.raises(TypeError, match=message):
        call()


@pytest.mark.parametrize(("weights", "message"), BAD_WEIGHTS)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_bad_weights(weights, message, store):
    for call in covariance, PCA().fit, PCA(solver="gram").fit, PCA().partial_fit, Moments().update:
        with pytest.raises(ValueError, match=message):
            call(store(B), sample_weight=weights)


@every_fit
def test_weights_that_are_all_zero(fit):
    with pytest.raises(ValueError, match="zero for every row"):
        fit(B, weights=np.zeros(4))


@every_model
def test_too_many_components(fit):
    with pytest.raises(ValueError, match="n_components=3 must be at most"):
        _ = fit(B, 3).components_


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("order", "CF")
def test_the_first_bad_cell_of_a_large_table_is_named(dtype, order, rng):
    X = rng.standard_normal((70_000, 9)).astype(dtype, order)
    model = PCA(2).fit(X)
    X[50_001, 8] = X[60_000, 0] = np.nan
    for call in covariance, PCA().fit, model.transform, model.reconstruction_error:
        with pytest.raises(ValueError, match="row 50001, column 8"):
            call(X)


@pytest.mark.parametrize("method", ["fit", "partial_fit", "fit_transform", "fit_covariance"])
def test_a_failed_call_leaves_the_model_as_it_was(method):
    model = PCA().fit(B)
    with pytest.raises(ValueError, match="NaN"):
        getattr(model, method)([[1, 2], [np.nan, 3]])
    assert_array_equal(model.transform(B), PCA().fit(B).transform(B))
    assert model.partial_fit(B).n_samples_ == 8


def test_a_bad_out_leaves_the_model_unfitted():
    model = PCA()
    with pytest.raises(ValueError, match="out has shape"):
        model.fit_transform(B, out=np.empty((3, 2)))
    assert not hasattr(model, "components_")
