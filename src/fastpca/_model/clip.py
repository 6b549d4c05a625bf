"""`clip=c`: the PCA of the rows after limiting each column to c scales on either side of its centre."""

from __future__ import annotations

import numpy as np

from fastpca._linalg.clipping import Bounds
from fastpca._solvers.column_rules import is_given
from fastpca._solvers.native import Settings
from fastpca._solvers.problem import scale_rows
from fastpca._sources import Source
from fastpca._sources.clipped import clipped


def has_fixed_bounds(settings: Settings) -> bool:
    """Whether they are known before any row is seen."""
    return is_given(settings.standardize) and settings.center is not True


def _limits(settings: Settings, center: np.ndarray | None, scale: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        reach = np.outer([-1, 1], scale) * settings.clip
        return np.nan_to_num(reach if center is None else center + reach)


def fixed_limits(settings: Settings) -> np.ndarray:
    return _limits(settings, settings.center if is_given(settings.center) else None, settings.standardize)


def after_clipping(settings: Settings, scale: np.ndarray) -> Settings:
    """The settings for the clipped rows, which keep the scale of the original ones but are centred again."""
    return settings._replace(standardize=scale, center=settings.center is not False, clip=None)


def clip_rows(source: Source, settings: Settings) -> tuple[Source, Settings, np.ndarray]:
    """The clipped rows, the settings to solve them with, and the limits. `settings` come from `for_columns`."""
    if has_fixed_bounds(settings):
        scale, limits = settings.standardize, fixed_limits(settings)
    else:
        # Weights of 1 make every kind of scaling report its `column_scale`.
        scaling = scale_rows(source, settings._replace(feature_weight=np.ones(source.shape[1])), diagonal=True)
        assert scaling.column_scale is not None
        scale = scaling.column_scale
        limits = _limits(settings, scaling.centering[0], scale)
    return clipped(source, Bounds(limits)), after_clipping(settings, scale), limits
