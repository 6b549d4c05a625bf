"""What the pictures share: their arguments' checks, and names as plain text."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from fastpca._model.analysis.summary import percent
from fastpca._model.pca import PCA
from fastpca._runtime.extras import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # a user's text is never markup
MANY_POINTS = 5000  # more are drawn as pixels, also in a vector file
_LONGEST_NAME = 32


def core_model(model: Any) -> PCA:
    if not (isinstance(model, PCA) or hasattr(type(model), "model_")):
        kind = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"model must be a fastpca.PCA or a fastpca.sklearn.PCA, not {kind}")
    return model if isinstance(model, PCA) else model.model_


def given_or_new(ax: Axes | None) -> Axes:
    return import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1] if ax is None else ax


def short_name(label: Any) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    text = " ".join(f"{part:.7g}" if isinstance(part, float) else str(part) for part in parts)
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def column_names(model: PCA, columns: np.ndarray) -> list[str]:
    labels = getattr(model, "feature_names_in_", None)
    return [f"x{column}" if labels is None else short_name(labels[column]) for column in columns]


def variance_share(model: PCA, component: int) -> str:
    return percent(np.asarray(model.explained_variance_ratio_)[component], 1)


def chosen_components(model: PCA, components: Sequence[int]) -> list[int]:
    chosen, k = list(components) if np.iterable(components) else [], model.n_components_
    if not chosen or not all(isinstance(i, Integral) and 0 <= i < k for i in chosen):
        raise ValueError(f"components must list indices from 0 to {k - 1}, as the model keeps {k}, not {components}")
    return chosen


def strongest(strength: np.ndarray, top: int | None) -> np.ndarray:
    if top is not None and not (isinstance(top, Integral) and top >= 1):
        raise ValueError(f"top must be None or a positive integer, not {top!r}")
    return np.argsort(-strength, kind="stable")[:top]


def note(ax: Axes, text: str) -> None:
    """Says what was left out."""
    ax.set_title(text, loc="right", fontsize="small")
