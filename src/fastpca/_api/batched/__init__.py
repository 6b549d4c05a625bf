"""Many small PCAs in one call."""

from fastpca._api.batched.neighborhoods import local_pca
from fastpca._api.batched.result import PCAResult
from fastpca._api.batched.shape_features import ShapeFeatures, shape_features
from fastpca._api.batched.stacks import batch_pca
from fastpca._api.batched.windows import rolling_pca

__all__ = ["PCAResult", "ShapeFeatures", "batch_pca", "local_pca", "rolling_pca", "shape_features"]
