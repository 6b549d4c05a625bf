"""What follows from a fitted model's numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar, overload

import numpy as np

from fastpca._linalg.products.native import Affine
from fastpca._linalg.sparse.rows import Centering
from fastpca._model.native import Answer

T = TypeVar("T")


class derived(Generic[T]):
    """Like `functools.cached_property`, without the lock that makes it slow before Python 3.12."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute

    @overload
    def __get__(self, owner: None, _: type) -> derived[T]: ...
    @overload
    def __get__(self, owner: object, _: type) -> T: ...
    def __get__(self, owner: object, _: type) -> T | derived[T]:
        if owner is None:
            return self
        value = owner.__dict__[self.compute.__name__] = self.compute(owner)
        return value


class Fitted(Answer):
    """Each derived value is worked out when it is first read."""

    def as_result(self, array: Any) -> Any:
        return array.astype(self.components.dtype, copy=False)

    @derived
    def deviations(self) -> np.ndarray:
        return np.ldexp(np.sqrt(self.values), self.exponent)

    @derived
    def explained_variance_ratio(self) -> np.ndarray:
        return self.as_result(np.minimum(self.values / (self.total or 1), 1))

    @derived
    def singular_values(self) -> np.ndarray | None:
        return None if self.weight is None else self.as_result(self.deviations * np.sqrt(self.divisor))

    @derived
    def noise(self) -> float:
        """The variance of each direction that was not kept, in the units of `values`."""
        return self.rest / max(self.n_features - self.n_components, 1)

    @derived
    def noise_variance(self) -> float:
        return self.as_result(np.ldexp(self.noise, 2 * self.exponent))

    @derived
    def loadings(self) -> np.ndarray:
        return self.as_result(self.components.T * self.deviations)

    @derived
    def column_scale(self) -> np.ndarray:
        return np.ones(self.n_features) if self.scale is None else self.scale

    @derived
    def n_components(self) -> int:
        return len(self.values)

    @derived
    def n_features(self) -> int:
        return len(self.mean)

    @derived
    def n_samples(self) -> float | None:
        return None if self.weight is None else whole_if_possible(self.weight)

    @derived
    def rank(self) -> int:
        return int(np.count_nonzero(self.values))

    @derived
    def feature_names(self) -> np.ndarray:
        if self.names is None:
            raise AttributeError("feature_names_in_ exists only after fitting a table with column names")
        return np.fromiter(self.names, object, len(self.names))

    @derived
    def centering(self) -> Centering:
        return self.mean, self.mean_lo, None if self.scale is None else 1 / self.scale

    @derived
    def scorers(self) -> dict[Any, Any]:
        """What `_diagnostics` has prepared for this model."""
        return {}

    @derived
    def projection(self) -> Affine:
        gain = None
        if self.settings.whiten:
            gain = np.divide(1, self.deviations, out=np.zeros(self.n_components), where=self.values > 0)
        return Affine(self.components, self.centering, gain, True)

    @derived
    def reconstruction(self) -> Affine:
        gain = self.deviations if self.settings.whiten else None
        return Affine(self.components, (self.mean, self.mean_lo, self.scale), gain, False)


def whole_if_possible(count: float) -> float:
    return int(count) if count.is_integer() else count
