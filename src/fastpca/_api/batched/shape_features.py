"""Descriptors of the shape of 3-D neighbourhoods, from their PCAs."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from fastpca._api.batched.result import PCAResult

_BLOCK_ITEMS = 8192  # so that the temporary arrays stay in the cache


class ShapeFeatures(NamedTuple):
    """One value of each feature for each neighbourhood. `shape_features` gives their formulas."""

    linearity: np.ndarray
    planarity: np.ndarray
    sphericity: np.ndarray
    anisotropy: np.ndarray
    omnivariance: np.ndarray
    eigenentropy: np.ndarray
    surface_variation: np.ndarray
    verticality: np.ndarray


def _features(ratios: np.ndarray, normal_heights: np.ndarray) -> ShapeFeatures:
    shares = np.array(ratios.T, order="C")
    shares[:, shares[0] == 0] = np.nan  # a single spot has no shape
    first, second, third = shares
    return ShapeFeatures(
        linearity=(first - second) / first,
        planarity=(second - third) / first,
        sphericity=third / first,
        anisotropy=(first - third) / first,
        omnivariance=np.cbrt(first * second * third),
        eigenentropy=0 - (shares * np.log(np.maximum(shares, np.finfo(shares.dtype).tiny))).sum(axis=0),
        surface_variation=third,
        verticality=np.maximum(1 - np.abs(normal_heights), 0) + 0 * first,
    )


def shape_features(result: PCAResult) -> ShapeFeatures:
    """Describe the shape of 3-D neighbourhoods, given all three components from `local_pca` or `batch_pca`.

    With the shares of the variance `e1 >= e2 >= e3`, the named result holds `linearity` `(e1 - e2) / e1`,
    `planarity` `(e2 - e3) / e1`, `sphericity` `e3 / e1`, `anisotropy` `(e1 - e3) / e1`, `omnivariance`
    `(e1 * e2 * e3) ** (1 / 3)`, `eigenentropy` `-sum(e * log(e))`, `surface_variation` `e3`, and `verticality`
    `1 - abs(normal[2])`. They are finite wherever a neighbourhood has any extent, and NaN elsewhere.
    """
    if not hasattr(result, "explained_variance_ratio"):
        raise TypeError(f"shape_features takes the result of local_pca or batch_pca, not {type(result).__name__}")
    *leading, count, d = result.components.shape
    if (count, d) != (3, 3):
        raise ValueError(f"shape_features needs all 3 components of points in 3 dimensions, not {count} in {d}")
    ratios, heights = result.explained_variance_ratio.reshape(-1, 3), result.components[..., 2, 2].reshape(-1)
    features = np.empty((len(ShapeFeatures._fields), len(ratios)), ratios.dtype)
    for start in range(0, len(ratios), _BLOCK_ITEMS):
        block = slice(start, start + _BLOCK_ITEMS)
        for row, values in zip(features, _features(ratios[block], heights[block]), strict=True):
            row[block] = values
    return ShapeFeatures(*features.reshape(len(features), *leading))
