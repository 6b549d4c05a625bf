"""The model."""

from __future__ import annotations

import os
from copy import copy
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy import ndarray

from fastpca._api.functions import apply_map
from fastpca._linalg.moments.native import Scaling
from fastpca._model import diagnostics
from fastpca._model.fitted import Fitted
from fastpca._model.moments import Moments
from fastpca._model.native import Result
from fastpca._solvers import covariance, select
from fastpca._solvers.native import Settings, check_settings, small_solution, solve_precomputed
from fastpca._solvers.problem import EPS
from fastpca._sources import as_source, as_table_or_source

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastpca._model.summary import Summary


class NotFittedError(ValueError, AttributeError):
    """A result was read from a model that has seen no data."""


class PCA:
    """Principal component analysis, to an SVD's accuracy.

    `n_components` is a count; `None` for `min(n, d)`; a share in (0, 1], to keep the fewest components that reach
    it; or `"mle"` for Minka's estimate. `standardize` divides each column by its standard deviation first, and
    `whiten` gives the scores unit variance. With `center=False` the model decomposes `X.T @ X / (n - ddof)`.
    `solver` forces a route: `"covariance"`, `"gram"`, `"krylov"` or `"svd"`.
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
        self._fitted: Fitted | None = None
        self._moments: Moments | None = None  # the rows so far, if more may be added
        # What `fit` leaves for `partial_fit`, which is cheaper than making `_moments` from it at once.
        self._resumable: tuple[Scaling, int, bool] | None = None

    def __repr__(self) -> str:
        defaults = {name: getattr(PCA(), name) for name in Settings._fields}
        changed = [f"{name}={getattr(self, name)!r}" for name in defaults if getattr(self, name) != defaults[name]]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, _moments=self._moments and copy(self._moments))
        return other

    def _settings(self) -> Settings:
        return check_settings(self.n_components, self.standardize, self.whiten, self.center, self.ddof, self.solver)

    def fit(self, X: Any, *, sample_weight: ArrayLike | None = None, progress: bool = False) -> Self:
        """Find the components of a table: an array, sparse matrix, dataframe, on-disk array or Dask array.

        `sample_weight` counts rows, and `progress` shows a bar for each pass over them.
        """
        settings = self._settings()
        if sample_weight is None and not progress and (small := small_solution(X, settings)):
            self._fitted, self._moments = Fitted.of(small, settings, None), None
            self._resumable = small[0], len(X), False
            return self
        source = as_source(X, sample_weight)
        source.progress = progress
        small = None if type(X) is ndarray else source.at_once(small_solution, settings)
        solution = small or select.solve(source, settings)
        fitted = Fitted.of(solution, settings, source.names)
        resumable = solution[0], source.counted_rows(), source.weighted
        self._fitted, self._moments = fitted, None
        self._resumable = resumable if fitted.solver == "covariance" else None
        return self

    def _moments_so_far(self) -> Moments:
        if self._moments is not None:
            return self._moments
        moments = Moments()
        if self._fitted is None:
            return moments
        if self._resumable is None:
            raise ValueError(
                "partial_fit cannot go on from this model, which does not hold the covariance, mean and number of "
                'its rows; fit it with solver="covariance", or use partial_fit from the start'
            )
        scaling, rows, weighted = self._resumable
        if scaling.accumulator.product_error > 1e3 * EPS and not covariance.is_resolved(scaling):
            raise ValueError(
                "partial_fit cannot go on from this model, whose float32 sums did not resolve the variances it "
                "left out; use partial_fit from the start"
            )
        accumulator = scaling.accumulator.copy()
        moments._absorb(accumulator, self._fitted.names, scaling.single, weighted, rows, accumulator.weight)
        return moments

    def partial_fit(self, X: Any, *, sample_weight: ArrayLike | None = None) -> Self:
        """Add a batch of rows, exactly. The components are found when a result is next read."""
        self._check_one_pass(self._settings())
        moments = self._moments or self._moments_so_far()
        rows = moments._rows
        moments.update(X, sample_weight=sample_weight)
        if moments._rows > rows or moments._halflife is not None:
            self._fitted, self._moments, self._resumable = None, moments, None
        return self

    @staticmethod
    def _check_one_pass(settings: Settings) -> None:
        if settings.solver != "auto" and settings.solver != "covariance":
            raise ValueError(f'solver="{settings.solver}" needs all the rows at once; use fit, or solver="auto"')

    def _solve_moments(self, moments: Moments) -> Fitted:
        settings = self._settings()
        self._check_one_pass(settings)
        divisor = moments._divisor(settings.ddof)
        scaling = Scaling(moments._seen().whole(), divisor, moments._single, settings.center, settings.standardize)
        solution = covariance.solve_moments(scaling, settings, max(moments._rows, moments._count))
        fitted = Fitted.of(solution, settings, moments._names)
        fitted.weight = moments._count
        return fitted

    def _solve(self) -> Fitted:
        if self._moments is None:
            raise NotFittedError("this PCA is not fitted yet; call fit or partial_fit first")
        self._fitted = fitted = self._solve_moments(self._moments)
        return fitted

    def fit_moments(self, moments: Moments) -> Self:
        """Find the components of the rows that `moments` has seen. The model takes a copy of it."""
        if not isinstance(moments, Moments):
            raise TypeError(f"moments must be a fastpca.Moments, not {type(moments).__name__}")
        self._fitted, self._moments, self._resumable = self._solve_moments(moments), copy(moments), None
        return self

    def fit_covariance(self, C: ArrayLike, *, mean: ArrayLike | None = None, n_samples: float | None = None) -> Self:
        """Find the components of a covariance matrix. `mean` defaults to zero.

        With `mean` and `n_samples`, `partial_fit` can go on from it.
        """
        settings = self._settings()
        self._check_one_pass(settings)
        solution, names = solve_precomputed(C, mean, n_samples, settings)
        fitted = Fitted.of(solution, settings, names)
        if n_samples is None:
            fitted.weight = None
        resumable = None if n_samples is None or mean is None else (solution.scaling, int(n_samples), False)
        self._fitted, self._moments, self._resumable = fitted, None, resumable
        return self

    def transform(self, X: Any, *, out: Any = None, progress: bool = False) -> np.ndarray:
        """The scores of a table, a stack of tables or one row. `out` may be a memory map or an on-disk array."""
        fitted = self._fitted or self._solve()
        if type(X) is ndarray and out is None and not progress:
            return fitted.projection.apply(X)
        return apply_map(fitted.projection, as_table_or_source(X, names=fitted.names), out, progress)

    def fit_transform(
        self, X: Any, *, sample_weight: ArrayLike | None = None, out: Any = None, progress: bool = False
    ) -> np.ndarray:
        """`fit`, then `transform`."""
        model = self.__copy__().fit(X, sample_weight=sample_weight, progress=progress)
        scores = model.transform(X, out=out, progress=progress)
        self._fitted, self._moments, self._resumable = model._fitted, None, model._resumable
        return scores

    def inverse_transform(self, Z: Any, *, out: Any = None) -> np.ndarray:
        """The rows, in the original units, that have these scores."""
        fitted = self._fitted or self._solve()
        if type(Z) is ndarray and out is None:
            return fitted.reconstruction.apply(Z)
        return apply_map(fitted.reconstruction, as_table_or_source(Z, name="Z"), out)

    def reconstruction_error(self, X: Any) -> np.ndarray:
        """Each row's squared distance from the kept axes (Q), in standardised units if the model is."""
        return diagnostics.score_rows(diagnostics.residuals, self._fitted or self._solve(), X)

    def hotelling_t2(self, X: Any) -> np.ndarray:
        """Each row's sum of squared scores, each over its variance. Components of zero variance add nothing."""
        return diagnostics.score_rows(diagnostics.hotelling, self._fitted or self._solve(), X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood under probabilistic PCA; `-inf` off the support of a singular model."""
        return diagnostics.score_rows(diagnostics.log_likelihood, self._fitted or self._solve(), X)

    def get_covariance(self) -> np.ndarray:
        """The covariance matrix of probabilistic PCA, in the original units."""
        return diagnostics.covariance(self._fitted or self._solve())

    def summary(self) -> Summary:
        """A table of each component's variance, share and cumulative share, as text and in notebooks."""
        from fastpca._model.summary import Summary

        return Summary(self._fitted or self._solve())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.npz` archive to exactly `path`, replacing any file there only once it is complete."""
        from fastpca._model.saving import save_model

        save_model(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote. No code in the file can run."""
        from fastpca._model.saving import load_model

        return load_model(cls, path)
