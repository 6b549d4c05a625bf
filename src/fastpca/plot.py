"""Pictures of a fitted model, drawn with Matplotlib. Each takes a `fastpca.PCA` or a `fastpca.sklearn.PCA`."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from fastpca._model.pca import PCA
from fastpca._model.summary import percent
from fastpca._runtime.extras import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["biplot", "loadings", "scree"]

_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # a column's name is never markup
_LONGEST_NAME = 32
_FONT_POINTS = 8
_MANY_POINTS = 5000  # more are drawn as pixels, also in a vector file
_HEATMAP_COMPONENTS = 6


def _core(model: Any) -> PCA:
    if not (isinstance(model, PCA) or hasattr(type(model), "model_")):
        kind = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"model must be a fastpca.PCA or a fastpca.sklearn.PCA, not {kind}")
    return model if isinstance(model, PCA) else model.model_


def _axes(ax: Axes | None) -> Axes:
    return import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1] if ax is None else ax


def _name(label: Any) -> str:
    text = " ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def _names(model: PCA, columns: np.ndarray) -> list[str]:
    labels = getattr(model, "feature_names_in_", None)
    return [f"x{column}" if labels is None else _name(labels[column]) for column in columns]


def _share(model: PCA, component: int) -> str:
    return percent(model.explained_variance_ratio_[component], 1)


def _chosen(model: PCA, components: Sequence[int]) -> list[int]:
    chosen, k = list(components) if np.iterable(components) else [], model.n_components_
    if not chosen or not all(isinstance(i, Integral) and 0 <= i < k for i in chosen):
        raise ValueError(f"components must list indices from 0 to {k - 1}, as the model keeps {k}, not {components}")
    return chosen


def _strongest(strength: np.ndarray, top: int | None) -> np.ndarray:
    if top is not None and not (isinstance(top, Integral) and top >= 1):
        raise ValueError(f"top must be None or a positive integer, not {top!r}")
    return np.argsort(-strength, kind="stable")[:top]


def scree(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each component's share of the variance as a bar, and the cumulative share as a line."""
    summary = _core(model).summary()
    ticker, ax = import_extra("matplotlib.ticker", "plot"), _axes(ax)
    numbers = np.arange(1, len(summary.share) + 1)
    few, margin = len(numbers) <= 30, len(numbers) / 50
    ax.bar(numbers, summary.share, width=0.8 if few else 1, label="share")
    ax.plot(numbers, summary.cumulative, color="C1", marker="o" if few else "", label="cumulative")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.set(
        xlabel="component", ylabel="share of variance", xlim=(0.5 - margin, len(numbers) + 0.5 + margin), ylim=(0, None)
    )
    ax.legend(loc="center right")
    return ax


def _make_room(ax: Axes, tips: np.ndarray, names: list[str]) -> None:
    """Set limits that hold the arrows and their names, on equal scales, so that angles can be read."""
    ax.update_datalim(np.vstack([tips * 1.15, [0, 0]]))
    ax.set_aspect("equal", adjustable="datalim")
    width = ax.bbox.width * 72 / ax.figure.dpi
    shares = np.minimum([0.55 * _FONT_POINTS * (len(name) + 1) / width for name in names], 0.35)
    for _ in range(5):  # wider limits make a name cover more of the data's units
        ax.update_datalim(np.c_[tips[:, 0] + np.copysign(shares, tips[:, 0]) * ax.dataLim.width, tips[:, 1]])
    ax.autoscale_view()
    ax.apply_aspect()


def _label_tips(ax: Axes, tips: np.ndarray, names: list[str]) -> None:
    """Names stand outward of their tips, and on each side are moved apart until they are a line from each other."""
    low, high = ax.get_ylim()
    gap = (high - low) * 1.4 * _FONT_POINTS / (ax.bbox.height * 72 / ax.figure.dpi)
    for side in (1, -1):
        members = np.flatnonzero((tips[:, 0] >= 0) == (side == 1))
        members = members[np.argsort(tips[members, 1])]
        steps = gap * np.arange(len(members))
        level = tips[members, 1] - steps
        heights = steps + (np.maximum.accumulate(level) + np.minimum.accumulate(level[::-1])[::-1]) / 2
        for member, height in zip(members, heights, strict=True):
            ax.annotate(
                names[member],
                tips[member],
                (tips[member, 0] + side * gap / 2, height),
                ha="left" if side == 1 else "right",
                va="center",
                color="C3",
                fontsize=_FONT_POINTS,
                bbox={"facecolor": ax.get_facecolor(), "edgecolor": "none", "alpha": 0.7, "pad": 0.5},
                arrowprops={"arrowstyle": "-", "color": "C3", "linewidth": 0.4, "relpos": ((1 - side) / 2, 0.5)},
                **_LITERAL,
            )


def biplot(
    model: Any,
    X: Any,
    *,
    components: tuple[int, int] = (0, 1),
    top: int | None = 15,
    ax: Axes | None = None,
    **scatter: Any,
) -> Axes:
    """The scores of `X` on two components, counted from 0, with an arrow for each of the `top` longest loadings.

    All arrows are stretched by one factor, to reach as far as the scores. Other keywords, such as `c`, go to
    `Axes.scatter`.
    """
    model = _core(model)
    chosen = _chosen(model, components)
    if len(chosen) != 2:
        raise ValueError(f"components must be a pair of indices, not {components}")
    arrows = np.asarray(model.loadings_)[:, chosen].astype(np.float64)
    lengths = np.hypot(*arrows.T)
    shown = _strongest(lengths, top)
    scores = np.asarray(model.transform(X))
    if model.whiten == "zca":  # which turns the scores back into columns
        scores = scores @ np.asarray(model.components_).T
    scores = scores.reshape(-1, model.n_components_)[:, chosen]
    reach = float(np.quantile(np.hypot(*scores.T), 0.95)) if len(scores) else 0
    tips = arrows[shown] / (lengths.max() or 1) * (reach or 1)

    ax = _axes(ax)
    many = len(scores) > _MANY_POINTS
    style = {"s": 2 if many else 14, "alpha": 0.3 if many else 0.6, "rasterized": many}
    if not scatter.keys() & {"linewidths", "linewidth", "lw"}:
        style["linewidths"] = 0
    ax.scatter(*scores.T, **(style | scatter))
    origin = np.zeros(len(tips))
    ax.quiver(origin, origin, *tips.T, angles="xy", scale_units="xy", scale=1, color="C3", width=0.003)
    names = _names(model, shown)
    _make_room(ax, tips, names)
    _label_tips(ax, tips, names)
    for label, component in zip((ax.set_xlabel, ax.set_ylabel), chosen, strict=True):
        label(f"PC{component + 1} ({_share(model, component)})", **_LITERAL)
    if len(shown) < len(arrows):
        ax.set_title(f"the {len(shown)} longest of {len(arrows)} loadings", loc="right", fontsize="small")
    return ax


def loadings(
    model: Any, *, components: Sequence[int] | None = None, top: int | None = 25, ax: Axes | None = None
) -> Axes:
    """A heat map of the loadings, of the first 6 components unless `components` lists others, counted from 0.

    It has a row for each of the `top` columns that weigh most in any of them, in the table's order.
    """
    model = _core(model)
    chosen = _chosen(model, range(min(model.n_components_, _HEATMAP_COMPONENTS)) if components is None else components)
    values = np.asarray(model.loadings_)[:, chosen]
    strength = np.abs(np.asarray(model.components_)[chosen]).max(
        axis=0
    )  # by loadings, the first component would pick them all
    shown, limit = np.sort(_strongest(strength, top)), float(np.abs(values).max()) or 1

    ax = _axes(ax)
    image = ax.imshow(values[shown], cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="loading")
    ax.set_xticks(range(len(chosen)), [f"PC{i + 1}\n{_share(model, i)}" for i in chosen], fontsize="small", **_LITERAL)
    ax.set_yticks(range(len(shown)), _names(model, shown), fontsize="small", **_LITERAL)
    if len(shown) < len(values):
        ax.set_title(f"the {len(shown)} strongest of {len(values)} columns", loc="right", fontsize="small")
    return ax
