"""The chart of the ratios on real data."""

import math
from pathlib import Path

from matplotlib.figure import Figure

SERIES = {"beside scikit-learn": "#9dbfe3", "beside the fastest peer": "#1f5fa8"}
INK = "#333333"
THICKNESS = 0.38


def draw(bars: dict[str, tuple[float, float]], title: str, machine: str, path: Path) -> None:
    """A bar for each name and series, where its ratio is known. The axis is logarithmic, so bars grow from 1x."""
    figure = Figure(figsize=(9, 1.4 + 0.33 * len(bars)), layout="constrained")
    axes = figure.subplots()
    for series, (label, color) in enumerate(SERIES.items()):
        places = {row + (series - 0.5) * THICKNESS: pair[series] for row, pair in enumerate(bars.values())}
        places = {place: ratio for place, ratio in places.items() if math.isfinite(ratio)}
        axes.barh(list(places), [ratio - 1 for ratio in places.values()], THICKNESS, 1, color=color, label=label)
        for place, ratio in places.items():
            axes.text(1.04 * max(ratio, 1), place, f"{ratio:.1f}x", va="center", fontsize=7, color=INK)

    ratios = [ratio for pair in bars.values() for ratio in pair if math.isfinite(ratio)]
    axes.set_xscale("log")
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.minorticks_off()
    axes.set(xlim=(0.9 * min(1, *ratios), 1.4 * max(1, *ratios)), ylim=(len(bars) - 0.4, -0.6))
    axes.set_yticks(range(len(bars)), list(bars), fontsize=8)
    axes.tick_params(length=0)
    axes.set_axisbelow(True)
    axes.grid(axis="x", color="#e5e5e5")
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.spines[:].set_visible(False)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, fontsize=8, borderaxespad=0.2)
    figure.suptitle(title, fontsize=11)
    axes.set_xlabel(f"Their time / fastpca's. {machine}", fontsize=8, color=INK)
    figure.savefig(path, dpi=130)
