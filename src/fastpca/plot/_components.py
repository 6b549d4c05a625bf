"""Pictures of the components alone: their variances and their loadings."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fastpca._model.pca import PCA
from fastpca._runtime.checks import check_choice, check_switch
from fastpca._runtime.extras import import_extra
from fastpca.plot._common import (
    LITERAL,
    chosen_components,
    column_names,
    core_model,
    given_or_new,
    note,
    strongest,
    variance_share,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEFAULT_COMPONENTS = 6
_FEW = 30  # points, which each get a marker
_SMOOTH = 0.05  # the most that neighbouring loadings of ordered columns differ, as a share of their variance
_NAMED_TICKS = 8


def scree(model: Any, *, log: bool = False, ax: Axes | None = None) -> Axes:
    """Each component's share of the variance as a bar, and the cumulative share as a line.

    With `log`, it shows the variances themselves on a log scale, on which the small ones can be told apart.
    """
    model, log = core_model(model), check_switch(log, "log")
    shares, variances = np.asarray(model.explained_variance_ratio_), np.asarray(model.explained_variance_)
    ticker, ax = import_extra("matplotlib.ticker", "plot"), given_or_new(ax)
    numbers = np.arange(1, len(shares) + 1)
    marker, margin = "o" if len(numbers) <= _FEW else "", len(numbers) / 50
    if log:
        positive = variances > 0
        ax.plot(numbers[positive], variances[positive], marker=marker or ".", markersize=6 if marker else 3)
        ax.set(ylabel="variance", yscale="log" if positive.any() else "linear")
        if not positive.all():
            note(ax, f"the {np.count_nonzero(positive)} of {len(numbers)} variances that are not zero")
    else:
        ax.bar(numbers, shares, width=0.8 if marker else 1, label="share")
        ax.plot(numbers, model.summary().cumulative, color="C1", marker=marker, label="cumulative")
        ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        ax.set(ylabel="share of variance", ylim=(0, None))
        ax.legend(loc="center right")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.set(xlabel="component", xlim=(0.5 - margin, len(numbers) + 0.5 + margin))
    return ax


def _positions(model: PCA) -> np.ndarray | None:
    """The columns' names, if they are numbers or dates that rise or fall, and are more than a count."""
    names = getattr(model, "feature_names_in_", None)
    if names is None or len(names) < 3:
        return None
    try:
        places = names if all(isinstance(name, date) for name in names) else np.array([float(name) for name in names])
        ordered = (places[1:] > places[:-1]).all() or (places[1:] < places[:-1]).all()
    except (TypeError, ValueError):
        return None
    counted = places.dtype != object and places[0] in (0, 1) and (np.diff(places) == 1).all()
    return places if ordered and not counted else None


def _is_smooth(axes: np.ndarray) -> bool:
    """As the leading axes of spectra are, which shows an order even where the columns have no names."""
    axes = axes[:2].astype(np.float64)
    return axes.shape[1] > _FEW and np.square(np.diff(axes)).mean() < _SMOOTH * axes.var(axis=1).mean()


def _draw_lines(ax: Axes, model: PCA, chosen: list[int], values: np.ndarray, places: np.ndarray | None) -> None:
    columns = np.arange(len(values))
    for component, line in zip(chosen, values.T, strict=True):
        label, marker = f"PC{component + 1} ({variance_share(model, component)})", "o" if len(line) <= _FEW else ""
        ax.plot(columns if places is None else places, line, marker=marker, markersize=4, label=label)
    ax.axhline(0, color="0.6", linewidth=0.6, zorder=0)
    ax.set_ylabel("loading")
    if places is None and hasattr(model, "feature_names_in_"):
        ticks = np.unique(np.linspace(0, len(values) - 1, _NAMED_TICKS).round().astype(int))
        ax.set_xticks(ticks, column_names(model, ticks), rotation=30, ha="right", **LITERAL)
    elif places is not None and places.dtype == object:
        dates = import_extra("matplotlib.dates", "plot")
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    elif places is None or (places == places.round()).all():
        ax.locator_params("x", integer=True)
        ax.ticklabel_format(axis="x", useOffset=False)
        ax.set_xlabel("column" if places is None else "")
    for text in ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1)).get_texts():
        text.set(**LITERAL)


def loadings(
    model: Any,
    *,
    components: Sequence[int] | None = None,
    top: int | None = 25,
    kind: Literal["auto", "heatmap", "lines"] = "auto",
    ax: Axes | None = None,
) -> Axes:
    """The loadings of the first 6 components, unless `components` lists others, counted from 0.

    Ordered columns, such as wavelengths or years, give a line for each component. They are known by names that are
    numbers or dates in order, or by smooth loadings. Others give a heat map, with a row for each of the `top` columns
    that weigh most in any of the components, in the table's order. `kind` overrides that choice.
    """
    model = core_model(model)
    check_choice(kind, "kind", ("auto", "heatmap", "lines"))
    first = range(min(model.n_components_, _DEFAULT_COMPONENTS))
    chosen = chosen_components(model, first if components is None else components)
    values, axes = np.asarray(model.loadings_)[:, chosen], np.asarray(model.components_)
    # By their loadings, the first component would pick all the columns.
    shown, places = np.sort(strongest(np.abs(axes[chosen]).max(axis=0), top)), _positions(model)

    ax = given_or_new(ax)
    if kind == "lines" or (kind == "auto" and (places is not None or _is_smooth(axes))):
        _draw_lines(ax, model, chosen, values, places)
        return ax
    limit = float(np.abs(values).max()) or 1
    image = ax.imshow(values[shown], cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="loading")
    titles = [f"PC{i + 1}\n{variance_share(model, i)}" for i in chosen]
    ax.set_xticks(range(len(chosen)), titles, fontsize="small", **LITERAL)
    ax.set_yticks(range(len(shown)), column_names(model, shown), fontsize="small", **LITERAL)
    if len(shown) < len(values):
        note(ax, f"the {len(shown)} strongest of {len(values)} columns")
    return ax
