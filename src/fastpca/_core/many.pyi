from typing import TypeAlias

import numpy as np

_Results: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

def covariance_stack(X: np.ndarray, weights: np.ndarray | None, ddof: float, correlation: bool) -> np.ndarray: ...
def batch_pca(X: np.ndarray, n_components: int | None, invalid: str) -> _Results: ...
def local_pca(
    points: np.ndarray, indices: np.ndarray, offsets: np.ndarray | None, n_components: int | None, invalid: str
) -> _Results: ...
def rolling_pca(
    X: np.ndarray, n_components: int | None, window: int, halflife: float, step: int, standardize: bool, invalid: str
) -> _Results: ...
