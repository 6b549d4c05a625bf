"""Saved models and moments. docs/file-format.md defines the format, which every later version must still read."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fastpca._io.archive import Archive, Path, write_archive
from fastpca._io.column_names import Names, names_from_json, names_to_json
from fastpca._linalg.moments.native import Accumulator
from fastpca._model.fitted import Fitted
from fastpca._model.moments import Moments
from fastpca._solvers.native import SOLVERS, Settings, check_settings

if TYPE_CHECKING:
    from fastpca._model.pca import PCA

Model = TypeVar("Model", bound="PCA")

VERSION = 1
_MODEL, _MOMENTS = "fastpca.PCA", "fastpca.Moments"
_PARAMETERS = ("n_components", "standardize", "whiten", "center", "ddof", "solver")


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(f"it is inconsistent: {fault}")


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ValueError(f"its array {name!r} is not valid ({error})") from error


def _read_names(archive: Archive, name: str, d: int) -> Names:
    text = archive.text(name)
    with _decoding(name):
        names = names_from_json(text)
    _require(names is None or (isinstance(names, tuple) and len(names) == d), f"{name!r} must list {d} names")
    return names


def _settings_text(settings: Settings) -> str:
    return json.dumps({name: getattr(settings, name) for name in _PARAMETERS})


def _read_settings(archive: Archive, name: str) -> Settings:
    text = archive.text(name)
    with _decoding(name):
        return check_settings(**json.loads(text))


def _are_axes(components: np.ndarray) -> bool:
    lengths = np.einsum("ij,ij->i", components, components, dtype=np.float64)
    return 1 <= len(components) <= components.shape[1] and bool((np.abs(lengths - 1) < 0.01).all())


def _fit_arrays(fitted: Fitted) -> dict[str, Any]:
    if not _are_axes(fitted.components):  # the scikit-learn estimator can have none, or any that were assigned
        raise ValueError("a saved model needs at least one component, each of length 1; pickle this one instead")
    return {
        "fit/parameters": _settings_text(fitted.settings),
        "fit/solver": fitted.solver,
        "fit/names": names_to_json(fitted.names),
        "fit/components": fitted.components,
        "fit/variances": fitted.values,
        "fit/total_variance": float(fitted.total),
        "fit/residual_variance": float(fitted.rest),
        "fit/exponent": np.int64(fitted.exponent),
        "fit/mean": fitted.mean,
        "fit/mean_remainder": fitted.mean_lo,
        "fit/scale": fitted.column_scale,
        "fit/count": float(fitted.weight or 0),
        "fit/divisor": float(fitted.divisor),
    }


def _read_fit(archive: Archive) -> Fitted:
    settings, solver = _read_settings(archive, "fit/parameters"), archive.text("fit/solver")
    components = archive.array("fit/components", (None, None), "df")
    k, d = components.shape
    values, exponent = archive.array("fit/variances", (k,)), archive.integer("fit/exponent")
    mean, mean_lo, scale = (archive.array(f"fit/{name}", (d,)) for name in ("mean", "mean_remainder", "scale"))
    total, rest, count, divisor = (
        archive.number(f"fit/{name}") for name in ("total_variance", "residual_variance", "count", "divisor")
    )
    _require(_are_axes(components), "the components must be at most d vectors of length 1")
    _require(values.min() >= 0 and total >= 0, "a variance is negative")
    _require(sum(values.tolist()) + abs(rest) <= 1.01 * total, "the variances add up to more than their total")
    _require(abs(exponent) <= 1100, "the exponent is out of range")
    _require(scale.min() > 0 and (settings.standardize or (scale == 1).all()), "the scale does not fit the parameters")
    _require(count >= 0 and divisor > 0, "the count or the divisor is out of range")
    _require(solver in SOLVERS, f"there is no solver {solver!r}")
    return Fitted(
        settings, components, values, total, rest, exponent, mean, mean_lo, scale if settings.standardize else None,
        count or None, divisor, solver, _read_names(archive, "fit/names", d),
    )  # fmt: skip


def _upper(d: int) -> np.ndarray:
    return ~np.tri(d, k=-1, dtype=bool)


def _moments_arrays(moments: Moments) -> dict[str, Any]:
    arrays: dict[str, Any] = {"moments/halflife": float(moments.halflife or 0), "moments/rows": np.int64(moments._rows)}
    accumulator = moments._accumulator
    if accumulator is None:
        return arrays
    # Once all its rows have faded away, its other fields are unset.
    accumulator = accumulator.whole() if accumulator.weight else Accumulator.empty(accumulator.d)
    return arrays | {
        "moments/names": names_to_json(moments._names),
        "moments/count": float(moments._count),
        "moments/weight": float(accumulator.weight),
        "moments/squared_weights": float(moments._squared_weights),
        "moments/mean": accumulator.mean_hi,
        "moments/mean_remainder": accumulator.mean_lo,
        "moments/gain": accumulator.scale,
        "moments/scatter": accumulator.scatter[_upper(accumulator.d)],
        "moments/scatter_error": float(accumulator.product_error),
        "moments/floating": accumulator.rounded != 0,
        "moments/float32": bool(moments._single),
        "moments/weighted": bool(moments._weighted),
    }


def _read_accumulator(archive: Archive) -> Accumulator:
    mean = archive.array("moments/mean", (None,))
    d = len(mean)
    scatter = archive.array("moments/scatter", (d * (d + 1) // 2,))  # before d * d numbers are allocated
    accumulator = Accumulator.empty(d)
    accumulator.weight, accumulator.product_error = (
        archive.number("moments/weight"),
        archive.number("moments/scatter_error"),
    )
    accumulator.mean_hi[:], accumulator.mean_lo[:] = mean, archive.array("moments/mean_remainder", (d,))
    accumulator.scale[:], accumulator.rounded[:] = (
        archive.array("moments/gain", (d,)),
        archive.array("moments/floating", (d,), "?"),
    )
    accumulator.scatter[_upper(d)] = scatter
    _require(
        accumulator.weight >= 0 and 0 <= accumulator.product_error < 1,
        "the weight or the scatter's error is out of range",
    )
    _require((np.frexp(accumulator.scale)[0] == 0.5).all(), "a gain is not a power of two")
    with np.errstate(over="ignore"):  # rounding can leave that of a constant column just below zero
        rounding = np.square(1e-3 * np.sqrt(accumulator.weight) * mean * accumulator.scale)
    _require((accumulator.scatter.diagonal() >= -rounding).all(), "a sum of squares is negative")
    return accumulator


def _read_moments(cls: type[Moments], archive: Archive) -> Moments:
    halflife, rows = archive.number("moments/halflife"), archive.integer("moments/rows")
    _require(halflife >= 0 and rows >= 0, "the halflife or the number of rows is negative")
    moments = cls(halflife=halflife or None)
    if rows:
        accumulator = _read_accumulator(archive)
        count, squared_weights = archive.number("moments/count"), archive.number("moments/squared_weights")
        _require(count > 0 and squared_weights >= 0, "the count or the sum of squared weights is out of range")
        names = _read_names(archive, "moments/names", accumulator.d)
        moments._absorb(
            accumulator, names, archive.flag("moments/float32"), archive.flag("moments/weighted"), rows, count
        )
        moments._squared_weights = squared_weights
    return moments


def _write(path: Path, kind: str, arrays: dict[str, Any]) -> None:
    # These two go last, so that an archive whose list of members is cut short cannot pass for a smaller one.
    write_archive(path, arrays | {"version": np.int64(VERSION), "format": kind})


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[Archive]:
    path = os.fsdecode(path)
    with open(path, "rb") as file:
        try:
            archive = Archive(file)
            found = archive.text("format") if "format" in archive.unread else None
            if found not in (_MODEL, _MOMENTS):
                raise ValueError("it is not a file that fastpca saved")
            if found != kind:
                raise ValueError(f"it holds a {found}; use {found}.load")
            version = archive.integer("version")
            if version > VERSION:
                raise ValueError(f"its format version, {version}, is newer than {VERSION}; upgrade fastpca to read it")
            _require(version >= 1, f"there is no format version {version}")
            yield archive
            _require(not archive.unread, f"it has the unexpected arrays {sorted(archive.unread)[:5]}")
        except MemoryError:  # `TooLargeError` is a ValueError too, but no fault of the file
            raise
        except ValueError as error:
            raise ValueError(f"cannot load {path!r}: {error}") from error


def save_moments(moments: Moments, path: Path) -> None:
    _write(path, _MOMENTS, _moments_arrays(moments))


def load_moments(cls: type[Moments], path: Path) -> Moments:
    with _reading(path, _MOMENTS) as archive:
        return _read_moments(cls, archive)


def save_model(model: PCA, path: Path) -> None:
    arrays: dict[str, Any] = {"parameters": _settings_text(model._settings())}
    fitted = moments = None
    with suppress(ValueError):  # a stream may not have enough rows yet
        fitted = model._fitted or model._solve()
    with suppress(ValueError):  # not every fit can go on learning
        moments = model._moments_so_far()
    if fitted is not None:
        arrays |= _fit_arrays(fitted)
    if moments is not None and moments._rows:
        arrays |= _moments_arrays(moments)
    _write(path, _MODEL, arrays)


def load_model(cls: type[Model], path: Path) -> Model:
    with _reading(path, _MODEL) as archive:
        settings = _read_settings(archive, "parameters")
        fitted = _read_fit(archive) if "fit/components" in archive.unread else None
        moments = _read_moments(Moments, archive) if "moments/rows" in archive.unread else None
        if fitted is not None and moments is not None:
            same = (
                moments._accumulator and moments._accumulator.d == fitted.n_features and moments._names == fitted.names
            )
            _require(same, "the fit and the moments have different columns")
    model = cls(**{name: getattr(settings, name) for name in _PARAMETERS})
    model._fitted, model._moments = fitted, moments
    return model
