from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

available: list[str]
instruction_set: str

# These two aliases exist only for the other stubs.
Centering: TypeAlias = tuple[np.ndarray | None, np.ndarray | None, np.ndarray | None]
Dense: TypeAlias = np.ndarray | Columns

class Columns:
    arrays: tuple[np.ndarray, ...]
    shape: tuple[int, int]
    def __init__(self, arrays: Iterable[Any]) -> None: ...
    def __getitem__(self, index: Any) -> Columns: ...
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray: ...

def as_array(value: Any, name: str, masked_as_nan: bool = False) -> np.ndarray: ...
def check_ddof(ddof: Any) -> float: ...
def is_single(block: Dense) -> bool: ...
