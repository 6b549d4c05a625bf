import numpy as np

from fastpca._core.tally import Scaling

def tolerance(eps: float) -> float: ...
def rest_is_resolved(scaling: Scaling, values: np.ndarray, kept: int, product_error: float) -> bool: ...
def first_unresolved(
    scaling: Scaling,
    values: np.ndarray,
    axes: np.ndarray,
    error: float,
    kept: int,
    margin: float = 1,
    one_pass: bool = False,
) -> int: ...
def settle(
    scaling: Scaling, values: np.ndarray, axes: np.ndarray, product_error: float, error: float, shared: float = 0
) -> int: ...
def settle_one_pass(scaling: Scaling, values: np.ndarray, axes: np.ndarray, error: float) -> int: ...
