"""What the calls that solve many PCAs return."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from fastpca._linalg.batched.native import Parts


class _Arrays(NamedTuple):
    mean: np.ndarray
    components: np.ndarray
    explained_variance: np.ndarray
    explained_variance_ratio: np.ndarray


class PCAResult(_Arrays):
    """One PCA for each item, with variances descending and axes in rows.

    It unpacks to `mean (..., d)`, `components (..., k, d)`, `explained_variance (..., k)` and
    `explained_variance_ratio (..., k)`. Its other attributes are:

    - `scale (..., d)`: what each column was divided by; ones unless standardised.
    - `n_samples (...)`: each item's number of rows, or the sum of their weights.
    - `groups`: from `batch_pca(groups=...)`, the label of each item; otherwise None.
    - `scores (m, k)`: from `rolling_pca`, each window's newest row on that window's axes; otherwise None.
    """

    groups: Any = None
    _extras: tuple[Any, ...] | list[Any] = (None, None, None)  # the scales, weights and newest rows, as in `Parts`

    # The rest is worked out when it is first read, so that it costs nothing until then.

    @cached_property
    def scale(self) -> np.ndarray:
        scale = self._extras[0]
        return np.broadcast_to(np.ones((), self.mean.dtype), self.mean.shape) if scale is None else scale

    @cached_property
    def n_samples(self) -> np.ndarray | None:
        if self._extras[1] is None:
            return None
        counts = np.broadcast_to(self._extras[1], self.mean.shape[:-1])
        return counts.astype(np.int64 if ((counts == np.rint(counts)) & (counts < 2**53)).all() else np.float64)

    @cached_property
    def scores(self) -> np.ndarray | None:
        newest = self._extras[2]
        return None if newest is None else np.einsum("mkd,md->mk", self.components, newest)

    def _replace(self, **arrays: np.ndarray) -> PCAResult:  # type: ignore[misc]
        result = super()._replace(**arrays)
        result.__dict__.update(self.__dict__)
        return result

    __replace__ = _replace


def new_result(parts: Parts) -> PCAResult:
    result = tuple.__new__(PCAResult, parts[:4])
    result._extras = parts[4:7]
    return result
