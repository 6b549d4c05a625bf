"""pandas. Its input is a DataFrame before the clock starts."""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from . import Way, Ways, first
from .with_numpy import top

SCALAR_COST = 20  # ``corr`` is a scalar loop with a division in it: at least this many times slower than BLAS
PAIR_COST = 1e6  # FLOP that fit in the Python overhead of one pair of columns in a moving covariance


def hold(X: ndarray) -> pd.DataFrame:
    return pd.DataFrame(X, copy=False)


def covariance(X: ndarray) -> Ways:
    yield Way("cov", pd.DataFrame.cov)


def pairwise_covariance(X: ndarray) -> Ways:
    yield Way("cov", pd.DataFrame.cov, flop=SCALAR_COST * X.size * X.shape[1])


def correlation(X: ndarray) -> Ways:
    yield Way("corr", pd.DataFrame.corr, flop=SCALAR_COST * X.size * X.shape[1])


def solve(C: pd.DataFrame, skip: int, k: int) -> Any:
    d = C.shape[1]
    return top(np.nan_to_num(C.to_numpy().reshape(-1, d, d)[skip:]), k)


def rolling_pca(X: ndarray, k: int, window: int) -> Ways:
    flop = PAIR_COST * X.shape[1] ** 2
    yield Way("rolling.cov + eigh", lambda X: solve(X.rolling(window).cov(), window - 1, k), first, flop)


def fading_pca(X: ndarray, k: int, halflife: float) -> Ways:
    flop = PAIR_COST * X.shape[1] ** 2
    yield Way("ewm.cov + eigh", lambda X: solve(X.ewm(halflife=halflife).cov(), 0, k), first, flop)
