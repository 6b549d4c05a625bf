import numpy as np

from fastpca._core.tables import Centering, Dense

def squares(
    block: Dense,
    centering: Centering,
    axes: np.ndarray,
    gains: np.ndarray | None,
    residual_gain: float,
    trusted_share: float,
) -> tuple[np.ndarray, bool]: ...
