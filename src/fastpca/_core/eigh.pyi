from typing import Any, Literal, NamedTuple, overload

import numpy as np

class EighResult(NamedTuple):
    eigenvalues: np.ndarray
    eigenvectors: np.ndarray

@overload
def solve(
    A: Any, top: int | None, method: str, UPLO: str | None, invalid: str, with_vectors: Literal[True]
) -> EighResult: ...
@overload
def solve(
    A: Any, top: int | None, method: str, UPLO: str | None, invalid: str, with_vectors: Literal[False]
) -> np.ndarray: ...
