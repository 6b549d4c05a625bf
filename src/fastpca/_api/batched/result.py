"""What the calls that solve many PCAs return."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np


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
    _counts: Any = None  # one for all the items, or one for each
    _newest: np.ndarray | None = None

    # The rest is worked out when it is first read, so that it costs nothing until then.

    @cached_property
    def scale(self) -> np.ndarray:
        return np.broadcast_to(np.ones((), self.mean.dtype), self.mean.shape)

    @cached_property
    def n_samples(self) -> np.ndarray | None:
        if self._counts is None:
            return None
        counts = np.broadcast_to(self._counts, self.mean.shape[:-1])
        return counts.astype(np.int64 if ((counts == np.rint(counts)) & (counts < 2**53)).all() else np.float64)

    @cached_property
    def scores(self) -> np.ndarray | None:
        return None if self._newest is None else np.einsum("mkd,md->mk", self.components, self._newest)

    def _replace(self, **arrays: np.ndarray) -> PCAResult:  # type: ignore[misc]
        result = super()._replace(**arrays)
        result.__dict__.update(self.__dict__)
        return result

    __replace__ = _replace


def new_result(parts: list[Any], rows: int | None = None) -> PCAResult:
    """From the kernels' `Parts`. `rows` is the size of every item, for when they were not counted."""
    result = tuple.__new__(PCAResult, parts[:4])
    if parts[4] is not None:
        result.scale = parts[4]
    result._counts, result._newest = rows if parts[5] is None else parts[5], parts[6]
    return result
