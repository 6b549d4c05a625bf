from threading import RLock
from typing import Any, Generic, Self, TypeAlias, TypeVar, overload

import numpy as np

from fastpca._linalg.moments.native import Accumulator, Scaling
from fastpca._solvers.native import Settings

_T = TypeVar("_T")
_Solution: TypeAlias = tuple[Scaling, np.ndarray, np.ndarray, float, str]

class FitFields:
    @property
    def explained_variance(self) -> np.ndarray: ...

def new_fit(cls: type[_T], solution: _Solution, settings: Settings, names: tuple[Any, ...] | None) -> _T: ...

class AtomicStream:
    @property
    def lock(self) -> RLock: ...
    def add_small(self, X: Any) -> bool: ...
    def absorb(
        self,
        target: Accumulator | None,
        batch: Accumulator | None,
        limits: np.ndarray | None,
        batch_fields: tuple[Any, ...],
    ) -> None: ...
    limits: np.ndarray | None
    checked_rows: int

def stream_after_fit(cls: type[_T], fitted: FitFields, scaling: Scaling, rows: int, weighted: bool) -> _T: ...

class Result(Generic[_T]):
    def __init__(self, field: str, doc: str, axes: str = "") -> None: ...
    @overload
    def __get__(self, model: None, _: type) -> Self: ...
    @overload
    def __get__(self, model: object, _: type) -> _T: ...
    def __set__(self, model: object, value: _T) -> None: ...
