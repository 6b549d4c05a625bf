from typing import Any

import numpy as np

def symmetric_copy(array: np.ndarray, name: str, triangle: int = ..., item: tuple[int, ...] = ()) -> np.ndarray: ...
def lapack_eigenpairs(
    matrix: np.ndarray, count: int, eps: float, with_axes: bool, single: bool = False
) -> tuple[np.ndarray, np.ndarray | Any, float]: ...
def eigenpairs(
    matrix: np.ndarray,
    count: int,
    eps: float,
    semidefinite: bool = True,
    with_axes: bool = True,
    may_refine: bool = False,
) -> tuple[np.ndarray, np.ndarray | Any, float]: ...
def rough_eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]: ...
def jacobi_eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
