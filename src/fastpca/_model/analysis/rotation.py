"""A model's components, rotated so that each is about few columns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fastpca._linalg.products.native import multiply
from fastpca._linalg.varimax import promax, varimax
from fastpca._model.fitted import Fitted
from fastpca._model.output import Axis, column_axis, labelled, like_rows
from fastpca._runtime.checks import check_choice, check_switch
from fastpca._solvers.problem import EPS

_EMPTY_ROW = 16 * EPS  # a column with less of the axes than this has only rounding, which must not be normalised


class Rotation:
    """Rotated components, in order of their variance. Each one's largest loading is positive.

    `loadings (d, k)` is the model's `loadings_ @ matrix`; for promax, it holds the pattern coefficients. `correlation`
    is that of the rotated scores, which is the identity for varimax. `explained_variance` sums to the model's.
    """

    def __init__(self, fitted: Fitted, method: str, normalize: bool, score: Callable[..., Any]) -> None:
        """`score(fitted, X)` is a model's transform."""
        check_choice(method, "method", ("varimax", "promax"))
        normalize, k = check_switch(normalize, "normalize"), fitted.n_components
        if not k or fitted.rank < k:
            remedy = f"; rotate model.truncate({fitted.rank})" if fitted.rank else ""
            raise ValueError(f"only {fitted.rank} of the {k} components have any variance to rotate{remedy}")
        axes = fitted.components.T.astype(np.float64)
        loadings = axes * np.sqrt(fitted.values / fitted.values[0])
        used = loadings[np.linalg.norm(axes, axis=1) > _EMPTY_ROW]
        matrix = varimax(used / np.linalg.norm(used, axis=1)[:, None] if normalize else used)
        if method == "promax":
            matrix = multiply(matrix, promax(multiply(used, matrix)))

        inverse, rotated = np.linalg.inv(matrix), multiply(loadings, matrix)
        correlation = multiply(inverse, inverse.T) if method == "promax" else np.eye(k)
        np.fill_diagonal(correlation, 1)
        variances = np.einsum("ij,ij->j", rotated, multiply(rotated, correlation))
        order = np.argsort(-variances, kind="stable")
        signs = _signs(rotated[:, order], float(np.finfo(fitted.components.dtype).eps))

        unit = fitted.deviations[0]
        self.loadings = fitted.as_result(rotated[:, order] * signs * unit)
        self.matrix = fitted.as_result(matrix[:, order] * signs)
        self.correlation = fitted.as_result(correlation[np.ix_(order, order)] * np.outer(signs, signs) + 0.0)
        self.explained_variance = fitted.as_result(variances[order] * unit * unit)
        self._method, self._score, self._mix = method, score, inverse[order].T * signs
        self._whitened = fitted.replace(settings=fitted.settings._replace(whiten=True, output_type="numpy"))
        self._labels = None
        if fitted.settings.output_type == "input":
            self._labels = Axis("component", tuple(f"RC{i + 1}" for i in range(k)))
            columns = column_axis(fitted.layout, fitted.names)
            self.loadings = labelled(fitted.layout and fitted.layout.library, self.loadings, [columns, self._labels])

    def __repr__(self) -> str:
        return f"<{self._method} rotation of {len(self.matrix)} components>"

    def transform(self, X: Any) -> np.ndarray:
        """The scores on the rotated components. On the fitted rows, each has variance 1."""
        whitened = self._score(self._whitened, X)
        scores = whitened @ self._mix.astype(whitened.dtype)
        return scores if self._labels is None else like_rows(X, scores, self._labels)


def _signs(columns: np.ndarray, eps: float) -> np.ndarray:
    """Of the first entry in each column whose size ties with the largest."""
    sizes = np.abs(columns)
    first = (sizes >= sizes.max(axis=0) * (1 - eps**0.5)).argmax(axis=0)
    return np.sign(columns[first, np.arange(columns.shape[1])])
