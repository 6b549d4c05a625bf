"""Saved models and moments. docs/file-format.md defines the format, which every later version must still read."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastpca._io.archive import Archive, Path, write_archive
from fastpca._io.column_names import names_from_json, names_to_json
from fastpca._io.parameters import settings_from_json, settings_to_json
from fastpca._io.state import (
    FIT_MEMBERS,
    GAPS_MEMBERS,
    LABELLED_LIBRARIES,
    MOMENTS_MEMBERS,
    FitState,
    GapsState,
    Layout,
    Member,
    MomentsState,
)
from fastpca._linalg.moments.native import Accumulator, ProductErrors
from fastpca._solvers.native import SOLVERS, Settings

Fields = dict[str, Any]  # of a `FitState` or `MomentsState`

VERSION = 2
_MODEL, _MOMENTS = "fastpca.PCA", "fastpca.Moments"
_PARAMETERS = Member("parameters", "settings")
_EMPTY_MOMENTS = {name: MOMENTS_MEMBERS[name] for name in ("halflife", "rows")}
_OTHER_MOMENTS = {name: member for name, member in MOMENTS_MEMBERS.items() if name not in _EMPTY_MOMENTS}
_GAPS_LAYOUT = {"layout": MOMENTS_MEMBERS["layout"]._replace(key="gaps/layout")}
_TYPE_CODES = {"float64": "d", "float": "df", "integer": "qlih", "flag": "?"}  # the first is the one written


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(f"it is inconsistent: {fault}")


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ValueError(f"its array {name!r} is not valid ({error})") from error


def _encoded(value: Any, member: Member, d: int) -> Any:
    if member.kind == "settings":
        return settings_to_json(value)
    if member.kind in ("names", "layout"):
        return names_to_json(value)
    if member.kind in ("text", "float"):
        return value
    if value is None:
        value = np.full((d,) * len(member.shape), member.none)
    return np.asarray(value, _TYPE_CODES[member.kind][0])


def _checked_layout(layout: Layout) -> Layout:
    """Its library will be imported, so a file must not name any other."""
    _require(layout.library in LABELLED_LIBRARIES and isinstance(layout.levels, tuple), "there is no such layout")
    return layout


def _read_member(archive: Archive, member: Member, sizes: dict[str, int]) -> Any:
    """The first array with a letter in its shape adds that length to `sizes`."""
    if member.kind in _TYPE_CODES:
        array = archive.array(member.key, tuple(map(sizes.get, member.shape)), _TYPE_CODES[member.kind])
        sizes.update(zip(member.shape, array.shape, strict=True))
        if member.none is not None and (array == member.none).all():
            return None
        return array if member.shape else array.item()
    text = archive.text(member.key)
    if member.kind == "text":
        return text
    with _decoding(member.key):
        if member.kind == "settings":
            return settings_from_json(text)
        if member.kind == "layout":
            return _checked_layout(Layout(*names_from_json(text)))
        names = names_from_json(text)
    d = sizes["d"]
    _require(names is None or (isinstance(names, tuple) and len(names) == d), f"{member.key!r} must list {d} names")
    return names


def _arrays(state: Any, members: dict[str, Member], d: int = 0) -> dict[str, Any]:
    return {
        member.key: _encoded(getattr(state, name), member, d)
        for name, member in members.items()
        if not (member.optional and getattr(state, name) is None)
    }


def _read_fields(archive: Archive, members: dict[str, Member], **sizes: int) -> Fields:
    return {
        name: _read_member(archive, member, sizes)
        for name, member in members.items()
        if not member.optional or member.key in archive.unread
    }


def _are_axes(components: np.ndarray) -> bool:
    lengths = np.einsum("ij,ij->i", components, components, dtype=np.float64)
    return 1 <= len(components) <= components.shape[1] and bool((np.abs(lengths - 1) < 0.01).all())


def _fit_arrays(fit: FitState) -> dict[str, Any]:
    # The scikit-learn estimator can have no components, or ones that were assigned.
    if not _are_axes(fit.components) or fit.principal is not None:
        raise ValueError(
            "a saved model needs at least one component, each of length 1 and a principal axis, in their order; "
            "pickle this one instead"
        )
    return _arrays(fit, FIT_MEMBERS, len(fit.mean))


def _read_fit(archive: Archive) -> Fields:
    fit = _read_fields(archive, FIT_MEMBERS, **{"2": 2})
    values, total = fit["values"], fit["total"]
    _require(_are_axes(fit["components"]), "the components must be at most d vectors of length 1")
    _require(values.min() >= 0 and total >= 0, "a variance is negative")
    _require(sum(values.tolist()) + abs(fit["rest"]) <= 1.01 * total, "the variances add up to more than their total")
    _require(abs(fit["exponent"]) <= 1100, "the exponent is out of range")
    _require(fit["scale"] is None or fit["scale"].min() > 0, "a scale is not positive")
    bounds = fit.get("bounds")
    _require((bounds is None) == (fit["settings"].clip is None), "the bounds do not fit the parameters")
    _require(bounds is None or (bounds[0] <= bounds[1]).all(), "a lower bound is above the upper one")
    _require((fit["weight"] or 0) >= 0 and fit["divisor"] > 0, "the count or the divisor is out of range")
    _require(fit["solver"] in (*SOLVERS, "em"), f"there is no solver {fit['solver']!r}")
    if (empty := fit.get("empty_columns")) is not None:
        unused = fit["settings"].missing != "raise" and not fit["components"][:, empty].any()
        _require(unused and len(values) <= (~empty).sum(), "the empty columns do not fit the rest of the model")
    return fit


def _upper(d: int) -> np.ndarray:
    return ~np.tri(d, k=-1, dtype=bool)


def _accumulator_arrays(accumulator: Accumulator) -> dict[str, Any]:
    # Once all its rows have decayed away, its other fields are unset.
    accumulator = accumulator.whole() if accumulator.weight else Accumulator.empty(accumulator.d)
    upper = _upper(accumulator.d)
    if accumulator.triangle is None:
        arrays: dict[str, Any] = {"moments/scatter": accumulator.scatter[upper]}
    else:
        arrays = {"moments/factor": accumulator.triangle[upper], "moments/factor_error": accumulator.factor_error}
    if accumulator.product_errors is not None:
        arrays["moments/product_errors"] = accumulator.product_errors.rows
    return arrays | {
        "moments/weight": float(accumulator.weight),
        "moments/mean": accumulator.mean_hi,
        "moments/mean_remainder": accumulator.mean_lo,
        "moments/gain": accumulator.scale,
        "moments/scatter_error": float(accumulator.product_error),
        "moments/floating": accumulator.rounded != 0,
    }


def _read_accumulator(archive: Archive, rows: int) -> Accumulator:
    mean = archive.array("moments/mean", (None,))
    d = len(mean)
    triangular = "moments/factor" in archive.unread
    # The entries are read first, so that a small file cannot make us allocate d * d numbers.
    entries = archive.array("moments/factor" if triangular else "moments/scatter", (d * (d + 1) // 2,))
    accumulator = Accumulator.empty(d, triangular=triangular)
    accumulator.weight = archive.number("moments/weight")
    accumulator.product_error = archive.number("moments/scatter_error")
    accumulator.mean_hi[:], accumulator.mean_lo[:] = mean, archive.array("moments/mean_remainder", (d,))
    accumulator.scale[:] = archive.array("moments/gain", (d,))
    accumulator.rounded[:] = archive.array("moments/floating", (d,), "?")
    _require(
        accumulator.weight >= 0 and 0 <= accumulator.product_error < 1,
        "the weight or the scatter's error is out of range",
    )
    _require((np.frexp(accumulator.scale)[0] == 0.5).all(), "a gain is not a power of two")
    if "moments/product_errors" in archive.unread:
        errors = archive.array("moments/product_errors", (None, d))
        _require((errors >= 0).all(), "an error of the products is negative")
        accumulator.product_errors = ProductErrors(errors, 0, rows)
    if (triangle := accumulator.triangle) is not None:
        triangle[_upper(d)], accumulator.factor_error = entries, archive.number("moments/factor_error")
        accumulator.scatter[:] = np.einsum("ij,ij->j", triangle, triangle)
        in_range = np.isfinite(accumulator.scatter).all() and 0 <= accumulator.factor_error < 1
        _require(in_range and triangle.diagonal().min() >= 0, "the factor or its error is out of range")
        return accumulator
    accumulator.scatter[_upper(d)] = entries
    with np.errstate(over="ignore"):  # rounding can leave that of a constant column just below zero
        rounding = np.square(1e-3 * np.sqrt(accumulator.weight) * mean * accumulator.scale)
    _require((accumulator.scatter.diagonal() >= -rounding).all(), "a sum of squares is negative")
    return accumulator


def _moments_arrays(moments: MomentsState) -> dict[str, Any]:
    if moments.accumulator is None:
        return _arrays(moments, _EMPTY_MOMENTS)
    return _arrays(moments, MOMENTS_MEMBERS, moments.accumulator.d) | _accumulator_arrays(moments.accumulator)


def _read_moments(archive: Archive) -> Fields:
    moments = _read_fields(archive, _EMPTY_MOMENTS)
    _require((moments["halflife"] or 0) >= 0 and moments["rows"] >= 0, "the halflife or the number of rows is negative")
    if moments["rows"]:
        moments["accumulator"] = accumulator = _read_accumulator(archive, moments["rows"])
        moments |= _read_fields(archive, _OTHER_MOMENTS, d=accumulator.d)
        in_range = moments["count"] > 0 and moments["squared_weights"] >= 0
        _require(in_range, "the count or the sum of squared weights is out of range")
    return moments


def _read_gaps(archive: Archive) -> Fields:
    gaps = GapsState(**_read_fields(archive, GAPS_MEMBERS, **{"5": 5}))
    cells, weights, _, _, deviations = gaps.census
    sizes = cells, weights, deviations, gaps.cross.diagonal()
    _require(gaps.rows > 0 and gaps.weight > 0 and cells.any() and np.min(sizes) >= 0, "the sums of gaps are negative")
    return {"gaps": gaps, "names": gaps.names, **_read_fields(archive, _GAPS_LAYOUT, d=len(cells))}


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


def save_moments(path: Path, moments: MomentsState) -> None:
    _write(path, _MOMENTS, _moments_arrays(moments))


def load_moments(path: Path) -> Fields:
    with _reading(path, _MOMENTS) as archive:
        return _read_moments(archive)


def save_model(path: Path, settings: Settings, fit: FitState | None, moments: MomentsState) -> None:
    arrays = {_PARAMETERS.key: _encoded(settings, _PARAMETERS, 0)}
    if fit is not None:
        arrays |= _fit_arrays(fit)
    if moments.rows:
        arrays |= _moments_arrays(moments)
    if moments.gaps is not None:
        arrays |= _arrays(moments.gaps._replace(names=moments.names), GAPS_MEMBERS) | _arrays(moments, _GAPS_LAYOUT)
    _write(path, _MODEL, arrays)


def load_model(path: Path) -> tuple[Settings, Fields, Fields]:
    """The settings, the fit and the moments. Either of the last two may be empty."""
    with _reading(path, _MODEL) as archive:
        settings = _read_member(archive, _PARAMETERS, {})
        fit = _read_fit(archive) if "fit/components" in archive.unread else {}
        moments = _read_moments(archive) if "moments/rows" in archive.unread else {}
        if fit and moments:
            same = moments["rows"] and moments["accumulator"].d == len(fit["mean"]) and moments["names"] == fit["names"]
            _require(same, "the fit and the moments have different columns")
        if "gaps/rows" in archive.unread:
            gaps = _read_gaps(archive)
            columns = {(len(gaps["gaps"].cross), gaps["names"])}
            columns |= {(len(fit["mean"]), fit["names"])} if fit else set()
            columns |= {(moments["accumulator"].d, moments["names"])} if moments.get("rows") else set()
            _require(len(columns) == 1, "the sums of gaps have other columns than the rest")
            moments |= gaps
    return settings, fit, moments
