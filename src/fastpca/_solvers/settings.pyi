from typing import Any, NamedTuple

SOLVERS: tuple[str, ...]

class Settings(NamedTuple):
    n_components: int | float | str | None
    standardize: bool
    whiten: bool
    center: bool
    ddof: float
    solver: str

def check_settings(
    n_components: Any, standardize: Any, whiten: Any, center: Any, ddof: Any, solver: Any
) -> Settings: ...
