"""The model inside the scikit-learn estimator, with what that interface asks beyond `fastpca.PCA`."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastpca._linalg.products.native import multiply
from fastpca._model import diagnostics, onnx, pca
from fastpca._model.fitted import Fitted
from fastpca._model.stream import Stream
from fastpca._solvers.native import Settings

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_OFF_SPAN = 1e-3  # of an assigned axis' length; rounding to four decimals stays within it


def _floored(fitted: Fitted) -> Fitted:
    """Each variance of zero becomes eps times the total, or the least of the others if that is less."""
    others = fitted.n_seen_features - fitted.n_components
    if fitted.rank == fitted.n_components and (fitted.rest > 0 or not others):
        return fitted
    floor = float(np.finfo(fitted.components.dtype).eps) * (fitted.total or 1)
    floor = fitted.values[: fitted.rank].min(initial=floor)
    return fitted.replace(values=np.maximum(fitted.values, floor), rest=fitted.rest or floor * others)


def _inverted(fitted: Fitted) -> Fitted:
    """The same axes with the reciprocal of every variance, so its covariance is the precision. None may be zero."""
    return fitted.replace(
        values=1 / fitted.values,
        rest=(fitted.n_seen_features - fitted.n_components) / (fitted.noise or 1),
        exponent=-fitted.exponent,
        scale=None if fitted.scale is None else 1 / fitted.scale,
    )


def _fix_null_axes(fitted: Fitted) -> None:
    """In place: the axes of zero variance, which rounding would otherwise pick, become a function of the others' span.

    They score zero on the training rows but not on new ones, where weights and repeated rows must still agree.
    """
    if fitted.values[-1] > 0:
        return
    live, null = np.split(fitted.components, [fitted.rank])
    unit = np.count_nonzero(null, axis=1) == 1  # a constant column keeps its own axis
    count, room = int((~unit).sum()), fitted.n_seen_features - fitted.rank - int(unit.sum())
    if not count or room == 1:
        return
    axes = np.random.default_rng(0).standard_normal((count, fitted.n_features))
    varying = ~null[unit].any(axis=0)
    if fitted.empty_columns is not None:
        varying &= ~fitted.empty_columns
    # Where little of the random vectors is left, a second round removes what rounding left of the first.
    for _ in range(1 if room - count > fitted.n_features / 2 else 2):
        axes = np.linalg.qr(((axes - multiply(multiply(axes, live.T), live)) * varying).T)[0].T
    null[~unit] = axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))


def _floored_likelihood(fitted: Fitted) -> diagnostics.Scorer:
    return diagnostics.log_likelihood(_floored(fitted))


def _with_axes(fitted: Fitted, axes: np.ndarray) -> Fitted:
    """Axes that span the same space as some of the fitted ones, so that the variance along each is known."""
    fitted = fitted.principal or fitted
    wide = axes.astype(np.float64)
    weights = multiply(wide, fitted.components.T)
    slack = _OFF_SPAN * np.linalg.norm(wide, axis=1, keepdims=True)
    outside = np.abs(wide - multiply(weights, fitted.components)) > slack
    involved = np.abs(weights) > slack
    used = involved.any(axis=0)
    if outside.any() or not len(axes) == used.sum() == np.linalg.matrix_rank(weights * involved):
        raise ValueError(
            "components_ may be flipped, scaled, reordered, rotated or cut down to some of them, but the variance "
            "along other axes is not known; to use those, call fastpca.project(X, axes, mean)"
        )
    principal = fitted.select(used)
    if (np.abs(axes) == np.abs(principal.components)).all() and involved.sum() == len(axes):
        precise, signs = principal.precise_components, np.sign(weights[involved])[:, None]
        return principal.replace(components=axes, precise_components=None if precise is None else precise * signs)
    values = np.square(weights[:, used]) @ principal.values
    values[~involved[:, fitted.values > 0].any(axis=1)] = 0
    return principal.replace(components=axes, precise_components=None, values=values, principal=principal)


class _Loan(NamedTuple):
    """A writable copy of a fit's components."""

    fitted: Fitted
    copy: np.ndarray
    lent: weakref.ref[np.ndarray] | None  # the user's view of it; None once it is known not to have changed


class PCA(pca.PCA):
    """It may keep no component, its axes of zero variance are reproducible, and its components may be changed."""

    _keeps_none = False
    _loan: _Loan | None = None

    def __getstate__(self) -> dict[str, Any]:
        self.follow_lent_components()
        return vars(self) | {"_loan": None}

    def __copy__(self) -> PCA:
        self.follow_lent_components()
        other = super().__copy__()
        other._loan = None
        return other

    def configure(self, estimator: Any) -> None:
        """Take the settings that the estimator has. For no component, one is found and then dropped."""
        settings = {name: value for name, value in vars(estimator).items() if name in Settings._field_defaults}
        count = settings["n_components"]
        self._keeps_none = (type(count) is int or isinstance(count, np.integer)) and count == 0
        vars(self).update(settings, n_components=1 if self._keeps_none else count)

    def _finished(self, fitted: Fitted) -> Fitted:
        if self._keeps_none:
            return fitted.select(np.zeros(fitted.n_components, bool))
        _fix_null_axes(fitted)
        return fitted

    def _fit(self, X: Any, sample_weight: ArrayLike | None, progress: bool) -> Stream:
        stream = super()._fit(X, sample_weight, progress)
        stream.fitted = self._finished(self._fitted(stream))
        return stream

    def _solve(self, stream: Stream) -> Fitted:
        return self._finished(super()._solve(stream))

    @property
    def can_go_on(self) -> bool:
        return self._stream.can_go_on

    def follow_lent_components(self) -> None:
        """Take in any change that was made to them in place."""
        loan = self._loan
        if loan is None or loan.lent is None or loan.fitted is not self._stream.fitted:
            return
        lent = None if loan.lent() is None else loan.lent
        if not np.array_equal(loan.copy, loan.fitted.components):
            self.assign_components(loan.copy)
        self._loan = _Loan(self._fitted(), loan.copy, lent)

    def lend_components(self) -> np.ndarray:
        """They may be changed in place, as scikit-learn's can. They are compared only while a view of them lives."""
        fitted, loan = self._fitted(), self._loan
        if fitted.layout is not None:
            return self.components_
        if loan is None or loan.fitted is not fitted:
            loan = _Loan(fitted, fitted.components.copy(), None)
        view = None if loan.lent is None else loan.lent()
        if view is None:
            view = np.asarray(loan.copy.data)  # through a buffer, so that slices of the view keep it alive
            self._loan = loan._replace(lent=weakref.ref(view))
        return view

    def assign_components(self, axes: np.ndarray) -> None:
        stream = self._stream
        with stream.lock:
            fitted, loan = self._fitted(stream), self._loan
            try:
                if axes.shape[1] != fitted.n_features or not np.isfinite(axes).all():
                    raise ValueError(f"components_ must be finite, and of shape (k, {fitted.n_features})")
                stream.fitted = _with_axes(fitted, np.array(axes, fitted.components.dtype, order="C"))
            except ValueError:
                if loan is not None and np.may_share_memory(axes, loan.copy):  # as after `components_ += 1`
                    loan.copy[:] = loan.fitted.components
                raise

    def declare_onnx_output(self, operator: Any) -> None:
        onnx.set_output_type(self.n_outputs, operator)

    def add_to_onnx(self, scope: Any, operator: Any, container: Any) -> None:
        onnx.add_transform(self._fitted(), scope, operator, container)

    @property
    def keeps_columns(self) -> bool:
        """Whether `transform` gives the original columns, and not scores."""
        return self._fitted().settings.whiten == "zca"

    @property
    def n_outputs(self) -> int:
        return self.n_features_in_ if self.keeps_columns else self.n_components_

    def floored_score_samples(self, X: Any) -> np.ndarray:
        """`score_samples`, with zero variances floored so that it is finite."""
        return diagnostics.score_like(_floored_likelihood, self._fitted(), X)

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance`, with zero variances floored."""
        fitted = self._fitted()
        return diagnostics.covariance(_inverted(_floored(fitted.principal or fitted)))
