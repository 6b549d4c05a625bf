"""The rows and the columns in one picture."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from fastpca._runtime.extras import import_extra
from fastpca._sources import check_aligned
from fastpca.plot._common import (
    LITERAL,
    MANY_POINTS,
    chosen_components,
    column_names,
    core_model,
    given_or_new,
    note,
    short_name,
    strongest,
    variance_share,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAME_POINTS, _LABEL_POINTS = 8, 7  # font sizes, for columns and for rows
_LETTER_WIDTH = 0.62  # of the font size, on average
_LABEL_GAP = (3, 2)  # points
_SIDES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])  # in order of preference
_ALL_LABELLED, _FARTHEST = 100, 30  # rows; of more than the first number, only the second get their labels
_GROUP_COLOURS = (0, 2, 4, 8, 10, 12, 16, 18, 1, 3, 5, 9, 11, 13, 17, 19)  # of tab20, without its reds and greys
_OTHERS = (0.85, 0.85, 0.85)


def _points_per_unit(ax: Axes) -> float:
    low, high = ax.get_ylim()
    return float(ax.bbox.height * 72 / ax.figure.dpi / (high - low))


def _make_room(ax: Axes, tips: np.ndarray, names: list[str]) -> None:
    """Set limits that hold the arrows and their names, on equal scales, so that angles can be read."""
    ax.update_datalim(np.vstack([tips * 1.15, [0, 0]]))
    ax.set_aspect("equal", adjustable="datalim")
    width = ax.bbox.width * 72 / ax.figure.dpi
    shares = np.minimum([_LETTER_WIDTH * _NAME_POINTS * (len(name) + 1) / width for name in names], 0.35)
    for _ in range(5):  # wider limits make a name cover more of the data's units
        ax.update_datalim(np.c_[tips[:, 0] + np.copysign(shares, tips[:, 0]) * ax.dataLim.width, tips[:, 1]])
    ax.autoscale_view()
    ax.apply_aspect()


def _name_tips(ax: Axes, tips: np.ndarray, names: list[str]) -> list[tuple[float, ...]]:
    """Names stand outward of their tips, and on each side are moved apart until they are a line from each other.

    One that moves far is tied to its tip by a steep dotted line. Returns their boxes, in points.
    """
    scale, line = _points_per_unit(ax), 1.4 * _NAME_POINTS
    boxes: list[tuple[float, ...]] = []
    for side in (1, -1):
        members = np.flatnonzero((tips[:, 0] >= 0) == (side == 1))
        members = members[np.argsort(tips[members, 1])]
        steps = line * np.arange(len(members))
        level = tips[members, 1] * scale - steps
        heights = steps + (np.maximum.accumulate(level) + np.minimum.accumulate(level[::-1])[::-1]) / 2
        low, high = np.array(ax.get_ylim()) * scale + (line / 2, -line / 2)
        heights = np.minimum(np.maximum(heights, low + steps), high - steps[::-1])
        for member, height in zip(members, heights, strict=True):
            rise, start = height - tips[member, 1] * scale, tips[member, 0] * scale + 3 * side
            tie = {"arrowstyle": "-", "linestyle": ":", "color": "C3", "linewidth": 0.6, "shrinkA": 0, "shrinkB": 0}
            ax.annotate(
                names[member],
                tips[member],
                (3 * side, rise),
                textcoords="offset points",
                ha="left" if side == 1 else "right",
                va="center",
                color="C3",
                fontsize=_NAME_POINTS,
                bbox={"facecolor": ax.get_facecolor(), "edgecolor": "none", "alpha": 0.7, "pad": 0.5},
                arrowprops=tie | {"relpos": ((1 - side) / 2, 0.5), "patchA": None} if abs(rise) > line else None,
                zorder=4,
                **LITERAL,
            )
            end = start + side * _LETTER_WIDTH * _NAME_POINTS * len(names[member])
            boxes.append((min(start, end), height - line / 2, max(start, end), height + line / 2))
    return boxes


def _label_rows(ax: Axes, scores: np.ndarray, labels: list[str], taken: list[tuple[float, ...]], every: bool) -> None:
    """Each label goes on the side of its point where it covers least of the others, and stays inside the frame.

    Unless `every` one is wanted, those that find no room are left out.
    """
    scale, height = _points_per_unit(ax), 1.1 * _LABEL_POINTS
    frame = ax.viewLim.extents * scale
    taken = taken + [(x - 2, y - 2, x + 2, y + 2) for x, y in scores * scale]
    for point, label in zip(scores, labels, strict=True):
        half = np.array([_LETTER_WIDTH * _LABEL_POINTS * len(label), height]) / 2
        offsets = _SIDES * (half + _LABEL_GAP)
        boxes = np.c_[point * scale + offsets - half, point * scale + offsets + half]
        outside = 4 * half.prod() - _overlaps(boxes, frame[None])[:, 0]
        covered = (_overlaps(boxes, np.array(taken)).sum(axis=1) + 4 * outside).round(3)
        best = covered.argmin()
        if covered[best] > 0 and not every:
            continue
        taken.append(tuple(boxes[best]))
        across, up = _SIDES[best]
        place = {"ha": ("center", "left", "right")[across], "va": ("center", "bottom", "top")[up]}
        style = {"textcoords": "offset points", "color": "0.25", "fontsize": _LABEL_POINTS}
        ax.annotate(label, point, _SIDES[best] * _LABEL_GAP, **place, **style, **LITERAL)


def _overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The area that each box shares with each of the others."""
    sides = np.minimum(boxes[:, None, 2:], others[:, 2:]) - np.maximum(boxes[:, None, :2], others[:, :2])
    return sides.clip(min=0).prod(axis=2)


def _one_for_each_row(X: Any, values: Any, rows: int, name: str) -> np.ndarray:
    check_aligned(X, values, name)
    cells = np.fromiter(values, object) if type(values) in (list, tuple, range) else np.asarray(values).reshape(-1)
    if len(cells) != rows:
        raise ValueError(f"{name} must have one entry for each of the {rows} rows, not {len(cells)}")
    return cells


def _colouring(c: Any, rows: int) -> str:
    """Whether `c` holds "groups", "numbers", or "colours" that Matplotlib takes as they are."""
    if c is None or isinstance(c, str):
        return "colours"
    if any(word in str(getattr(c, "dtype", "")).lower() for word in ("categor", "enum", "bool")):
        return "groups"
    if type(c) is list and not all(isinstance(cell, str) or np.ndim(cell) == 0 for cell in c[:1]):
        return "colours"
    cells = np.asarray(c)
    if cells.dtype.kind in "iuf":
        return "numbers" if cells.size == rows else "colours"
    colors = import_extra("matplotlib.colors", "plot")
    # Matplotlib reads "0" and "1" as greys, and white points could not be seen, so those are names of groups.
    distinct = set(cells.reshape(-1).tolist())
    named = all(
        colors.is_color_like(cell) and not str(cell).isdigit() and cell not in ("w", "white") for cell in distinct
    )
    return "colours" if named else "groups"


def _natural_order(name: str) -> list[Any]:
    """In which "type 2" comes before "type 10"."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))]


def _group_colours(groups: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    """A colour for each row, and for each group's name. The smallest of too many groups share one."""
    names, codes, sizes = np.unique(list(map(str, groups)), return_inverse=True, return_counts=True)
    palette = np.array(import_extra("matplotlib", "plot").colormaps["tab20"].colors)[list(_GROUP_COLOURS)]
    shown = sorted(strongest(sizes, len(palette)), key=lambda group: _natural_order(names[group]))
    colours = np.tile(_OTHERS, (len(names), 1))
    colours[shown] = palette[: len(shown)]
    key = {str(names[group]): colours[group] for group in shown}
    if len(shown) < len(names):
        key[f"{len(names) - len(shown)} more"] = _OTHERS
    return colours[codes], key


def _draw_legend(ax: Axes, key: dict[str, Any], title: str) -> None:
    line = import_extra("matplotlib.lines", "plot").Line2D
    handles = [line([], [], linestyle="", marker="o", color=colour) for colour in key.values()]
    legend = ax.legend(
        handles, ["?"] * len(key), title=title, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1)
    )
    for text, name in zip(legend.get_texts(), key, strict=True):  # `legend` would drop a name that starts with "_"
        text.set(text=short_name(name), **LITERAL)
    legend.get_title().set(**LITERAL)


def biplot(
    model: Any,
    X: Any,
    *,
    components: tuple[int, int] = (0, 1),
    top: int | None = 15,
    labels: Any = None,
    c: Any = None,
    ax: Axes | None = None,
    **scatter: Any,
) -> Axes:
    """The scores of `X` on two components, counted from 0, with an arrow for each of the `top` longest loadings.

    All arrows are stretched by one factor, to reach as far as the scores. `labels` names the rows; of more than 100,
    up to 30 of the farthest. `c` colours the rows: by text or categories with a legend, by numbers with a colour
    bar, or by Matplotlib's own colours. Other keywords go to `Axes.scatter`.
    """
    model = core_model(model)
    chosen = chosen_components(model, components)
    if len(chosen) != 2:
        raise ValueError(f"components must be a pair of indices, not {components}")
    arrows = np.asarray(model.loadings_)[:, chosen].astype(np.float64)
    lengths = np.hypot(*arrows.T)
    shown = strongest(lengths, top)
    scores = np.asarray(model.transform(X))
    if model.whiten == "zca":  # which turns the scores back into columns
        scores = scores @ np.asarray(model.components_).T
    scores = scores.reshape(-1, model.n_components_)[:, chosen]
    distances = np.hypot(*scores.T)
    drawn = np.isfinite(distances)
    reach = float(np.quantile(distances[drawn], 0.95)) if drawn.any() else 0
    tips = arrows[shown] / (lengths.max() or 1) * (reach or 1)
    labels = None if labels is None else _one_for_each_row(X, labels, len(scores), "labels")
    colouring, title = _colouring(c, len(scores)), short_name(getattr(c, "name", None) or "")
    if colouring == "groups":
        c, key = _group_colours(_one_for_each_row(X, c, len(scores), "c"))
    elif colouring == "numbers":
        c = _one_for_each_row(X, c, len(scores), "c").astype(np.float64)

    ax = given_or_new(ax)
    many = len(scores) > MANY_POINTS
    style = {"s": 2 if many else 14, "alpha": 0.3 if many else 0.7, "rasterized": many}
    if not scatter.keys() & {"linewidths", "linewidth", "lw"}:
        style["linewidths"] = 0
    points = ax.scatter(*scores.T, c=c, **(style | scatter))
    if colouring == "groups":
        _draw_legend(ax, key, title)
    elif colouring == "numbers":
        opaque = import_extra("matplotlib.cm", "plot").ScalarMappable(points.norm, points.cmap)
        ax.figure.colorbar(opaque, ax=ax).set_label(title, **LITERAL)
    origin = np.zeros(len(tips))
    ax.quiver(origin, origin, *tips.T, angles="xy", scale_units="xy", scale=1, color="C3", width=0.003)
    for label, component in zip((ax.set_xlabel, ax.set_ylabel), chosen, strict=True):
        label(f"PC{component + 1} ({variance_share(model, component)})", **LITERAL)
    notes = [f"the {len(shown)} longest of {len(arrows)} loadings"] if len(shown) < len(arrows) else []
    named = np.flatnonzero(drawn)
    if labels is not None and len(named) > _ALL_LABELLED:
        named = named[strongest(distances[named], _FARTHEST)]
        notes.append("only outer rows are named")
    note(ax, "; ".join(notes))
    if colouring != "colours" and (engine := ax.figure.get_layout_engine()):
        engine.execute(ax.figure)  # the key narrows the frame, which decides where names fit
    names = column_names(model, shown)
    _make_room(ax, tips, names)
    taken = _name_tips(ax, tips, names)
    if labels is not None:
        _label_rows(ax, scores[named], [short_name(label) for label in labels[named]], taken, len(named) == drawn.sum())
    return ax
