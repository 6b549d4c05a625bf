"""The settings that treat columns differently: given centres and scales, named scalings, and feature weights."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fastpca._linalg.moments.native import Accumulator, Scaling
from fastpca._runtime.errors import first_index, raise_out_of_range
from fastpca._runtime.native import as_array
from fastpca._sources import unframed
from fastpca._sources.names import Names, positions_of

if TYPE_CHECKING:
    from fastpca._solvers.native import Settings

PER_COLUMN = ("center", "standardize", "feature_weight")
_TINY = float(np.finfo(np.float64).tiny)  # a smaller number has no reciprocal


def is_given(value: Any) -> bool:
    """Whether one of these settings holds a number for each column."""
    return not (value is None or isinstance(value, bool | str))


def given_numbers(value: Any, name: str, names: Names | None = None) -> np.ndarray:
    """As a new float64 vector. Labelled numbers are put in the order of `names`, if that is given."""
    if isinstance(value, Mapping):
        numbers = as_array(list(value.values()), name)
        numbers = numbers if names is None else numbers[positions_of(names, tuple(value), name)]
    else:
        numbers = as_array(unframed(value, name, names), name)
    if numbers.ndim == 2 and len(numbers) == 1:  # as the mean of a Polars frame or of a sparse matrix is
        numbers = numbers[0]
    if numbers.ndim != 1:
        raise ValueError(f"{name} must have one number for each column, but has shape {numbers.shape}")
    return numbers.astype(np.float64)


def _column(place: int, names: Names | None) -> str:
    return f"column {place if names is None else names[place]!r}"


def _checked(value: Any, name: str, names: Names | None, d: int) -> np.ndarray:
    numbers = given_numbers(value, name, names)
    if len(numbers) != d:
        missing = f"; there is none for {_column(len(numbers), names)}" if len(numbers) < d else ""
        raise ValueError(f"{name} has {len(numbers)} numbers, but X has {d} columns{missing}")
    good = np.isfinite(numbers) if name == "center" else np.isfinite(numbers) & (numbers >= _TINY)
    if not good.all():
        (place,) = first_index(~good)
        rule = "finite" if name == "center" else "positive and finite; to ignore a column, leave it out of X"
        raise ValueError(f"{name} is {numbers[place]} for {_column(place, names)}, but must be {rule}")
    return numbers


def for_columns(settings: Settings, names: Names | None, d: int) -> Settings:
    """With the given numbers checked, and as arrays in the order of these columns."""
    given = {name: value for name in PER_COLUMN if is_given(value := getattr(settings, name))}
    checked: dict[str, Any] = {name: _checked(value, name, names, d) for name, value in given.items()}
    return settings._replace(**checked)


def _patterson_scale(accumulator: Accumulator) -> np.ndarray:
    """Patterson, Price and Reich, "Population structure and eigenanalysis" (2006), equation 3."""
    frequency = accumulator.mean_hi / 2
    outside = (frequency < 0) | (frequency > 1)
    if outside.any():
        (place,) = first_index(outside)
        raise ValueError(
            f'standardize="patterson" is for allele counts from 0 to 2, but column {place} has the mean '
            f"{2 * frequency[place]:g}; if a number marks gaps, pass it as missing_values"
        )
    return np.sqrt(frequency * (1 - frequency))


def scale_moments(accumulator: Accumulator, divisor: float, single: bool, settings: Settings) -> Scaling:
    """The units that these settings ask for. Any given numbers have been through `for_columns`."""
    rule, center, weights = settings.standardize, settings.center, settings.feature_weight
    origin = None if type(center) is bool else center
    if type(rule) is bool and weights is None:
        return Scaling(accumulator, divisor, single, center is True, rule, origin)
    if is_given(rule):
        scale = rule
    elif rule == "patterson":
        scale = _patterson_scale(accumulator)
    elif rule:
        inverse = Scaling(accumulator, divisor, single, center is True, True, origin).factor
        scale = np.divide(1, inverse, out=np.zeros(len(inverse)), where=inverse > 0)
        scale = np.sqrt(scale) if rule == "pareto" else scale
    else:
        scale = np.ones(accumulator.d)
    # A column whose own scale is zero is constant. It gets the scale 1, and takes no part.
    varies, weights = scale > 0, 1.0 if weights is None else weights
    scale = np.where(varies, scale, 1.0)
    with np.errstate(over="ignore", under="ignore"):
        multiplier = weights / scale
    if not (multiplier.min() >= _TINY and multiplier.max() < np.inf):
        raise ValueError("feature_weight divided by the scale of a column is outside the range of float64")
    scaling = Scaling(accumulator, divisor, single, center is True, False, origin, multiplier * varies)
    if not np.isfinite(scaling.total):
        raise_out_of_range()
    scaling.column_scale = scale
    return scaling
