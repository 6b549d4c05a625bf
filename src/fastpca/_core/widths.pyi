import numpy as np

from fastpca._core.tally import Scaling

class Widths:
    least_variance: float
    most_variance: float
    least_factor: float
    most_factor: float
    least_floor: float
    most_noise: float
    def __init__(self, scaling: Scaling, noise: float = 0) -> None: ...
    def resolve(
        self,
        gram: np.ndarray,
        values: np.ndarray,
        mixes: np.ndarray,
        count: int,
        product_error: float,
        error: float,
        zero: float,
    ) -> bool: ...
