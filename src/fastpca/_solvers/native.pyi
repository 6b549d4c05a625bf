from typing import Any, NamedTuple

import numpy as np

from fastpca._linalg.moments.native import Accumulator, Scaling
from fastpca._solvers.problem import Solution
from fastpca._sources import Source

SOLVERS: tuple[str, ...]
OUTPUT_TYPES: tuple[str, ...]

class Settings(NamedTuple):
    n_components: int | float | str | None = None
    standardize: Any = False
    whiten: bool | str = False
    center: Any = True
    ddof: float = 1
    solver: str = "auto"
    feature_weight: Any = None
    clip: float | None = None
    output_type: str = "numpy"
    missing: str = "raise"
    missing_values: float = ...

def check_settings(owner: Any) -> Settings: ...
def has_column_rules(settings: Settings) -> bool: ...
def varying_eigenpairs(
    scaling: Scaling, matrix: np.ndarray, count: int, may_refine: bool = False
) -> tuple[np.ndarray, np.ndarray, float]: ...
def solve_scatter(scaling: Scaling, settings: Settings, most: int, rows: int, table: Any) -> Solution: ...
def small_moments(X: Any, d: int) -> Accumulator | None: ...
def small_covariance(X: Any, ddof: float, correlation: bool) -> np.ndarray | None: ...
def small_solution(X: Any, settings: tuple[Any, ...]) -> Solution | None: ...
def solve_by_gram(source: Source, settings: Settings, scaling: Scaling) -> Solution: ...
def solve_precomputed(
    C: Any, mean: Any, n_samples: float | None, settings: Settings
) -> tuple[Solution, Settings, tuple[Any, ...] | None]: ...
