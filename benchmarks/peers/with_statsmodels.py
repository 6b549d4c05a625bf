"""statsmodels, for its iterative filling of missing values."""

from functools import partial

from numpy import ndarray
from statsmodels.multivariate.pca import PCA

from . import Way, Ways


def em_fit(X: ndarray, k: int) -> Ways:
    call = partial(PCA, ncomp=k, standardize=False, method="eig", missing="fill-em")
    yield Way("fill-em", call, lambda model: model.eigenvals / (len(X) - 1))
