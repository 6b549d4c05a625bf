"""A model's variances as a table, in text and in notebooks."""

from __future__ import annotations

from html import escape

import numpy as np

from fastpca._model.fitted import Fitted

_HEADER = ("component", "variance", "share", "cumulative")
_SHOWN_ROWS = 60  # a longer table is displayed by its ends


def percent(share: float, decimals: int = 2) -> str:
    """A tiny share does not read as zero."""
    step = 0.01 / 10**decimals
    return f"{share:.{decimals}%}" if share == 0 or share >= step / 2 else f"<{step:.{decimals}%}"


class Summary:
    """Each component's variance, share and cumulative share, also as the arrays `variance`, `share`, `cumulative`.

    A prompt or notebook shows the ends of a long table; `print` shows all of it.
    """

    def __init__(self, fitted: Fitted) -> None:
        self.variance, self.share = fitted.explained_variance.copy(), fitted.explained_variance_ratio.copy()
        self.cumulative = np.minimum(np.cumsum(fitted.values) / (fitted.total or 1), 1)
        rows = "" if fitted.n_samples is None else f"{fitted.n_samples:,.12g} rows and "
        kind = "standardised " if fitted.settings.standardize else ""
        kind += "" if fitted.settings.center else "uncentred "
        self._title = f"PCA of {rows}{fitted.n_features:,} {kind}column{'s' if fitted.n_features > 1 else ''}"

    def _rows(self, shorten: bool) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = [
            (f"PC{i + 1}", f"{variance:#.5g}".rstrip("."), percent(self.share[i]), percent(self.cumulative[i]))
            for i, variance in enumerate(self.variance)
        ]
        return [*rows[:20], ("...",) * len(_HEADER), *rows[-5:]] if shorten and len(rows) > _SHOWN_ROWS else rows

    def _text(self, shorten: bool) -> str:
        rows = [_HEADER, *self._rows(shorten)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([self._title, *("  ".join(map(str.rjust, row, widths)) for row in rows)])

    def __str__(self) -> str:
        return self._text(shorten=False)

    def __repr__(self) -> str:
        return self._text(shorten=True)

    def _repr_html_(self) -> str:
        def line(tag: str, cells: tuple[str, ...]) -> str:
            return "<tr>" + "".join(f'<{tag} style="text-align: right">{escape(c)}</{tag}>' for c in cells) + "</tr>"

        head, body = line("th", _HEADER), "".join(line("td", row) for row in self._rows(shorten=True))
        return f"<table><caption>{escape(self._title)}</caption><thead>{head}</thead><tbody>{body}</tbody></table>"
