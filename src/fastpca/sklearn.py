"""A drop-in for `sklearn.decomposition.PCA`."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from copy import copy
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from fastpca._model import sklearn_model
from fastpca._model.output import library_of
from fastpca._runtime.checks import check_choice
from fastpca._runtime.convert import has_masked_rows, is_foreign_number
from fastpca._runtime.extras import import_extra
from fastpca._runtime.native import is_plain
from fastpca._sources import Source, as_source

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin, TransformerMixin  # noqa: E402
from sklearn.exceptions import NotFittedError  # noqa: E402
from sklearn.utils import check_array  # noqa: E402
from sklearn.utils.metaestimators import available_if  # noqa: E402

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fastpca._model.analysis.monitoring import Contributions, ControlLimits
    from fastpca._model.analysis.rotation import Rotation

__all__ = ["PCA", "register_onnx_converter"]

T = TypeVar("T")

_SVD_SOLVERS = ("auto", "full", "covariance_eigh", "arpack", "randomized")


def _by_position(sample_weight: Any) -> Any:
    """scikit-learn takes weights by position, whatever their labels."""
    return sample_weight.values if hasattr(sample_weight, "loc") else sample_weight


def _table(
    X: Any, sample_weight: Any = None, names: tuple[Any, ...] | None = None, gaps: bool = False
) -> np.ndarray | Source:
    """Only what the model cannot read goes through `check_array`, for scikit-learn's conversions and errors."""
    if type(X) is list and not has_masked_rows(X):
        X = np.asarray(X)
    if is_plain(X):
        return X if X.ndim == 2 and X.size else check_array(X, input_name="X")
    if type(X) is np.ndarray and not (is_foreign_number(X.dtype) or (X.dtype.kind in "VO" and X.ndim == 1)):
        return check_array(X, input_name="X", ensure_all_finite="allow-nan" if gaps else True)
    return as_source(X, _by_position(sample_weight), names, gaps=gaps)


def _text_names(names: tuple[Any, ...] | None) -> tuple[str, ...] | None:
    """scikit-learn counts only strings as names."""
    return names if names and all(isinstance(name, str) for name in names) else None


def _result(name: str) -> Any:
    return property(lambda self: getattr(self.model_, name), doc=getattr(sklearn_model.PCA, name).__doc__)


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal component analysis with the arguments, methods and attributes of `sklearn.decomposition.PCA`.

    Every `svd_solver` gives the same exact answer, and the input is never changed, so `copy`, `tol`,
    `iterated_power`, `n_oversamples`, `power_iteration_normalizer` and `random_state` have no effect.
    `whiten="zca"` and the arguments from `standardize` on are those of `fastpca.PCA`.
    """

    explained_variance_ = _result("explained_variance_")
    explained_variance_ratio_ = _result("explained_variance_ratio_")
    singular_values_ = _result("singular_values_")
    loadings_ = _result("loadings_")
    mean_ = _result("mean_")
    scale_ = _result("scale_")
    noise_variance_ = _result("noise_variance_")
    n_components_ = _result("n_components_")
    n_samples_ = _result("n_samples_")
    n_iter_ = _result("n_iter_")
    _n_features_out = _result("n_outputs")

    # scikit-learn's own PCA takes no weights, so metadata routing passes them only when asked to.
    __metadata_request__fit = __metadata_request__partial_fit = __metadata_request__score = {"sample_weight": False}

    _model: sklearn_model.PCA
    _names: tuple[Any, ...] | None = None

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool | str = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        standardize: bool | str | ArrayLike = False,
        center: bool | ArrayLike = True,
        ddof: float = 1,
        feature_weight: ArrayLike | None = None,
        clip: float | None = None,
        output_type: str = "numpy",
        missing: str = "raise",
        missing_values: float = np.nan,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.standardize = standardize
        self.center = center
        self.ddof = ddof
        self.feature_weight = feature_weight
        self.clip = clip
        self.output_type = output_type
        self.missing = missing
        self.missing_values = missing_values

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "raise"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        if "_model" in vars(self):
            other._model = copy(self._model)
        return other

    def _solved(self, step: Callable[[sklearn_model.PCA], T]) -> T:
        """A step that solves for the rows so far, with scikit-learn's error if that cannot be done."""
        if "n_features_in_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        try:
            return step(self._model)
        except (np.linalg.LinAlgError, MemoryError):
            raise
        except ValueError as error:  # `hasattr`, and a notebook's display, must work on a stream of too few rows
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet: {error}") from error

    @property
    def model_(self) -> sklearn_model.PCA:
        """The `fastpca.PCA` inside, for `summary`, `save` and the diagnostics."""
        self._solved(attrgetter("solver_"))
        self._model.follow_lent_components()
        return self._model

    @property
    def components_(self) -> np.ndarray:
        """The axes, `(k, d)`. They may be flipped, scaled, reordered, rotated or cut down; other results follow."""
        return self._solved(sklearn_model.PCA.lend_components)

    @components_.setter
    def components_(self, value: ArrayLike) -> None:
        self._solved(attrgetter("solver_"))
        self._model.assign_components(check_array(value, ensure_all_finite=False, input_name="components_"))

    def _configure(self, model: sklearn_model.PCA) -> sklearn_model.PCA:
        check_choice(self.svd_solver, "svd_solver", _SVD_SOLVERS)
        model.configure(self)
        return model

    def _remember_columns(self, table: np.ndarray | Source) -> None:
        self._names = getattr(table, "names", None)
        if _text_names(self._names):
            self.feature_names_in_ = np.array(self._names, object)
        else:
            self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = table.shape[1]  # last, because it marks the estimator as fitted

    def _known_columns(self, X: Any, sample_weight: Any = None) -> np.ndarray | Source:
        table = _table(X, sample_weight, self._names, self.missing != "raise")
        names, me = getattr(table, "names", None), type(self).__name__
        if names is None and _text_names(self._names):
            warnings.warn(f"X does not have valid feature names, but {me} was fitted with feature names", stacklevel=3)
        elif self._names is None and _text_names(names):
            warnings.warn(f"X has feature names, but {me} was fitted without feature names", stacklevel=3)
        if table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {me} is expecting {self.n_features_in_} features as input."
            )
        return table

    def _for_model(self, X: Any, table: np.ndarray | Source) -> Any:
        """The table that was opened already, unless the model needs the labels of `X`."""
        return X if self.output_type == "input" and library_of(X) else table

    def _fit(self, X: Any, sample_weight: ArrayLike | None) -> np.ndarray | Source:
        model, table = self._configure(sklearn_model.PCA()), _table(X, sample_weight, None, self.missing != "raise")
        self._model = model.fit(self._for_model(X, table), sample_weight=_by_position(sample_weight))
        self._remember_columns(table)
        return table

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the components. `y` is ignored, and `sample_weight` counts rows."""
        self._fit(X, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """`fit`, then `transform`."""
        table = self._fit(X, sample_weight)  # with weights it is opened again, so that every row is checked
        return self.model_.transform(self._for_model(X, table) if sample_weight is None else X)

    def _can_go_on(self) -> bool:
        if self.missing == "em":
            raise AttributeError('missing="em" needs several passes over the rows, so it has no partial_fit')
        if self.__sklearn_is_fitted__() and not self._model.can_go_on:
            raise AttributeError("this fit formed no covariance matrix; use partial_fit from the start")
        return True

    @available_if(_can_go_on)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Add a batch of rows, exactly. It is hidden after a `fit` that formed no covariance matrix."""
        first = not self.__sklearn_is_fitted__()
        model = self._configure(self.__dict__.setdefault("_model", sklearn_model.PCA()) if first else self._model)
        table = (
            _table(X, sample_weight, None, self.missing != "raise") if first else self._known_columns(X, sample_weight)
        )
        model.partial_fit(self._for_model(X, table), sample_weight=_by_position(sample_weight))
        if first:
            self._remember_columns(table)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The scores of a table."""
        return self.model_.transform(self._for_model(X, self._known_columns(X)))

    def impute(self, X: Any) -> np.ndarray:
        """The table with its gaps filled, as for `fastpca.PCA`."""
        self._known_columns(X)
        return self.model_.impute(X)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rows, in the original units, that have these scores."""
        return self.model_.inverse_transform(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood under probabilistic PCA. Zero variances are floored, so it is finite."""
        return self.model_.floored_score_samples(self._for_model(X, self._known_columns(X)))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean of `score_samples`, over the rows that have any cell."""
        scores = np.asarray(self.score_samples(X), np.float64)
        scored = ~np.isnan(scores)
        weights = None if sample_weight is None else np.asarray(sample_weight)[scored]
        return float(np.average(scores[scored], weights=weights))

    def control_limits(self, X: Any, alpha: float = 0.01, *, method: Any = "jackson-mudholkar") -> ControlLimits:
        """The limits of T2 and Q, as for `fastpca.PCA`."""
        return self.model_.control_limits(self._known_columns(X), alpha, method=method)

    def contributions(self, X: Any) -> Contributions:
        """Each column's part of each row's T2 and Q, as for `fastpca.PCA`."""
        return self.model_.contributions(X)

    def rotate(self, method: Any = "varimax", *, normalize: bool = True) -> Rotation:
        """The components, rotated by varimax or promax, as for `fastpca.PCA`."""
        return self.model_.rotate(method, normalize=normalize)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """`pca0`, `pca1`, ...; with `whiten="zca"`, the names of the input."""
        mixin = OneToOneFeatureMixin if self.model_.keeps_columns else ClassNamePrefixFeaturesOutMixin
        return mixin.get_feature_names_out(self, input_features)

    def get_covariance(self) -> np.ndarray:
        """The covariance matrix of probabilistic PCA, in the original units."""
        return self.model_.get_covariance()

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance`, with zero variances floored."""
        return self.model_.get_precision()


def register_onnx_converter() -> None:
    """Let `skl2onnx` convert this estimator, alone or in a pipeline, with its scaling, clipping and whitening."""
    import_extra("skl2onnx", "onnx").update_registered_converter(
        PCA,
        "FastpcaPCA",
        lambda operator: operator.raw_operator.model_.declare_onnx_output(operator),
        lambda scope, operator, container: operator.raw_operator.model_.add_to_onnx(scope, operator, container),
    )
