from typing import Any

import numpy as np

from fastpca._runtime.native import Centering, Dense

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
def clip_lines(
    lines: np.ndarray, low: np.ndarray, high: np.ndarray, are_columns: bool = False, indices: np.ndarray | None = None
) -> np.ndarray: ...
def scatter_times(
    block: Dense, centering: Centering | None, axes: np.ndarray, weights: np.ndarray | None
) -> np.ndarray: ...

class Affine:
    components: np.ndarray
    centering: Centering | None
    gain: np.ndarray | None
    projects: bool
    inputs: int
    outputs: int
    name: str
    lenient: bool
    has_seen_sparse: bool
    sparse_operand: np.ndarray | None
    def __init__(
        self, components: np.ndarray, centering: Centering | None, gain: np.ndarray | None, projects: bool
    ) -> None: ...
    def check_width(self, width: int) -> None: ...
    def tolerates(self, results: np.ndarray) -> bool: ...
    def check_operands(self) -> None: ...
    def apply(self, rows: Any, out: np.ndarray | None = None) -> np.ndarray: ...

def check_out(out: Any, shape: tuple[int, ...], inputs: tuple[Any, ...]) -> None: ...
def basis_map(components: np.ndarray, mean: np.ndarray | None, projects: bool, lenient: bool = False) -> Affine: ...
def as_mean(mean: Any) -> np.ndarray | None: ...
def apply_basis(
    rows: Any, components: Any, mean: Any, out: Any, projects: bool, lenient: bool = False
) -> np.ndarray: ...
def cell_distances(
    block: Dense,
    centering: Centering,
    axes: np.ndarray,
    gains: np.ndarray | None,
    residual_gain: float,
    allow_single: bool,
    out: np.ndarray,
) -> bool: ...
def row_distances(
    block: Dense,
    centering: Centering,
    axes: np.ndarray,
    gains: np.ndarray | None,
    residual_gain: float,
    trusted_share: float,
) -> tuple[np.ndarray, bool]: ...
