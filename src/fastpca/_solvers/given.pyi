from typing import Any

from fastpca._solvers.problem import Settings, Solution

def solve(
    C: Any, mean: Any, n_samples: float | None, settings: Settings
) -> tuple[Solution, tuple[Any, ...] | None]: ...
