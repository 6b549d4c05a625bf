"""How a fitted model completes rows with gaps, and answers rows with bad values."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from fastpca._linalg.blocks import Block, gives_float32
from fastpca._linalg.gaps.census import raise_unusable
from fastpca._linalg.gaps.completion import LEAST_VARIANCE, Completion, Expectation, Loadings, Precision
from fastpca._linalg.gaps.native import INFINITE
from fastpca._linalg.orthonormal import polish
from fastpca._linalg.products.native import multiply
from fastpca._model.fitted import Fitted
from fastpca._model.mapping import rows_as_source
from fastpca._runtime.checks import check_choice
from fastpca._sources import Source, names_of
from fastpca._sources.guarded import Guard, GuardedSource, in_parts, map_into
from fastpca._sources.names import Names, positions_of
from fastpca._sources.targets import array_for

_TYPICAL_GAP_SHARE = 0.1


def _expectation(fit: Fitted, used: np.ndarray) -> Expectation | None:
    """None if the model knows nothing but the means."""
    noise = fit.noise
    rank, d = int((fit.values > noise).sum()), int(used.sum())
    if not rank:
        return None
    components = fit.components if fit.precise_components is None else fit.precise_components
    axes, signal = np.array(components[:rank, used], np.float64, order="C"), fit.values[:rank] - noise
    scale = np.ldexp(1 / fit.column_scale[used], -fit.exponent)
    model: Precision | Loadings
    if 2 * rank > d:
        covariance = multiply(axes.T * signal, axes) + noise * np.eye(d)
        varies = covariance.diagonal() > 0
        deviations = np.sqrt(covariance.diagonal()[varies])
        model = Precision.of_correlation(covariance[np.ix_(varies, varies)] / deviations / deviations[:, None])
        used, scale = used.copy(), scale[varies] / deviations
        used[used.copy()] = varies
    else:
        polish(axes)
        unit = np.sqrt(max(noise, LEAST_VARIANCE * signal[-1]))
        model, scale = Loadings(axes.T * (np.sqrt(signal) / unit), rank), scale / unit
    centering = fit.mean[used], fit.mean_lo[used], scale
    return Expectation.on_columns(model, centering, used, fit.settings.missing_values, _TYPICAL_GAP_SHARE * d)


def _completion(fit: Fitted) -> Completion:
    fit = fit.principal or fit
    if (known := fit.scorers.get(_completion)) is not None:
        return known
    used = np.ones(fit.n_features, bool) if fit.empty_columns is None else ~fit.empty_columns
    means = np.where(used, fit.mean if fit.column_means is None else fit.column_means, np.nan)
    expectation = _expectation(fit, used) if fit.settings.missing == "em" else None
    return fit.scorers.setdefault(_completion, Completion(means, fit.settings.missing_values, expectation))


def _raises(invalid: str) -> bool:
    return check_choice(invalid, "invalid", ("raise", "nan")) == "raise"


def guarded_rows(fit: Fitted, X: Any, invalid: str, refused: bool = False) -> Source:
    """`refused` says that the rows were tried as they are."""
    completion = None if fit.settings.missing == "raise" else _completion(fit)
    guard = Guard(completion, _raises(invalid), fit.reads_plainly and not refused, fit.empty_columns)
    return GuardedSource(rows_as_source(X, fit.names, "X", True), guard)


def guarded_scores(fit: Fitted, Z: Any, names: Names | None, invalid: str) -> Source:
    guard = Guard(None, _raises(invalid), True, None, fit.empty_columns)
    return GuardedSource(rows_as_source(Z, names, "Z", not guard.raises), guard)


def _write_completed(completion: Completion, order: np.ndarray | None, block: Block, out: np.ndarray) -> None:
    dtype = np.float32 if gives_float32(block) else np.float64
    direct = order is None and out.dtype == dtype and out.flags.carray
    rows, states = completion(block, out if direct else None)
    if (states == INFINITE).any():
        raise_unusable(block, None)
    if not direct:
        out[...] = rows if order is None else rows[:, order]


def impute(fit: Fitted, X: Any, out: Any) -> Any:
    """The columns stay in the order that `X` has."""
    if fit.settings.missing == "raise":
        raise ValueError(
            'impute needs a model that was fitted with missing="em" or "mean", which says how to fill gaps'
        )
    source, own = rows_as_source(X, fit.names, "X", True), names_of(X)
    fit.projection.check_width(source.shape[1])
    order = np.array(positions_of(own, fit.names)) if own and fit.names and own != fit.names else None
    task = partial(in_parts, partial(_write_completed, _completion(fit), order))
    result = map_into(source, task, (fit.n_features,), None if out is None else array_for(out))
    return result if out is None else out
