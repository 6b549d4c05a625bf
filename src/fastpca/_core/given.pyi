import numpy as np

from fastpca._core.tally import Tally

def unit_diagonal(matrix: np.ndarray, shift: float) -> np.ndarray: ...
def given_tally(
    matrix: np.ndarray, mean: np.ndarray | None, n_samples: float | None, ddof: float, product_error: float
) -> tuple[Tally, float]: ...
