"""The model."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from fastpca._model import diagnostics
from fastpca._model.fitted import Fitted
from fastpca._model.mapping import apply_map
from fastpca._model.moments import Moments
from fastpca._model.native import Result, new_fit, stream_after_fit
from fastpca._model.stream import Stream
from fastpca._runtime.native import is_plain
from fastpca._solvers import covariance, select
from fastpca._solvers.native import Settings, check_settings, small_solution, solve_precomputed
from fastpca._sources import as_source, as_table_or_source, is_stream

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastpca._model.summary import Summary


class NotFittedError(ValueError, AttributeError):
    """A result was read from a model that has seen no data."""


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, str | int | float) and value == default)


def _one_pass_settings(model: PCA) -> Settings:
    settings = check_settings(model)
    if settings.solver != "auto" and settings.solver != "covariance":
        raise ValueError(f'solver="{settings.solver}" needs all the rows at once; use fit, or solver="auto"')
    return settings


def _transform(fitted: Fitted, X: Any, out: Any, progress: bool) -> Any:
    return apply_map(fitted.projection, as_table_or_source(X, names=fitted.names), out, progress)


class PCA:
    """Principal component analysis, to an SVD's accuracy.

    `n_components` is a count; `None` for `min(n, d)`; a share in (0, 1], to keep the fewest components that reach
    it; or `"mle"` for Minka's estimate. `standardize` divides each column by its standard deviation first, and
    `whiten` gives the scores unit variance. With `center=False` the model decomposes `X.T @ X / (n - ddof)`.
    `solver` forces a route: `"covariance"`, `"gram"`, `"krylov"` or `"svd"`.

    Threads may share a model. A call that changes it does so wholly or not at all, even after Ctrl-C. The fitted
    arrays are read-only; copy one to change it.
    """

    components_ = Result[np.ndarray]("components", "The axes, `(k, d)`.")
    explained_variance_ = Result[np.ndarray]("explained_variance", "The variance along each axis, descending.")
    explained_variance_ratio_ = Result[np.ndarray]("explained_variance_ratio", "Each one's share of the total.")
    singular_values_ = Result[np.ndarray]("singular_values", "Of the centred data; None without `n_samples_`.")
    loadings_ = Result[np.ndarray]("loadings", "The axes in columns, each times its standard deviation, `(d, k)`.")
    mean_ = Result[np.ndarray]("mean", "The mean of each column, in float64; zeros with `center=False`.")
    scale_ = Result[np.ndarray]("column_scale", "What each column is divided by; ones unless standardised.")
    noise_variance_ = Result[float]("noise_variance", "The variance not kept, spread over `d - k` directions.")
    n_components_ = Result[int]("n_components", "The number of components kept, k.")
    n_samples_ = Result[float]("n_samples", "The number of rows, or the sum of their weights; None if unknown.")
    n_features_in_ = Result[int]("n_features", "The number of columns, d.")
    feature_names_in_ = Result[np.ndarray]("feature_names", "The column names, if the data had any.")
    rank_ = Result[int]("rank", "How many of the kept variances are not zero.")
    solver_ = Result[str]("solver", "The route that gave the answer.")

    def __init__(
        self,
        n_components: int | float | Literal["mle"] | None = None,
        *,
        standardize: bool = False,
        whiten: bool = False,
        center: bool = True,
        ddof: float = 1,
        solver: Literal["auto", "covariance", "gram", "krylov", "svd"] = "auto",
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.whiten = whiten
        self.center = center
        self.ddof = ddof
        self.solver = solver
        self._stream = Stream()  # all that was learnt; a fit replaces it in one step

    def __repr__(self) -> str:
        given = ((name, getattr(self, name), default) for name, default in Settings._field_defaults.items())
        changed = [f"{name}={value!r}" for name, value, default in given if not _is_default(value, default)]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _stream=self._stream.copy())
        return other

    def _fit(self, X: Any, sample_weight: ArrayLike | None, progress: bool) -> Stream:
        settings = check_settings(self)
        if sample_weight is None and not progress and (small := small_solution(X, settings)):
            return stream_after_fit(Stream, new_fit(Fitted, small, settings, None), small[0], len(X), False)
        if not is_plain(X) and is_stream(X):
            _one_pass_settings(self)
            stream = Stream()
            stream.add_batches(X, sample_weight, progress)
            stream.fitted = self._solve(stream)
            return stream
        source = as_source(X, sample_weight)
        source.progress = progress
        small = None if is_plain(X) else source.at_once(small_solution, settings)
        solution = small or select.solve(source, settings)
        fitted = new_fit(Fitted, solution, settings, source.names)
        if fitted.solver != "covariance":
            return Stream.of({"fitted": fitted})
        return stream_after_fit(Stream, fitted, solution[0], source.counted_rows(), source.weighted)

    def fit(self, X: Any, *, sample_weight: ArrayLike | None = None, progress: bool = False) -> Self:
        """Find the components of a table: an array, tensor, sparse matrix, dataframe, on-disk array or Dask array.

        The leading axes of an array `(..., d)` are its rows. An iterator of tables is read once, as by `partial_fit`.
        `sample_weight` counts rows, and `progress` shows a bar for each pass over them.
        """
        self._stream = self._fit(X, sample_weight, progress)
        return self

    def partial_fit(self, X: Any, *, sample_weight: ArrayLike | None = None) -> Self:
        """Add a batch of rows, exactly. The components are found when a result is next read."""
        settings, stream = _one_pass_settings(self), self._stream
        if stream.fitted is not None or stream.resolved is not None:
            stream.check_can_go_on(settings)
        if sample_weight is not None or not stream.add_small(X):
            stream.add(X, sample_weight)
        return self

    def _solve(self, stream: Stream) -> Fitted:
        """The caller holds the stream's lock."""
        settings = _one_pass_settings(self)
        if stream.resolved is not None:
            stream.check_can_go_on(settings)
        solution = covariance.solve_moments(stream.scaling(settings), settings, stream.rows, weight=stream.count)
        fitted = new_fit(Fitted, solution, settings, stream.names)
        fitted.weight = stream.count
        return fitted

    def _fitted(self, stream: Stream | None = None) -> Fitted:
        """The fit of all the rows so far."""
        stream = stream or self._stream
        if (fitted := stream.fitted) is not None:
            return fitted
        with stream.lock:
            if stream.accumulator is None:
                raise NotFittedError("this PCA is not fitted yet; call fit or partial_fit first")
            fitted = stream.fitted = stream.fitted or self._solve(stream)
            return fitted

    def fit_moments(self, moments: Moments) -> Self:
        """Find the components of the rows that `moments` has seen. The model takes a copy of it."""
        if not isinstance(moments, Moments):
            raise TypeError(f"moments must be a fastpca.Moments, not {type(moments).__name__}")
        stream = moments._stream.copy()
        stream.fitted = self._solve(stream)
        self._stream = stream
        return self

    def fit_covariance(self, C: ArrayLike, *, mean: ArrayLike | None = None, n_samples: float | None = None) -> Self:
        """Find the components of a covariance matrix. `mean` defaults to zero.

        With `mean` and `n_samples`, `partial_fit` can go on from it.
        """
        settings = _one_pass_settings(self)
        solution, names = solve_precomputed(C, mean, n_samples, settings)
        fitted = new_fit(Fitted, solution, settings, names)
        if n_samples is None:
            fitted.weight = None
        if n_samples is None or mean is None:
            self._stream = Stream.of({"fitted": fitted})
        else:
            self._stream = stream_after_fit(Stream, fitted, solution.scaling, int(n_samples), False)
        return self

    def transform(self, X: Any, *, out: Any = None, progress: bool = False) -> np.ndarray:
        """The scores of a table, a stack of tables or one row. `out` may be an array, tensor or on-disk array."""
        fitted = self._stream.fitted or self._fitted()
        if is_plain(X) and out is None and not progress:
            return fitted.projection.apply(X)
        return _transform(fitted, X, out, progress)

    def fit_transform(
        self, X: Any, *, sample_weight: ArrayLike | None = None, out: Any = None, progress: bool = False
    ) -> np.ndarray:
        """`fit`, then `transform`."""
        if not is_plain(X) and is_stream(X):
            raise TypeError(
                "fit_transform reads X twice, which an iterator may not allow; fit, then transform each batch"
            )
        stream = self._fit(X, sample_weight, progress)
        scores = _transform(self._fitted(stream), X, out, progress)
        self._stream = stream
        return scores

    def inverse_transform(self, Z: Any, *, out: Any = None) -> np.ndarray:
        """The rows, in the original units, that have these scores."""
        fitted = self._stream.fitted or self._fitted()
        if is_plain(Z) and out is None:
            return fitted.reconstruction.apply(Z)
        return apply_map(fitted.reconstruction, as_table_or_source(Z, name="Z"), out)

    def reconstruction_error(self, X: Any) -> np.ndarray:
        """Each row's squared distance from the kept axes (Q), in standardised units if the model is."""
        return diagnostics.score_rows(diagnostics.residuals, self._fitted(), X)

    def hotelling_t2(self, X: Any) -> np.ndarray:
        """Each row's sum of squared scores, each over its variance. Components of zero variance add nothing."""
        return diagnostics.score_rows(diagnostics.hotelling, self._fitted(), X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood under probabilistic PCA; `-inf` off the support of a singular model."""
        return diagnostics.score_rows(diagnostics.log_likelihood, self._fitted(), X)

    def get_covariance(self) -> np.ndarray:
        """The covariance matrix of probabilistic PCA, in the original units."""
        fitted = self._fitted()
        return diagnostics.covariance(fitted.principal or fitted)

    def summary(self) -> Summary:
        """A table of each component's variance, share and cumulative share, as text and in notebooks."""
        from fastpca._model.summary import Summary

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
