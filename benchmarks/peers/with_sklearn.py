"""scikit-learn, with the solver chosen by hand and its checks switched off."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import sklearn
from numpy import ndarray
from sklearn.decomposition import PCA

from . import Way, Ways, direct_flop, few

variances = attrgetter("explained_variance_")


def unchecked(call: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Not ``set_config``, which would switch off the checks of fastpca's estimator too."""

    def wrapped(X: Any) -> Any:
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            return call(X)

    return wrapped


def models(X: ndarray, k: int) -> list[tuple[PCA, float]]:
    """The solvers that can win at this shape, each with a lower bound on its arithmetic."""
    n, d = X.shape
    if n >= d:
        found = [(PCA(k, svd_solver="covariance_eigh"), direct_flop(n, d, d))]
    else:
        found = [(PCA(k, svd_solver="full"), 4 * direct_flop(d, n, n))]
    if few(k, X.shape) and min(n, d) > 20 * k:  # its 10 to 16 passes cost more than a covariance below this
        found.append((PCA(k, svd_solver="randomized", random_state=0), 20 * n * d * (k + 10)))
    return found


def fit(X: ndarray, k: int) -> Ways:
    for model, flop in models(X, k):
        yield Way(model.svd_solver, unchecked(model.fit), variances, flop)


def fit_transform(X: ndarray, k: int) -> Ways:
    for model, flop in models(X, k):
        yield Way(model.svd_solver, unchecked(model.fit_transform), flop=flop)


def transform(X: Any, train: ndarray, k: int) -> Ways:
    model = PCA(k).fit(train)
    call = model.transform if X.ndim == 2 else lambda x: model.transform(x[None])
    yield Way("", unchecked(call), lambda Z: (Z, model.components_, model.mean_))


sparse_transform = transform


def inverse_transform(Z: ndarray, train: ndarray, k: int) -> Ways:
    model = PCA(k).fit(train)
    yield Way("", unchecked(model.inverse_transform), lambda X: (X, model.components_, model.mean_))


def score_samples(X: ndarray, model: Any) -> Ways:
    twin = PCA()
    for name in ("components_", "explained_variance_", "noise_variance_", "n_components_", "n_features_in_"):
        setattr(twin, name, getattr(model, name))
    twin.mean_ = model.mean_.astype(X.dtype)
    yield Way("", unchecked(twin.score_samples), flop=2 * len(X) * X.shape[1] ** 2)


def sparse_fit(X: Any, k: int) -> Ways:
    # Its other solver for sparse input is X.T @ X and eigh, which the SciPy peer runs with less overhead.
    solver = "arpack" if k < min(X.shape) else "covariance_eigh"
    yield Way(solver, unchecked(PCA(k, svd_solver=solver, random_state=0).fit), variances)


def default_variances(X: ndarray) -> ndarray:
    return PCA().fit(X).explained_variance_
