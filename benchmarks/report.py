"""Numbers and tables as text, and their way into the pages under docs/."""

import math
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
# What a library may raise on a case. These are reported, and the run goes on.
FAILURES = (
    *(ValueError, TypeError, AttributeError, LookupError, ArithmeticError),
    *(RuntimeError, MemoryError, ImportError, OSError, SystemError),
)


def count(n: int) -> str:
    if n % 1_000_000 == 0:
        return f"{n // 1_000_000}M"
    return f"{n // 1000}k" if n > 1000 and n % 1000 == 0 else str(n)


def duration(seconds: float) -> str:
    if not math.isfinite(seconds):
        return "-"
    for unit, size in (("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def ratio(value: float) -> str:
    if not math.isfinite(value):
        return "-"
    return f"{value:.2f}x" if value < 10 else f"{value:.1f}x"


def error(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.0e}" if value else "0"


def failure(problem: Exception) -> str:
    return f"{type(problem).__name__}: {' '.join(str(problem).split())[:160]}"


def matches(text: str, name: str) -> bool:
    return text.lower() in name.lower()


def markdown(header: Iterable[str], rows: Iterable[Sequence[str]]) -> str:
    header = list(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


class Sheet:
    """A table that prints each row as it arrives, since a run takes minutes."""

    def __init__(self, widths: dict[str, int]) -> None:
        self.widths = widths
        self.rows: list[Sequence[str]] = []
        self.show(list(widths))

    def show(self, row: Sequence[str]) -> None:
        cells = (cell.ljust(width) for cell, width in zip(row, self.widths.values(), strict=True))
        print("  ".join(cells).rstrip(), flush=True)

    def add(self, *row: str) -> None:
        """Add a row; cells left off at the end are empty."""
        self.rows.append([*row, *[""] * (len(self.widths) - len(row))])
        self.show(self.rows[-1])

    def markdown(self, without: Sequence[str] = ()) -> str:
        shown = [name not in without for name in self.widths]
        return markdown(compress(self.widths, shown), (list(compress(row, shown)) for row in self.rows))


def publish(page: str, marker: str, *paragraphs: str) -> None:
    """Replace the text between ``<!-- marker:start -->`` and ``<!-- marker:end -->`` in a page."""
    path = DOCS / page
    start, end = f"<!-- {marker}:start -->", f"<!-- {marker}:end -->"
    text = "\n\n".join(paragraphs)
    before, _, rest = (path.read_text(encoding="utf-8") if path.exists() else "").partition(start)
    _, found, after = rest.partition(end)
    if not found:
        print(f"\n{text}\n")  # minutes of measurement should not be lost
        raise SystemExit(f"docs/{page} needs the lines {start} and {end}")
    path.write_text(f"{before}{start}\n\n{text}\n\n{end}{after}", encoding="utf-8")
    print(f"Wrote the {marker} section of docs/{page}")
