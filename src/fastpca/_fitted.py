"""A fitted model's numbers, and what follows from them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar, overload

import numpy as np

from fastpca._core.affine import Affine
from fastpca._core.sparse import Centering
from fastpca._core.spectrum import true_variances
from fastpca._core.tally import Scaling
from fastpca._solvers.problem import Settings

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


class Fitted:
    """Variances are held in units of 4 ** exponent, so they exist even where the true ones overflow.

    `values`, `total` and `rest` are the kept variances, the sum of all, and the sum of the others. The mean is
    `mean + remainder`. `scale` is None unless the columns are standardised, and `weight` if the rows' number is not
    known.
    """

    def __init__(
        self,
        settings: Settings,
        components: np.ndarray,
        values: np.ndarray,
        total: float,
        rest: float,
        exponent: int,
        mean: np.ndarray,
        remainder: np.ndarray,
        scale: np.ndarray | None,
        weight: float | None,
        divisor: float,
        solver: str,
        names: tuple[Any, ...] | None,
    ) -> None:
        self.settings, self.components, self.values, self.total, self.rest = settings, components, values, total, rest
        self.exponent, self.mean, self.remainder, self.scale = exponent, mean, remainder, scale
        self.weight, self.divisor, self.solver, self.names = weight, divisor, solver, names

    @classmethod
    def of(
        cls,
        solution: tuple[Scaling, np.ndarray, np.ndarray, float, str],
        settings: Settings,
        names: tuple[Any, ...] | None,
    ) -> Fitted:
        """From the fields of a `Solution`."""
        scaling, values, axes, rest, solver = solution
        mean, remainder = scaling.mean()
        scale = None
        if settings.standardize:
            scale = 1 / np.where(scaling.factor > 0, scaling.factor, 1)
        if scaling.single:
            axes = axes.astype(np.float32, copy=False)
        exponent = scaling.exponent
        fitted = cls(
            settings, axes, values, scaling.total, rest, exponent, mean, remainder, scale,
            scaling.tally.weight, scaling.divisor, solver, names,
        )  # fmt: skip
        if exponent > 30 or scaling.total > 1e18:
            _ = fitted.explained_variance  # so that an overflow is reported by the call that caused it
        return fitted

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (
            self.settings, self.components, self.values, self.total, self.rest, self.exponent, self.mean,
            self.remainder, self.scale, self.weight, self.divisor, self.solver, self.names,
        )  # fmt: skip

    def as_result(self, array: Any) -> Any:
        return array.astype(self.components.dtype, copy=False)

    @derived
    def deviations(self) -> np.ndarray:
        return np.ldexp(np.sqrt(self.values), self.exponent)

    @derived
    def explained_variance(self) -> np.ndarray:
        return true_variances(self.values, self.exponent, self.components.itemsize == 4)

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
        return self.mean, self.remainder, None if self.scale is None else 1 / self.scale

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
        return Affine(self.components, (self.mean, self.remainder, self.scale), gain, False)


def _unpickle(*fields: Any) -> Fitted:
    """Arrays sent out of band, as Dask sends them, may arrive unaligned."""
    aligned: list[Any] = [np.require(field, None, "A") if isinstance(field, np.ndarray) else field for field in fields]
    return Fitted(*aligned)


def whole_if_possible(count: float) -> float:
    return int(count) if count.is_integer() else count
