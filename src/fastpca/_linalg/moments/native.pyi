from typing import Any

import numpy as np

from fastpca._linalg.moments.precision import Precision, Products
from fastpca._runtime.native import Centering, Dense

int16_beats_floats: bool

class ProductErrors:
    rows: np.ndarray
    start: int
    stop: int
    steps: np.ndarray
    def __init__(self, rows: np.ndarray, start: int, stop: int) -> None: ...
    def take(self, columns: Any) -> ProductErrors: ...

class Accumulator:
    data: np.ndarray
    product_error: float
    factor_error: float
    triangle: np.ndarray | None
    product_errors: ProductErrors | None
    products: Products
    d: int
    weight: float
    mean_hi: np.ndarray
    mean_lo: np.ndarray
    scale: np.ndarray
    rounded: np.ndarray
    scatter: np.ndarray
    @staticmethod
    def empty(d: int, diagonal: bool = False, triangular: bool = False) -> Accumulator: ...
    def as_scatter(self) -> Accumulator: ...
    def with_factor(self, rows: np.ndarray, error: float) -> Accumulator: ...
    def copy(self) -> Accumulator: ...
    def take(self, columns: Any) -> Accumulator: ...
    def merge(self, other: Accumulator, halflives: float = 0, defer: bool = False) -> Accumulator: ...
    def whole(self) -> Accumulator: ...
    def divisor(self, ddof: float, weighted: bool) -> float: ...
    def covariance(self, divisor: float, single: bool, last_use: bool = False) -> np.ndarray: ...
    def correlation(self, single: bool, last_use: bool = False) -> np.ndarray: ...

class Scaling:
    accumulator: Accumulator
    total: float
    constant_count: int
    single: bool
    factor: np.ndarray
    variance: np.ndarray
    floor: np.ndarray
    exponent: int
    divisor: float
    center: bool
    eps: float
    centering: Centering
    origin: np.ndarray | None
    multiplier: np.ndarray | None
    column_scale: np.ndarray | None
    offset: np.ndarray
    def __init__(
        self,
        accumulator: Accumulator,
        divisor: float,
        single: bool,
        center: bool,
        standardize: bool,
        origin: np.ndarray | None = None,
        multiplier: np.ndarray | None = None,
    ) -> None: ...
    def matrix(self) -> np.ndarray: ...
    def rows(self) -> np.ndarray: ...

def unbiased_exponential_divisor(weight: float, squared_weights: float) -> float: ...
def scatter_cost(rows: int, columns: int) -> float: ...
def merged_errors(first: ProductErrors | None, second: ProductErrors | None) -> ProductErrors | None: ...
def dense_moments(
    block: Dense, weights: np.ndarray | None, diagonal: bool = False, precision: Precision | None = None
) -> Accumulator: ...
def dense_gram(block: Dense, centering: Centering | None) -> np.ndarray: ...
def cheap_gram(
    block: Dense, centering: Centering | None, precision: Precision
) -> tuple[np.ndarray, ProductErrors | None]: ...
def finish_gram(matrix: np.ndarray, roots: np.ndarray | None) -> np.ndarray: ...
def triangular_moments(block: Dense, weights: np.ndarray | None) -> Accumulator: ...
def jacobi_svd(matrix: np.ndarray, column_error: float) -> tuple[np.ndarray, np.ndarray]: ...
def exact_gram(block: Dense, center: bool) -> np.ndarray | None: ...
