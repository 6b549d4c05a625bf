from typing import Any, Generic, Self, TypeVar, overload

import numpy as np

from fastpca._linalg.moments.native import Scaling
from fastpca._solvers.native import Settings

_T = TypeVar("_T")

class Answer:
    settings: Settings
    components: np.ndarray
    values: np.ndarray
    total: float
    rest: float
    exponent: int
    mean: np.ndarray
    mean_lo: np.ndarray
    scale: np.ndarray | None
    weight: float | None
    divisor: float
    solver: str
    names: tuple[Any, ...] | None
    def __init__(self, *fields: Any, **named: Any) -> None: ...
    @classmethod
    def of(
        cls,
        solution: tuple[Scaling, np.ndarray, np.ndarray, float, str],
        settings: Settings,
        names: tuple[Any, ...] | None,
    ) -> Self: ...
    @property
    def explained_variance(self) -> np.ndarray: ...

class Result(Generic[_T]):
    def __init__(self, field: str, doc: str) -> None: ...
    @overload
    def __get__(self, model: None, _: type) -> Self: ...
    @overload
    def __get__(self, model: object, _: type) -> _T: ...
    def __set__(self, model: object, value: _T) -> None: ...
