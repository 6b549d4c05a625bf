from typing import Any

from fastpca._solvers.problem import Solution
from fastpca._solvers.settings import Settings

def solve(
    C: Any, mean: Any, n_samples: float | None, settings: Settings
) -> tuple[Solution, tuple[Any, ...] | None]: ...
