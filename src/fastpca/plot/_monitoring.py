"""Pictures for watching a process: when rows leave control, and which columns took one out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastpca._runtime.extras import import_extra
from fastpca.plot._common import LITERAL, MANY_POINTS, column_names, core_model, given_or_new, note, strongest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STATISTICS = ("T²", "Q")
_FEW_ROWS = 100  # which each get a marker
_LINEAR_RANGE = 10  # times the limit; a chart that goes higher has a log scale


def _split(ax: Axes) -> Axes:
    """Leaves `ax` the upper half of its place, and gives the lower."""
    if (place := ax.get_subplotspec()) is None:
        left, bottom, width, height = ax.get_position().bounds
        ax.set_position((left, bottom + 0.55 * height, width, 0.45 * height))
        lower = ax.figure.add_axes((left, bottom, width, 0.45 * height), sharex=ax)
    else:
        halves = place.subgridspec(2, 1)
        ax.set_subplotspec(halves[0])
        lower = ax.figure.add_subplot(halves[1], sharex=ax)
    ax.tick_params(labelbottom=False)
    return lower


def _times(X: Any, rows: int) -> np.ndarray | None:
    """The index of a frame or DataArray, if it is numbers or dates that rise."""
    index: Any = X.indexes.get(X.dims[0]) if hasattr(X, "indexes") else getattr(X, "index", None)
    if not getattr(index, "is_monotonic_increasing", False) or index.dtype.kind not in "iufM" or len(index) != rows:
        return None
    return np.asarray(index.tz_localize(None) if index.dtype.kind == "M" else index)


def _draw_chart(ax: Axes, times: np.ndarray, values: np.ndarray, limit: float, name: str) -> None:
    many, alarms = len(values) > MANY_POINTS, values > limit
    if many:  # a line would fill the chart
        ax.plot(times, values, ".", markersize=1, markeredgewidth=0, alpha=0.5, rasterized=True)
    else:
        ax.plot(times, values, linewidth=0.8, marker="." if len(values) <= _FEW_ROWS else "")
    size = 1 if many else 8 if len(values) <= _FEW_ROWS else 4
    ax.plot(times[alarms], values[alarms], ".", color="C3", markersize=size, rasterized=many)
    ax.axhline(limit, color="0.2", linestyle="--", linewidth=1)
    ax.set_ylabel(name)
    if limit > 0 and (values > _LINEAR_RANGE * limit).any():
        ax.set_yscale("log")
        ax.set_ylim(bottom=max(ax.get_ylim()[0], limit / 100))
    else:
        ax.set_ylim(bottom=0)
    note(ax, f"{np.count_nonzero(alarms):,} of {len(values):,} rows over the limit of {limit:.4g}")


def control_chart(model: Any, X: Any, *, limits: tuple[float, float] | None = None, ax: Axes | None = None) -> Axes:
    """T² above and Q below, for each row in turn, with the rows over their `limits` marked.

    Pass the `control_limits` of rows that were in control; by default they are those of `X`, whose faults raise the
    limit of Q. The place of `ax` is shared between the two charts, and `ax`, the upper one, is returned.
    """
    model = core_model(model)
    if limits is not None and np.shape(limits) != (2,):
        raise ValueError(f"limits must be a pair, for T2 and for Q, as control_limits gives it, not {limits!r}")
    statistics = [np.asarray(method(X)).reshape(-1) for method in (model.hotelling_t2, model.reconstruction_error)]
    limits = model.control_limits(X) if limits is None else limits
    times = _times(X, len(statistics[0]))

    ax = given_or_new(ax)
    lower = _split(ax)
    for chart, values, limit, name in zip((ax, lower), statistics, limits, _STATISTICS, strict=True):
        _draw_chart(chart, np.arange(len(values)) if times is None else times, values, float(limit), name)
    if times is not None and times.dtype.kind == "M":
        dates = import_extra("matplotlib.dates", "plot")
        lower.xaxis.set_major_formatter(dates.ConciseDateFormatter(lower.xaxis.get_major_locator()))
    else:
        lower.set_xlabel("row")
    return ax


def contributions(model: Any, row: Any, *, top: int | None = 20, ax: Axes | None = None) -> Axes:
    """Each column's share of one row's T² and Q, as bars, for the `top` columns with the largest share of either."""
    model = core_model(model)
    parts = np.array([np.asarray(part, np.float64).reshape(-1) for part in model.contributions(row)])
    if parts.shape[1] != model.n_features_in_:
        raise ValueError(f"row must be one row, not {parts.shape[1] // model.n_features_in_}")
    if np.isnan(parts).all():
        raise ValueError("row has no cells that were seen")
    parts[np.isnan(parts)] = 0
    if model.n_components_ == model.n_features_in_:
        parts = parts[:1]  # Q is only rounding
    totals = parts.sum(axis=1)
    shares = parts / np.where(totals > 0, totals, 1)[:, None]
    shown = strongest(shares.max(axis=0), top)

    ticker, ax = import_extra("matplotlib.ticker", "plot"), given_or_new(ax)
    height = 0.8 / len(parts)
    for place, (share, total, name) in enumerate(zip(shares, totals, _STATISTICS)):
        ax.barh(
            np.arange(len(shown)) + (place + 0.5) * height - 0.4, share[shown], height, label=f"{name} = {total:.4g}"
        )
    ax.set_yticks(range(len(shown)), column_names(model, shown), fontsize="small", **LITERAL)
    ax.set(xlabel="share of the row's statistic", ylim=(len(shown) - 0.4, -0.6))
    ax.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    if len(shown) < shares.shape[1]:
        note(ax, f"the {len(shown)} largest of {shares.shape[1]} columns")
    return ax
