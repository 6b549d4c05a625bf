"""Principal component analysis that is fast and, with default settings, as accurate as an SVD."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastpca._runtime import native as _native  # noqa: F401  # A bad FASTPCA_ISA should fail at import.
from fastpca._runtime.errors import BadValueError, TooLargeError
from fastpca._runtime.thread_limits import get_num_threads, set_num_threads
from fastpca._runtime.version import __version__ as __version__

if TYPE_CHECKING:
    from fastpca._api.batched import PCAResult, ShapeFeatures, batch_pca, local_pca, rolling_pca, shape_features
    from fastpca._api.functions import correlation, covariance, eigh, eigvalsh, project, reconstruct
    from fastpca._api.show_config import show_config
    from fastpca._linalg.batched.native import EighResult
    from fastpca._model.analysis.monitoring import Contributions, ControlLimits
    from fastpca._model.analysis.rotation import Rotation
    from fastpca._model.analysis.summary import Summary
    from fastpca._model.moments import Moments
    from fastpca._model.pca import PCA, NotFittedError

__all__ = [
    "PCA",
    "BadValueError",
    "Contributions",
    "ControlLimits",
    "EighResult",
    "Moments",
    "NotFittedError",
    "PCAResult",
    "Rotation",
    "ShapeFeatures",
    "Summary",
    "TooLargeError",
    "batch_pca",
    "correlation",
    "covariance",
    "eigh",
    "eigvalsh",
    "get_num_threads",
    "local_pca",
    "project",
    "reconstruct",
    "rolling_pca",
    "set_num_threads",
    "shape_features",
    "show_config",
]

# A library that imports fastpca as a backend pays for these only once it uses them.
_LAZY = {
    "_api.batched": ("PCAResult", "ShapeFeatures", "batch_pca", "local_pca", "rolling_pca", "shape_features"),
    "_api.show_config": ("show_config",),
    "_api.functions": ("correlation", "covariance", "eigh", "eigvalsh", "project", "reconstruct"),
    "_linalg.batched.native": ("EighResult",),
    "_model.moments": ("Moments",),
    "_model.analysis.monitoring": ("Contributions", "ControlLimits"),
    "_model.pca": ("PCA", "NotFittedError"),
    "_model.analysis.rotation": ("Rotation",),
    "_model.analysis.summary": ("Summary",),
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            globals()[name] = value = getattr(import_module(f"fastpca.{module}"), name)
            return value
    raise AttributeError(f"module 'fastpca' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
