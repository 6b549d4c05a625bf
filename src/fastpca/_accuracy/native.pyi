import numpy as np

from fastpca._linalg.moments.native import Scaling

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
def zero_noise(
    scaling: Scaling, values: np.ndarray, axes: np.ndarray, product_error: float, error: float, shared: float = 0
) -> int: ...
def zero_one_pass_noise(scaling: Scaling, values: np.ndarray, axes: np.ndarray, error: float) -> int: ...

class Widths:
    least_variance: float
    most_variance: float
    least_factor: float
    most_factor: float
    least_floor: float
    most_noise: float
    rounding: float
    def __init__(self, scaling: Scaling, noise: float, sum_noise: float) -> None: ...
    def may_hide(self, variance: float) -> bool: ...
