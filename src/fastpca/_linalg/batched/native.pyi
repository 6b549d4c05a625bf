from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias, overload

import numpy as np

class EighResult(NamedTuple):
    eigenvalues: np.ndarray
    eigenvectors: np.ndarray

@overload
def solve(
    A: Any, top: int | None, method: str, UPLO: str | None, invalid: str, with_vectors: Literal[True], out: Any = None
) -> EighResult: ...
@overload
def solve(
    A: Any, top: int | None, method: str, UPLO: str | None, invalid: str, with_vectors: Literal[False], out: Any = None
) -> np.ndarray: ...

# n_components, the weights of the rows or None, standardize, center, ddof and invalid.
Options: TypeAlias = tuple[int | None, np.ndarray | None, bool, bool, float, str]
# The means, axes, variances and ratios; the scales or None; the items' weights, or the size of them all; the newest
# rows or None; and the items that are left for fits of their own.
Parts: TypeAlias = list[Any]

def covariance_stack(X: np.ndarray, weights: np.ndarray | None, ddof: float, correlation: bool) -> np.ndarray: ...
def batch_pca(X: np.ndarray, options: Options, explain: Callable[[int], None]) -> Parts: ...
def listed_pca(
    table: np.ndarray, indices: np.ndarray, offsets: np.ndarray | None, options: Options, explain: Callable[[int], None]
) -> Parts: ...
def rolling_pca(
    X: np.ndarray,
    options: Options,
    window: int,
    halflife: float,
    step: int,
    min_periods: float,
    pairwise: bool,
    explain: Callable[[int], None],
) -> Parts: ...

SEARCHED_COLUMNS: int

def search_origin(points: np.ndarray) -> np.ndarray | None: ...
def search_pca(points: np.ndarray, queries: np.ndarray, nearest: int, radius: float, options: Options) -> Parts: ...
def factorize(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
def rows_by_group(codes: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]: ...
def follow_signs(axes: np.ndarray) -> None: ...
def face_targets(axes: np.ndarray, axis: int, targets: np.ndarray, origins: np.ndarray | None) -> None: ...
