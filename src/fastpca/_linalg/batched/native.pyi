from typing import Any, Literal, NamedTuple, TypeAlias, overload

import numpy as np

class EighResult(NamedTuple):
    eigenvalues: np.ndarray
    eigenvectors: np.ndarray

@overload
def solve(
    A: Any, top: int | None, method: str, UPLO: str | None, invalid: str, with_vectors: Literal[True]
) -> EighResult: ...
@overload
def solve(
    A: Any, top: int | None, method: str, UPLO: str | None, invalid: str, with_vectors: Literal[False]
) -> np.ndarray: ...

_Results: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

def covariance_stack(X: np.ndarray, weights: np.ndarray | None, ddof: float, correlation: bool) -> np.ndarray: ...
def batch_pca(X: np.ndarray, n_components: int | None, invalid: str) -> _Results: ...
def local_pca(
    points: np.ndarray, indices: np.ndarray, offsets: np.ndarray | None, n_components: int | None, invalid: str
) -> _Results: ...
def rolling_pca(
    X: np.ndarray, n_components: int | None, window: int, halflife: float, step: int, standardize: bool, invalid: str
) -> _Results: ...
