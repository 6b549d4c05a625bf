import numpy as np

from fastpca._core.tables import Centering, Dense

def multiply(
    left: Dense,
    right: Dense,
    out: np.ndarray | None = None,
    *,
    left_centering: Centering | None = None,
    right_centering: Centering | None = None,
    add: bool = False,
) -> np.ndarray: ...
def centered_copy(block: Dense, centering: Centering | None) -> np.ndarray: ...
def scatter_times(
    block: Dense, centering: Centering | None, axes: np.ndarray, weights: np.ndarray | None
) -> np.ndarray: ...
