"""The model."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial
from math import isnan
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np

from fastpca._linalg.products.native import multiply
from fastpca._model import diagnostics
from fastpca._model.analysis import monitoring
from fastpca._model.analysis.rotation import Rotation
from fastpca._model.analysis.summary import Summary
from fastpca._model.clip import after_clipping, clip_rows, fixed_limits, has_fixed_bounds
from fastpca._model.fitted import Fitted
from fastpca._model.mapping import apply_map
from fastpca._model.moments import Moments
from fastpca._model.native import Result, new_fit, stream_after_fit
from fastpca._model.output import column_axis, component_axis, in_component_order, layout_of, like_rows
from fastpca._model.stream import Stream
from fastpca._runtime.checks import check_integer
from fastpca._runtime.errors import BadValueError
from fastpca._runtime.native import is_plain
from fastpca._solvers import covariance, select
from fastpca._solvers.column_rules import for_columns
from fastpca._solvers.native import Settings, check_settings, has_column_rules, small_solution, solve_precomputed
from fastpca._sources import Source, as_source, as_table_or_source, is_stream, names_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Invalid = Literal["raise", "nan"]


class NotFittedError(ValueError, AttributeError):
    """A result was read from a model that has seen no data."""


def _is_default(value: Any, default: Any) -> bool:
    if isinstance(value, float) and isnan(value):
        return default is np.nan
    return value is default or (isinstance(value, str | int | float) and value == default)


def _one_pass_settings(model: PCA) -> Settings:
    settings = check_settings(model)
    if settings.solver != "auto" and settings.solver != "covariance":
        raise ValueError(f'solver="{settings.solver}" needs all the rows at once; use fit, or solver="auto"')
    if settings.clip is not None and not has_fixed_bounds(settings):
        raise ValueError(
            "clip needs each column's centre and scale before it reads the rows; use fit on the whole table, or give "
            "center and standardize as numbers"
        )
    return settings


def _refuse_clip(model: PCA, method: str) -> None:
    if model.clip is not None:
        raise ValueError(f"clip changes the rows, which {method} does not have; use fit")


def _check_takes_batches(settings: Settings) -> None:
    if settings.missing == "em":
        raise ValueError('missing="em" needs several passes over the rows; use fit on the whole table, or "mean"')
    if settings.clip is not None:
        raise ValueError("gaps are filled before clipping, with means that batches do not yet know; use fit")


def _fit_source(source: Source, settings: Settings, may_be_small: bool) -> Stream:
    if has_column_rules(settings):
        settings = for_columns(settings, source.names, source.shape[1])
    if settings.clip is None:
        small = source.at_once(small_solution, settings) if may_be_small else None
        solution, bounds = small or select.solve(source, settings), None
    else:
        source, remaining, bounds = clip_rows(source, settings)
        solution = select.solve(source, remaining)
    fitted = new_fit(Fitted, solution, settings, source.names)
    if fitted.solver != "covariance" or (bounds is not None and not has_fixed_bounds(settings)):
        stream = Stream.of({"fitted": fitted})
    else:
        stream = stream_after_fit(Stream, fitted, solution[0], source.counted_rows(), source.weighted)
    if bounds is not None:
        fitted.bounds = bounds
    return stream


def _fit_alone(source: Source, settings: Settings) -> Fitted:
    return cast(Fitted, _fit_source(source, settings, False).fitted)


def _fit_with_gaps(source: Source, settings: Settings, was_tried: bool) -> Stream:
    """Rows that turn out to have none get the ordinary fit. `was_tried` says that the route for small ones was."""
    if isnan(settings.missing_values) and settings.clip is None:
        with suppress(BadValueError):
            return _fit_source(source, settings, not was_tried)
    from fastpca._model import gaps

    table = gaps.GappedTable(source, settings.missing_values)
    if table.census.has_gaps:
        fitted, sums = gaps.fit_table(table, settings, _fit_alone)
        return Stream.of({"fitted": fitted, "gaps": sums, "names": fitted.names})
    stream = _fit_source(source, settings, True)
    stream.fitted = gaps.note_means(cast(Fitted, stream.fitted), table.census.mean_hi)
    return stream


def _solve_moments(stream: Stream, settings: Settings) -> Fitted:
    remaining = settings
    if has_column_rules(settings):
        settings = remaining = for_columns(settings, stream.names, stream.seen().d)
        if settings.clip is not None:
            remaining = after_clipping(settings, settings.standardize)
    solution = covariance.solve_moments(stream.scaling(remaining), remaining, stream.rows, weight=stream.count)
    fitted = new_fit(Fitted, solution, settings, stream.names)
    fitted.weight = stream.count
    if settings.clip is not None:
        fitted.bounds = fixed_limits(settings)
    if settings.output_type == "input":
        fitted.layout = stream.layout
    return fitted


def _transform(fitted: Fitted, X: Any, out: Any, progress: bool, invalid: str = "raise", refused: bool = False) -> Any:
    if invalid == "raise" and fitted.settings.missing == "raise":
        rows = as_table_or_source(X, names=fitted.names)
    else:
        from fastpca._model.completion import guarded_rows

        rows = guarded_rows(fitted, X, invalid, refused)
    scores = apply_map(fitted.forward, rows, out, progress)
    if fitted.settings.output_type == "numpy" or out is not None:
        return scores
    if fitted.settings.whiten != "zca":
        return like_rows(X, scores, component_axis(fitted.n_components))
    return like_rows(X, scores, column_axis(fitted.layout or layout_of(X), fitted.names or names_of(X)))


class PCA:
    """Principal component analysis, to an SVD's accuracy.

    `n_components` is a count; `None` for `min(n, d)`; a share in (0, 1], to keep the fewest components that reach
    it; or a rule that tells signal from noise: `"mle"` (Minka's), `"parallel"` (Horn's parallel analysis) or
    `"gavish-donoho"` (the optimal hard threshold). `solver` forces a route: `"covariance"`, `"gram"`, `"krylov"` or
    `"svd"`.

    Each column goes through these steps, in order. Numbers given for the columns are matched by name if they have
    labels.

    - `center` subtracts its mean, nothing if False, or a given number.
    - `standardize` divides it by its standard deviation, which is the root mean square about the centre if that is
      not the mean; by the root of this for `"pareto"`; by `sqrt(p * (1 - p))`, with `p` half its mean, for
      `"patterson"`; or by a given number.
    - `clip=c` limits it to `[-c, c]`, and then subtracts its new mean unless `center` is False.
    - `feature_weight` multiplies it.

    The model decomposes `Y.T @ Y / (n - ddof)` of the result `Y`. `whiten` gives the scores unit variance, and
    `whiten="zca"` then turns them back into the original columns. With `output_type="input"`, results come as the
    input did: in a frame, a DataArray or a tensor, with its labels.

    A gap is NaN, a masked cell, a null, or a cell equal to `missing_values`. `missing="mean"` gives each gap its
    column's mean. `missing="em"` fits the probabilistic PCA of greatest likelihood, with `n_components` components if
    that is a count and otherwise with any covariance. Either model scores a row as that row completed. A row with no
    cells is left out and scores NaN; a column with none is left out, and has NaN in `mean_`.

    Threads may share a model. A call that changes it does so wholly or not at all, even after Ctrl-C. The fitted
    arrays are read-only; copy one to change it.
    """

    components_ = Result[np.ndarray]("components", "The axes, `(k, d)`.", "kd")
    explained_variance_ = Result[np.ndarray]("explained_variance", "The variance along each axis, descending.")
    explained_variance_ratio_ = Result[np.ndarray]("explained_variance_ratio", "Each one's share of the total.")
    singular_values_ = Result[np.ndarray]("singular_values", "Of the centred data; None without `n_samples_`.")
    loadings_ = Result[np.ndarray](
        "loadings", "The axes in columns, each times its standard deviation, `(d, k)`.", "dk"
    )
    mean_ = Result[np.ndarray]("shown_mean", "What is subtracted from each column, in float64; zeros if nothing.", "d")
    scale_ = Result[np.ndarray]("standard_scale", "What each column is divided by; ones unless standardised.", "d")
    noise_variance_ = Result[float]("noise_variance", "The variance not kept, spread over `d - k` directions.")
    n_components_ = Result[int]("n_components", "The number of components kept, k.")
    n_samples_ = Result[float]("n_samples", "The number of rows, or the sum of their weights; None if unknown.")
    n_features_in_ = Result[int]("n_features", "The number of columns, d.")
    feature_names_in_ = Result[np.ndarray]("feature_names", "The column names, if the data had any.")
    rank_ = Result[int]("rank", "How many of the kept variances are not zero.")
    n_iter_ = Result[int]("n_iter", 'The passes over the rows that `missing="em"` took; 1 for any other fit.')
    solver_ = Result[str]("solver", "The route that gave the answer.")

    def __init__(
        self,
        n_components: int | float | Literal["mle", "parallel", "gavish-donoho"] | None = None,
        *,
        standardize: bool | Literal["pareto", "patterson"] | ArrayLike = False,
        whiten: bool | Literal["zca"] = False,
        center: bool | ArrayLike = True,
        ddof: float = 1,
        solver: Literal["auto", "covariance", "gram", "krylov", "svd"] = "auto",
        feature_weight: ArrayLike | None = None,
        clip: float | None = None,
        output_type: Literal["numpy", "input"] = "numpy",
        missing: Literal["raise", "em", "mean"] = "raise",
        missing_values: float = np.nan,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.whiten = whiten
        self.center = center
        self.ddof = ddof
        self.solver = solver
        self.feature_weight = feature_weight
        self.clip = clip
        self.output_type = output_type
        self.missing = missing
        self.missing_values = missing_values
        self._stream = Stream()  # all that was learnt; a fit replaces it in one step

    def __repr__(self) -> str:
        given = ((name, getattr(self, name), default) for name, default in Settings._field_defaults.items())
        changed = [f"{name}={value!r}" for name, value, default in given if not _is_default(value, default)]
        return f"{type(self).__name__}({', '.join(changed)})"

    def _repr_html_(self) -> str | None:
        """In a notebook, a fitted model shows its summary."""
        from html import escape

        try:
            return f"<pre>{escape(repr(self))}</pre>{self.summary()._repr_html_()}"
        except ValueError:
            return None

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _stream=self._stream.copy())
        return other

    def _fit(self, X: Any, sample_weight: ArrayLike | None, progress: bool) -> Stream:
        settings = check_settings(self)
        plain = settings.missing == "raise"
        if sample_weight is None and not progress and (plain or isnan(settings.missing_values)):
            try:
                if small := small_solution(X, settings):
                    return stream_after_fit(Stream, new_fit(Fitted, small, settings, None), small[0], len(X), False)
            except BadValueError:
                if plain:
                    raise
        if not is_plain(X) and is_stream(X):
            if not plain:
                _check_takes_batches(settings)
            stream = Stream()
            stream.add_batches(X, sample_weight, _one_pass_settings(self), progress)
            stream.fitted = self._solve(stream)
            return stream
        source = as_source(X, sample_weight, gaps=not plain)
        source.progress = progress
        stream = (
            _fit_source(source, settings, not is_plain(X)) if plain else _fit_with_gaps(source, settings, is_plain(X))
        )
        if settings.output_type == "input":
            stream.layout = self._fitted(stream).layout = layout_of(X)
        return stream

    def fit(self, X: Any, *, sample_weight: ArrayLike | None = None, progress: bool = False) -> Self:
        """Find the components of a table: an array, tensor, sparse matrix, dataframe, on-disk array or Dask array.

        The leading axes of an array `(..., d)` are its rows. An iterator of tables is read once, as by `partial_fit`.
        `sample_weight` counts rows, and `progress` shows a bar for each pass over them.
        """
        self._stream = self._fit(X, sample_weight, progress)
        return self

    def partial_fit(self, X: Any, *, sample_weight: ArrayLike | None = None) -> Self:
        """Add a batch of rows. The components are found when a result is next read."""
        settings, stream = _one_pass_settings(self), self._stream
        if settings.missing != "raise":
            _check_takes_batches(settings)
        if stream.fitted is not None or stream.resolved is not None:
            stream.check_can_go_on(settings)
        if settings.missing == "raise" and settings.clip is None:
            added = sample_weight is None and stream.add_small(X)
        else:
            added = sample_weight is None and stream.add_plain(X, settings)
        if not added:
            stream.add(X, sample_weight, settings)
        return self

    def _solve(self, stream: Stream) -> Fitted:
        """The caller holds the stream's lock."""
        settings = _one_pass_settings(self)
        if stream.resolved is not None:
            stream.check_can_go_on(settings)
        if stream.gaps is None:
            return _solve_moments(stream, settings)
        from fastpca._model.gaps import fit_seen_columns

        filled, columns = stream.filled()
        return fit_seen_columns(partial(_solve_moments, filled), settings, stream.names, columns, stream.width)

    def _fitted(self, stream: Stream | None = None) -> Fitted:
        """The fit of all the rows so far."""
        stream = stream or self._stream
        if (fitted := stream.fitted) is not None:
            return fitted
        with stream.lock:
            if not stream.width:
                raise NotFittedError("this PCA is not fitted yet; call fit or partial_fit first")
            fitted = stream.fitted = stream.fitted or self._solve(stream)
            return fitted

    def fit_moments(self, moments: Moments) -> Self:
        """Find the components of the rows that `moments` has seen. The model takes a copy of it."""
        if not isinstance(moments, Moments):
            raise TypeError(f"moments must be a fastpca.Moments, not {type(moments).__name__}")
        _refuse_clip(self, "fit_moments")
        stream = moments._stream.copy()
        stream.fitted = self._solve(stream)
        self._stream = stream
        return self

    def fit_covariance(self, C: ArrayLike, *, mean: ArrayLike | None = None, n_samples: float | None = None) -> Self:
        """Find the components of a covariance matrix. `mean` defaults to zero.

        With `mean` and `n_samples`, `partial_fit` can go on from it.
        """
        _refuse_clip(self, "fit_covariance")
        solution, settings, names = solve_precomputed(C, mean, n_samples, _one_pass_settings(self))
        fitted = new_fit(Fitted, solution, settings, names)
        if n_samples is None:
            fitted.weight = None
        if n_samples is None or mean is None:
            stream = Stream.of({"fitted": fitted})
        else:
            stream = stream_after_fit(Stream, fitted, solution.scaling, int(n_samples), False)
        if settings.output_type == "input":
            stream.layout = fitted.layout = layout_of(C)
        self._stream = stream
        return self

    def transform(self, X: Any, *, out: Any = None, progress: bool = False, invalid: Invalid = "raise") -> np.ndarray:
        """The scores of a table, a stack of tables or one row. `out` may be an array, tensor or on-disk array.

        `invalid="nan"` gives NaN for a row that holds a value that is not allowed, and answers the rest. The other
        methods that answer row by row take it too.
        """
        fitted = self._stream.fitted or self._fitted()
        if direct := is_plain(X) and out is None and not progress and invalid == "raise" and fitted.reads_plainly:
            try:
                return fitted.forward.apply(X)
            except BadValueError:
                if fitted.settings.missing == "raise":
                    raise
        return _transform(fitted, X, out, progress, invalid, direct)

    def fit_transform(
        self,
        X: Any,
        *,
        sample_weight: ArrayLike | None = None,
        out: Any = None,
        progress: bool = False,
        invalid: Invalid = "raise",
    ) -> np.ndarray:
        """`fit`, then `transform`."""
        if not is_plain(X) and is_stream(X):
            raise TypeError(
                "fit_transform reads X twice, which an iterator may not allow; fit, then transform each batch"
            )
        stream = self._fit(X, sample_weight, progress)
        scores = _transform(self._fitted(stream), X, out, progress, invalid)
        self._stream = stream
        return scores

    def inverse_transform(self, Z: Any, *, out: Any = None, invalid: Invalid = "raise") -> np.ndarray:
        """The rows, in the original units, that have these scores."""
        fitted = self._stream.fitted or self._fitted()
        plain = invalid == "raise" and fitted.empty_columns is None
        if plain and is_plain(Z) and out is None:
            return fitted.backward.apply(Z)
        labels = fitted.settings.output_type == "input"
        names = fitted.names if fitted.settings.whiten == "zca" else None
        if labels and names is None:
            names = in_component_order(names_of(Z, "Z"))
        if plain:
            scores = as_table_or_source(Z, None, names, "Z")
        else:
            from fastpca._model.completion import guarded_scores

            scores = guarded_scores(fitted, Z, names, invalid)
        rows = apply_map(fitted.backward, scores, out)
        return like_rows(Z, rows, column_axis(fitted.layout, fitted.names)) if labels and out is None else rows

    def impute(self, X: Any, *, out: Any = None) -> np.ndarray:
        """`X` as floats, with its gaps filled as `missing` says. The other cells keep their values."""
        from fastpca._model.completion import impute

        fitted = self._fitted()
        rows = impute(fitted, X, out)
        if fitted.settings.output_type == "numpy" or out is not None:
            return rows
        return like_rows(X, rows, column_axis(layout_of(X), names_of(X)))

    def as_linear(self) -> tuple[np.ndarray, np.ndarray]:
        """`(A, b)` such that `transform(X)` is `X @ A + b`, with scale, weights and whitening included.

        That sum loses digits on columns whose mean is many times their spread, which `transform` does not. It holds for
        rows without gaps.
        """
        fitted = self._fitted()
        if fitted.bounds is not None:
            raise ValueError("a model with clip is not a linear map; fit one without clip")
        matrix = fitted.as_result(fitted.linear_map())
        return matrix, fitted.as_result(-multiply(np.stack([fitted.mean, fitted.mean_lo]), matrix).sum(axis=0))

    def truncate(self, k: int) -> Self:
        """A new model of the first `k` components, as `PCA(k)` would have fitted it.

        After `missing="em"` on a table with gaps, it keeps this fit's view of the gaps, where `PCA(k)` has its own.
        """
        model = self.__copy__()
        fitted = model._fitted()
        fitted = fitted.principal or fitted
        model.n_components = k = check_integer(k, "k", 1, fitted.n_components, "n_components_")
        model._stream.fitted = fitted.select(np.arange(fitted.n_components) < k)
        model._stream.fitted.settings = fitted.settings._replace(n_components=k)
        return model

    def reconstruction_error(self, X: Any, *, invalid: Invalid = "raise") -> np.ndarray:
        """Each row's squared distance from the kept axes (Q), in standardised units if the model is."""
        return diagnostics.score_like(diagnostics.residuals, self._fitted(), X, invalid)

    def hotelling_t2(self, X: Any, *, invalid: Invalid = "raise") -> np.ndarray:
        """Each row's sum of squared scores, each over its variance. Components of zero variance add nothing."""
        return diagnostics.score_like(diagnostics.hotelling, self._fitted(), X, invalid)

    def score_samples(self, X: Any, *, invalid: Invalid = "raise") -> np.ndarray:
        """Each row's log-likelihood under probabilistic PCA; `-inf` off the support of a singular model."""
        return diagnostics.score_like(diagnostics.log_likelihood, self._fitted(), X, invalid)

    def control_limits(
        self, X: Any, alpha: float = 0.01, *, method: Literal["jackson-mudholkar", "box"] = "jackson-mudholkar"
    ) -> monitoring.ControlLimits:
        """The `(t2, q)` that a new row in control exceeds with chance `alpha`, for Gaussian data.

        `X` holds rows that were in control, usually the fitted ones. The limit of Q comes from the covariance of their
        residuals, or with `"box"` from the mean and variance of their Q, which is quicker for many columns.
        """
        return monitoring.control_limits(self._fitted(), X, alpha, method)

    def contributions(self, X: Any, *, invalid: Invalid = "raise") -> monitoring.Contributions:
        """`(t2, q)`, each of the shape of `X`: the columns' parts of a row's T2 and Q, which sum to them."""
        return monitoring.contributions(self._fitted(), X, invalid)

    def rotate(self, method: Literal["varimax", "promax"] = "varimax", *, normalize: bool = True) -> Rotation:
        """The components, rotated so that each has few large loadings. The model is unchanged.

        `"promax"`, of power 4, lets them correlate. `normalize` gives every column the same say, as Kaiser did.
        """
        fitted = self._fitted()
        return Rotation(fitted.principal or fitted, method, normalize, partial(_transform, out=None, progress=False))

    def get_covariance(self) -> np.ndarray:
        """The covariance matrix of probabilistic PCA, in the original units."""
        fitted = self._fitted()
        return diagnostics.covariance(fitted.principal or fitted)

    def summary(self) -> Summary:
        """A table of each component's variance, share and cumulative share, as text and in notebooks."""
        return Summary(self._fitted())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.npz` archive to exactly `path`, replacing any file there only once it is complete."""
        from fastpca._io.file_format import save_model

        stream = self._stream
        with stream.lock:
            with suppress(ValueError):  # a stream may not have enough rows yet
                self._fitted(stream)
            stream = stream.copy()
        save_model(path, check_settings(self), stream.fitted, stream)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote. No code in the file can run."""
        from fastpca._io.file_format import load_model

        settings, fit, moments = load_model(path)
        given = zip(settings._asdict().items(), Settings(), strict=True)
        model = cls(**{name: value for (name, value), default in given if not _is_default(value, default)})
        model._stream = Stream.of(moments | {"fitted": Fitted.of(fit) if fit else None})
        return model
