import numpy as np

from fastpca._runtime.native import Centering, Dense

USABLE: int
EMPTY: int
INFINITE: int

def stored_sentinel(sentinel: float, dtype: np.dtype) -> float: ...
def census(block: Dense, weights: np.ndarray | None, sentinel: float) -> tuple[np.ndarray | None, np.ndarray]: ...
def new_census(d: int) -> np.ndarray: ...
def merge_census(target: np.ndarray, source: np.ndarray, d: int) -> None: ...
def fill(block: Dense, sentinel: float, means: np.ndarray, out: np.ndarray) -> np.ndarray: ...
def pair_sums(
    block: Dense, weights: np.ndarray | None, sentinel: float, centering: Centering, list_cells: np.ndarray
) -> np.ndarray: ...
def pair_moments(
    block: Dense,
    weights: np.ndarray | None,
    sentinel: float,
    scale: np.ndarray | None,
    pairs: np.ndarray,
    first: int = 0,
    items: int = 1,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def correct_gram(block: Dense, sentinel: float, means: np.ndarray, gram: np.ndarray) -> None: ...
def expect_by_precision(
    block: Dense,
    weights: np.ndarray | None,
    sentinel: float,
    centering: Centering,
    used: np.ndarray,
    precision: np.ndarray,
    root: np.ndarray | None,
    row_nanoseconds: float,
    out: np.ndarray | None = None,
) -> np.ndarray: ...
def expect_by_loadings(
    block: Dense,
    weights: np.ndarray | None,
    sentinel: float,
    centering: Centering,
    used: np.ndarray,
    basis: np.ndarray,
    rank: int,
    sparse_columns: np.ndarray,
    row_nanoseconds: float,
    out: np.ndarray | None = None,
) -> np.ndarray: ...
