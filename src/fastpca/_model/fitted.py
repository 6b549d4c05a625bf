"""What follows from a fitted model's numbers."""

from __future__ import annotations

from functools import cached_property
from math import isnan
from typing import Any

import numpy as np

from fastpca._io.state import FitState, fields_of
from fastpca._linalg.clipping import Bounds
from fastpca._linalg.products.native import Affine, multiply
from fastpca._linalg.sparse.rows import Centering
from fastpca._model.native import FitFields
from fastpca._model.output import column_axis, component_axis, labelled
from fastpca._model.row_map import RowMap


class Fitted(FitFields, FitState):
    """It does not change once a model holds it. Each derived value is worked out when it is first read."""

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Fitted:
        """Pickled arrays that were sent out of band, as Dask sends them, may arrive unaligned."""
        fitted = cls()
        for name, value in fields.items():
            setattr(fitted, name, np.require(value, None, "A") if isinstance(value, np.ndarray) else value)
        return fitted

    def __reduce__(self) -> tuple[Any, ...]:
        return Fitted.of, (fields_of(self, FitState),)

    def replace(self, **fields: Any) -> Fitted:
        return Fitted.of(fields_of(self, FitState) | fields)

    def select(self, kept: np.ndarray) -> Fitted:
        """With only the components where `kept` is true. The variance of the others joins the rest."""
        rest = self.rest + float(self.values[~kept].sum())
        precise = None if self.precise_components is None else self.precise_components[kept]
        return self.replace(
            components=self.components[kept], precise_components=precise, values=self.values[kept], rest=rest
        )

    def labelled(self, array: np.ndarray, axes: str) -> Any:
        """A copy of a result in the kind of the fitted input. `axes` has a letter for each axis, k or d."""
        known = {"k": component_axis(self.n_components), "d": column_axis(self.layout, self.names)}
        return labelled(self.layout and self.layout.library, array.copy(), [known[axis] for axis in axes])

    def as_result(self, array: Any) -> Any:
        return array.astype(self.components.dtype, copy=False)

    @cached_property
    def deviations(self) -> np.ndarray:
        return np.ldexp(np.sqrt(self.values), self.exponent)

    @cached_property
    def explained_variance_ratio(self) -> np.ndarray:
        return self.as_result(np.minimum(self.values / (self.total or 1.0), 1.0))

    @cached_property
    def singular_values(self) -> np.ndarray | None:
        return None if self.weight is None else self.as_result(self.deviations * np.sqrt(self.divisor))

    @cached_property
    def noise(self) -> float:
        """The variance of each direction that was not kept, in the units of `values`."""
        return self.rest / max(self.n_seen_features - self.n_components, 1)

    @cached_property
    def noise_variance(self) -> float:
        return self.as_result(np.ldexp(self.noise, 2 * self.exponent))

    @cached_property
    def loadings(self) -> np.ndarray:
        return self.as_result(self.components.T * self.deviations)

    @cached_property
    def column_scale(self) -> np.ndarray:
        """With any feature weights."""
        return np.ones(self.n_features) if self.scale is None else self.scale

    @property
    def standard_scale(self) -> np.ndarray:
        return self.column_scale if self.unweighted_scale is None else self.unweighted_scale

    @property
    def n_components(self) -> int:
        return len(self.values)

    @property
    def n_features(self) -> int:
        return len(self.mean)

    @property
    def n_seen_features(self) -> int:
        return self.n_features - (0 if self.empty_columns is None else int(self.empty_columns.sum()))

    @cached_property
    def shown_mean(self) -> np.ndarray:
        return self.mean if self.empty_columns is None else np.where(self.empty_columns, np.nan, self.mean)

    @property
    def n_iter(self) -> int:
        return self.passes or 1

    @cached_property
    def reads_plainly(self) -> bool:
        """Whether rows that hold no NaN or infinity need no completing."""
        return self.empty_columns is None and isnan(self.settings.missing_values)

    @property
    def n_samples(self) -> float | None:
        return None if self.weight is None else whole_if_possible(self.weight)

    @cached_property
    def rank(self) -> int:
        return int(np.count_nonzero(self.values))

    @cached_property
    def feature_names(self) -> np.ndarray:
        if self.names is None:
            raise AttributeError("feature_names_in_ exists only after fitting a table with column names")
        return np.fromiter(self.names, object, len(self.names))

    @property
    def centering(self) -> Centering:
        return self.mean, self.mean_lo, None if self.scale is None else 1 / self.scale

    @cached_property
    def scorers(self) -> dict[Any, Any]:
        """What `diagnostics` has prepared for this model."""
        return {}

    @cached_property
    def clipper(self) -> Bounds | None:
        return None if self.bounds is None else Bounds(self.bounds)

    def _gain(self) -> np.ndarray | None:
        """What whitening multiplies each score by."""
        if not self.settings.whiten:
            return None
        return np.divide(1, self.deviations, out=np.zeros(self.n_components), where=self.values > 0)

    @property
    def _scoring_axes(self) -> np.ndarray:
        precise = self.precise_components
        return self.components if precise is None or not self.settings.whiten else precise

    @cached_property
    def projection(self) -> Affine:
        """From rows, already clipped, to scores."""
        return Affine(self._scoring_axes, self.centering, self._gain(), True)

    @cached_property
    def reconstruction(self) -> Affine:
        gain = self.deviations if self.settings.whiten else None
        return Affine(self.components, (self.mean, self.mean_lo, self.scale), gain, False)

    def _stretching(self, gain: Any) -> np.ndarray | None:
        """The d x d matrix that multiplies each axis by its gain, if that is less work than two thin products."""
        if 2 * self.n_components <= self.n_features:
            return None
        axes = self._scoring_axes
        return multiply(axes.T * gain, axes).astype(axes.dtype, copy=False)

    @cached_property
    def forward(self) -> Affine | RowMap:
        """What `transform` applies."""
        steps: tuple[Affine, ...]
        axes = self._scoring_axes
        if self.settings.whiten != "zca":
            steps = (Affine(axes, self.centering, self._gain(), True),)
        elif (matrix := self._stretching(self._gain())) is not None:
            steps = (Affine(matrix, self.centering, None, True),)
        else:
            steps = self.projection, Affine(self.components, None, None, False)
        widen = axes is not self.components
        if self.bounds is None and len(steps) == 1 and not widen:
            return steps[0]
        return RowMap(self.clipper, steps, widen)

    @cached_property
    def backward(self) -> Affine | RowMap:
        """What `inverse_transform` applies."""
        if self.settings.whiten != "zca":
            return self.reconstruction
        if (matrix := self._stretching(self.deviations)) is not None:
            return Affine(matrix, self.reconstruction.centering, None, False)
        return RowMap(None, (Affine(self.components, None, None, True), self.reconstruction))

    def linear_map(self) -> np.ndarray:
        """What `transform` multiplies the centred rows by, in float64."""
        gain = self._gain()
        matrix = self._scoring_axes.T * (np.ones(self.n_components) if gain is None else gain)
        if self.settings.whiten == "zca":
            matrix = multiply(matrix, self.components)
        return np.ascontiguousarray(matrix / self.column_scale[:, None])


def whole_if_possible(count: float) -> float:
    return int(count) if count.is_integer() else count
