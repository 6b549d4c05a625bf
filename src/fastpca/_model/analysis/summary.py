"""A model's variances as a table, in text and in notebooks."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np

from fastpca._model.fitted import Fitted
from fastpca._model.output import component_names

_HEADER = ("component", "variance", "share", "cumulative")
_SHOWN_ROWS = 60  # a longer table is displayed by its ends


def percent(share: float, decimals: int = 2) -> str:
    """A tiny share does not read as zero."""
    step = 0.01 / 10**decimals
    return f"{share:.{decimals}%}" if share == 0 or share >= step / 2 else f"<{step:.{decimals}%}"


class Summary(dict[str, Any]):
    """Each component's variance, share and cumulative share, also as the arrays `variance`, `share`, `cumulative`.

    It is a dictionary of columns, so `pandas.DataFrame`, `polars.DataFrame` and `pyarrow.table` take it. A prompt or
    notebook shows the ends of a long table; `print` shows all of it.
    """

    def __init__(self, fitted: Fitted) -> None:
        self.variance, self.share = fitted.explained_variance.copy(), fitted.explained_variance_ratio.copy()
        self.cumulative = np.minimum(np.cumsum(fitted.values) / (fitted.total or 1), 1)
        columns = list(component_names(fitted.n_components)), self.variance, self.share, self.cumulative
        super().__init__(zip(_HEADER, columns, strict=True))
        rows = "" if fitted.n_samples is None else f"{fitted.n_samples:,.12g} rows and "
        kind = "standardised " if fitted.settings.standardize is True else "" if fitted.scale is None else "scaled "
        kind += "uncentred " if fitted.settings.center is False else ""
        self._title = f"PCA of {rows}{fitted.n_features:,} {kind}column{'s' if fitted.n_features > 1 else ''}"

    def to_frame(self) -> Any:
        """A pandas frame, indexed by `PC1`, `PC2`, ..."""
        return import_module("pandas").DataFrame(self).set_index("component")

    def _rows(self, shorten: bool) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = [
            (name, f"{variance:#.5g}".rstrip("."), percent(share), percent(cumulative))
            for name, variance, share, cumulative in zip(*(self[column] for column in _HEADER), strict=True)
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
        from html import escape

        def line(tag: str, cells: tuple[str, ...]) -> str:
            return "<tr>" + "".join(f'<{tag} style="text-align: right">{escape(c)}</{tag}>' for c in cells) + "</tr>"

        head, body = line("th", _HEADER), "".join(line("td", row) for row in self._rows(shorten=True))
        return f"<table><caption>{escape(self._title)}</caption><thead>{head}</thead><tbody>{body}</tbody></table>"
