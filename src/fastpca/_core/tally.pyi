from typing import Any

import numpy as np

from fastpca._core.tables import Centering

class Tally:
    data: np.ndarray
    product_error: float
    column_errors: np.ndarray | None
    d: int
    weight: float
    anchor: np.ndarray
    remainder: np.ndarray
    scale: np.ndarray
    rounded: np.ndarray
    scatter: np.ndarray
    @staticmethod
    def empty(d: int, diagonal: bool = False) -> Tally: ...
    def copy(self) -> Tally: ...
    def take(self, columns: Any) -> Tally: ...
    def merge(self, other: Tally, halflives: float = 0, defer: bool = False) -> Tally: ...
    def whole(self) -> Tally: ...
    def divisor(self, ddof: float, weighted: bool) -> float: ...
    def covariance(self, divisor: float, single: bool, last_use: bool = False) -> np.ndarray: ...
    def correlation(self, single: bool, last_use: bool = False) -> np.ndarray: ...

class Scaling:
    tally: Tally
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
    def __init__(self, tally: Tally, divisor: float, single: bool, center: bool, standardize: bool) -> None: ...
    def matrix(self) -> np.ndarray: ...

def unbiased_fading_divisor(weight: float, squared_weights: float) -> float: ...
