"""The chart of the ratios."""

from pathlib import Path

from matplotlib.figure import Figure

FASTER, SLOWER, INK = "#2a6fbb", "#c8553d", "#333333"


def draw(bars: list[tuple[str, float, float]], mean: float, machine: str, path: Path) -> None:
    """One bar for each (name, ratio, target). The axis is logarithmic, so bars grow from 1x."""
    names, ratios, targets = zip(*bars, strict=True)
    rows = range(len(bars))
    figure = Figure(figsize=(9, 1.3 + 0.22 * len(bars)), layout="constrained")
    axes = figure.subplots()
    colors = [FASTER if ratio >= 1 else SLOWER for ratio in ratios]
    axes.barh(rows, [ratio - 1 for ratio in ratios], left=1, height=0.7, color=colors)
    axes.plot(targets, rows, "|", color=INK, markersize=9, label="target")
    for row, (ratio, target) in enumerate(zip(ratios, targets, strict=True)):
        axes.text(1.05 * max(ratio, target), row, f"{ratio:.1f}x", va="center", fontsize=8, color=INK)

    axes.set_xscale("log")
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.minorticks_off()
    axes.set(xlim=(0.9 * min(1, *ratios), 1.4 * max(*ratios, *targets)), ylim=(len(bars) - 0.3, -0.7))
    axes.set_yticks(rows, names, fontsize=8)
    axes.tick_params(length=0)
    axes.set_axisbelow(True)
    axes.grid(axis="x", color="#e5e5e5")
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.spines[:].set_visible(False)
    axes.legend(loc="upper right", frameon=False, fontsize=8)
    axes.set_title(f"Fastest peer's time / fastpca's: geometric mean {mean:.1f}x", loc="left", fontsize=11)
    axes.set_xlabel(machine, fontsize=8, color=INK)
    figure.savefig(path, dpi=130)
