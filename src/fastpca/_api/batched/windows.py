"""The PCA of a window that moves along a series."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fastpca._api.batched.options import check_options, fit_large_items, name_column, vectors_like_rows, whole_table
from fastpca._api.batched.result import PCAResult, new_result
from fastpca._linalg.batched import native
from fastpca._model.output import column_axis, component_axis, follows_input, labelled, layout_of, library_of, row_axes
from fastpca._runtime.bfloat16 import widen_bfloat16
from fastpca._runtime.checks import check_choice, check_integer, check_positive
from fastpca._runtime.errors import BadValueError, check_finite
from fastpca._sources import names_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastpca._linalg.batched.native import Parts


def _has_gaps(table: np.ndarray) -> bool:
    return table.dtype.kind == "f" and bool(np.isnan(table.min(initial=0)))


def _leave_out_gaps(parts: Parts) -> None:
    """A column that is left out has no part in the axes. A gap in the newest row scores as its column's mean."""
    mean, components, variances, _, scale, _, newest, _ = parts
    left_out, gaps = np.isnan(mean) & ~np.isnan(variances[:, :1]), np.isnan(newest)
    components.swapaxes(1, 2)[left_out] = 0
    newest[gaps & ~(gaps | left_out).all(axis=1, keepdims=True)] = 0
    if scale is not None:
        scale[left_out] = 1


def _choose_signs(components: np.ndarray, signs: Any) -> None:
    count, d = components.shape[1:]
    if isinstance(signs, str):
        if signs == "continuous":
            native.follow_signs(components)
        return
    if len(signs) != count:
        raise ValueError(f"signs must have a row for each of the {count} components, but has shape {signs.shape}")
    for axis, side in enumerate(signs):
        native.face_targets(components, axis, np.broadcast_to(side, (len(components), d)), None)


def _labelled(X: Any, plain: PCAResult, newest_rows: slice) -> PCAResult:
    library, (windows,) = library_of(X), row_axes(X, 1, newest_rows)
    columns, components = column_axis(layout_of(X), names_of(X)), component_axis(plain.components.shape[1])
    axes = [columns], [components, columns], [components], [components]
    result = PCAResult(*(labelled(library, part, [windows, *rest]) for part, rest in zip(plain, axes, strict=True)))
    result.scale = labelled(library, plain.scale.copy(), [windows, columns])
    result.n_samples = labelled(library, plain.n_samples, [windows])
    result.scores = labelled(library, plain.scores, [windows, components])
    return result


def rolling_pca(
    X: ArrayLike,
    n_components: int | None = None,
    *,
    window: int | None = None,
    halflife: float | None = None,
    step: int = 1,
    min_periods: int | None = None,
    signs: Literal["continuous", "largest"] | ArrayLike = "continuous",
    missing: Literal["raise", "pairwise"] = "raise",
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    center: bool = True,
    ddof: float = 1,
    invalid: Literal["raise", "nan"] = "raise",
    output_type: Literal["numpy", "input"] = "numpy",
) -> PCAResult:
    """The PCA of a moving window over the rows of `X (n, d)`; the other options and the result are as for `batch_pca`.

    With `window=w`, item i covers rows `i * step` to `i * step + w - 1`. Otherwise it covers rows 0 to `i * step`:
    equally, or with `halflife=h` weighted as by pandas' `ewm(halflife=h).cov()`. An item with fewer rows than
    `min_periods`, or too few for a variance, has NaN axes and variances. The result's `scores` are those of each
    window's newest row.

    `signs="continuous"` keeps each axis on the side of the last valid one, `"largest"` makes its largest entry
    positive, and a `(k, d)` array keeps axis i on the side of row i.

    `missing="pairwise"` takes each covariance over the rows that have both columns, as pandas does. A column with
    fewer than `min_periods` cells in a window is left out of it: its mean is NaN and its components are 0. With
    `invalid="nan"`, a window of fixed length that holds a bad row is NaN, and one that grows leaves the row out.

    With `output_type="input"`, the results are in the kind of `X`, and each window has the label of its newest row.
    """
    if window is not None and halflife is not None:
        raise ValueError("give window or halflife, not both")
    pairwise = missing != "raise" and check_choice(missing, "missing", ("raise", "pairwise")) == "pairwise"
    table = whole_table(X, "X", pairwise or invalid == "nan")
    table = widen_bfloat16(table) if pairwise else table
    n, d = table.shape
    options = check_options(X, table, n_components, sample_weight, standardize, center, ddof, invalid)
    step = min(check_integer(step, "step", 1), n + 1)
    length = 0 if window is None else check_integer(window, "window", 2)
    if length > n:
        raise ValueError(f"window={length} is longer than the {n} rows of X")
    decay = inf if halflife is None else check_positive(halflife, "halflife")
    least = 0 if min_periods is None else check_integer(min_periods, "min_periods", 0)
    if length and sample_weight is None and length < max(least, ddof + 1):
        raise ValueError(
            f"window={length} is too short for " + (f"min_periods={least}" if length < least else f"ddof={ddof}")
        )
    if isinstance(signs, str):
        check_choice(signs, "signs", ("continuous", "largest"))
    else:
        signs = np.atleast_2d(vectors_like_rows(signs, "signs", X, d))

    wants_labels = follows_input(output_type)
    pairwise = pairwise and _has_gaps(table)

    def explain(_item: int) -> None:
        """Rows between the windows, rows of no weight and gaps are no faults."""
        read = (np.arange(n) % step < (length or step)) * (1 if options[1] is None else options[1])
        check_finite(np.where(np.isnan(table), 0, table) if pairwise else table, "X", read)

    try:
        parts = native.rolling_pca(table, options, length, decay, step, least, pairwise, explain)
        if parts[-1]:
            fit_large_items(parts, table, options, lambda item: slice(item * step, item * step + length), explain)
    except BadValueError as error:
        name_column(error, X)
        raise
    if pairwise:
        _leave_out_gaps(parts)
    _choose_signs(parts[1], signs)
    result = new_result(parts)
    return _labelled(X, result, slice(max(length, 1) - 1, None, step)) if wants_labels else result
