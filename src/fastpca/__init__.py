"""Principal component analysis that is fast and, with default settings, as accurate as an SVD."""

from fastpca._api.batched import PCAResult, ShapeFeatures, batch_pca, local_pca, rolling_pca, shape_features
from fastpca._api.config import show_config
from fastpca._api.functions import correlation, covariance, eigh, eigvalsh, project, reconstruct
from fastpca._linalg.batched.native import EighResult
from fastpca._model.moments import Moments
from fastpca._model.monitoring import Contributions, ControlLimits
from fastpca._model.pca import PCA, NotFittedError
from fastpca._model.rotation import Rotation
from fastpca._model.summary import Summary
from fastpca._runtime.errors import BadValueError, TooLargeError
from fastpca._runtime.thread_limits import get_num_threads, set_num_threads
from fastpca._runtime.version import __version__ as __version__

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
