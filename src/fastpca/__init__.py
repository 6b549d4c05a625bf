"""Principal component analysis that is fast and, with default settings, as accurate as an SVD."""

from fastpca._config import show_config
from fastpca._core.threads import get_num_threads, set_num_threads
from fastpca._functions import correlation, covariance, eigh, eigvalsh, project, reconstruct
from fastpca._many import batch_pca, local_pca, rolling_pca
from fastpca._moments import Moments
from fastpca._pca import PCA

__version__ = "0.1.0"

__all__ = [
    "PCA",
    "Moments",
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
    "show_config",
]
