"""scikit-learn-intelex: its estimator, and the thinner ``onedal`` and ``daal4py`` layers under it."""

import warnings
from typing import Any

import daal4py
import onedal.covariance
import onedal.decomposition
from numpy import ndarray
from sklearnex.decomposition import PCA

from . import Way, Ways, direct_flop
from .with_numpy import top
from .with_sklearn import unchecked, variances

COVARIANCE_LIMIT = 1024  # above this many columns, an untimed fit on a few rows is quicker by SVD


def set_threads(count: int) -> None:
    daal4py.daalinit(count)


def precision(X: ndarray) -> str:
    return "float" if X.itemsize == 4 else "double"


def covariance(X: ndarray) -> Ways:
    fptype = precision(X)
    yield Way("daal4py", lambda X: daal4py.covariance(fptype=fptype).compute(X).covariance)
    yield Way("onedal", lambda X: onedal.covariance.EmpiricalCovariance().fit(X).covariance_)


def correlation(X: ndarray) -> Ways:
    options = {"fptype": precision(X), "outputMatrixType": "correlationMatrix"}
    yield Way("daal4py", lambda X: daal4py.covariance(**options).compute(X).correlation)


def estimator(X: ndarray, k: int) -> tuple[PCA, float]:
    n, d = X.shape
    if n >= d:
        return PCA(k, svd_solver="covariance_eigh", copy=False), direct_flop(n, d, k)
    return PCA(k, svd_solver="full"), 4 * direct_flop(d, n, n)


def fit(X: ndarray, k: int) -> Ways:
    model, flop = estimator(X, k)
    yield Way("PCA", unchecked(model.fit), variances, flop)
    if len(X) >= X.shape[1]:
        yield Way("onedal", lambda X: onedal.decomposition.PCA(k).fit(X), variances, flop)


def fit_transform(X: ndarray, k: int) -> Ways:
    model, flop = estimator(X, k)
    yield Way("PCA", unchecked(model.fit_transform), flop=flop)


def transform(X: ndarray, train: ndarray, k: int) -> Ways:
    solver = "covariance_eigh" if train.shape[1] <= COVARIANCE_LIMIT else "full"
    model = PCA(k, svd_solver=solver).fit(train)

    def read(Z: ndarray) -> Any:
        return Z, model.components_, model.mean_

    if X.ndim == 2:
        yield Way("PCA", unchecked(model.transform), read)
    predict = model._onedal_estimator.predict
    yield Way("onedal", predict if X.ndim == 2 else lambda x: predict(x[None]), read)


def stream(X: ndarray, k: int) -> Ways:
    def call(X: ndarray) -> ndarray:
        state = onedal.covariance.IncrementalEmpiricalCovariance()
        for batch in X:
            state.partial_fit(batch)
        state.finalize_fit()
        return top(state.covariance_, k)[0]

    yield Way("onedal", call)


def default_variances(X: ndarray) -> ndarray:
    with warnings.catch_warnings(action="ignore"):  # it announces its choice of solver
        return PCA().fit(X).explained_variance_
