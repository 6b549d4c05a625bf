"""The slow half of turning an argument into an array of real numbers: all that is not a plain ndarray."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastpca._runtime.errors import BadValueError, first_index

_UNREAL_NUMBERS = (complex, np.complexfloating, np.timedelta64)
_KIND_NAMES = {
    "c": "complex numbers",
    "U": "strings",
    "S": "strings",
    "T": "strings",
    "M": "dates",
    "m": "durations",
    "V": "records",
}


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    from numbers import Number

    for kind in set(map(type, array.flat)):
        if kind is type(None) or kind.__name__ == "NAType":
            missing = np.frompyfunc(lambda cell, kind=kind: type(cell) is kind, 1, 1)(array)
            array = np.where(missing.astype(bool), np.nan, array)
        elif issubclass(kind, (list, tuple, np.ndarray)):
            raise ValueError(f"{name} has a sequence in a cell; rows of one length can be joined with np.stack")
        elif not issubclass(kind, (Number, np.bool_)) or issubclass(kind, _UNREAL_NUMBERS):
            raise TypeError(f"{name} must hold real numbers, not {kind.__name__}")
    if all(isinstance(cell, int | np.integer) and abs(int(cell)) < 2**63 for cell in array.flat):
        return array.astype(np.int64)
    try:
        return array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds a number that is too large for float64") from None


def has_masked_rows(rows: list[Any] | tuple[Any, ...]) -> bool:
    """`np.asarray` would drop their masks. Asking by attribute spares the import of `np.ma`."""
    return any(hasattr(kind, "recordmask") for kind in set(map(type, rows)))


def to_real_array(value: Any, name: str, masked_as_nan: bool) -> np.ndarray:
    if isinstance(value, list | tuple) and has_masked_rows(value):
        value = np.ma.array(value)
    elif hasattr(type(value), "__dask_graph__"):
        value = value.compute()  # its own conversion drops the masks of its chunks
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        masked = np.ma.getmask(value)
        value = to_real_array(np.ma.getdata(value), name, False)
        if not masked.any():
            return value
        if masked_as_nan:
            return np.where(masked, np.nan, value)
        raise BadValueError(name, "a masked (missing) value", first_index(np.atleast_1d(masked)))
    if hasattr(value, "tocsr"):
        raise TypeError(f"{name} must be a dense array here, not a sparse matrix")
    try:
        array = np.asanyarray(value)
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError(f"{name} is ragged: its rows are not all of one length") from None
    if hasattr(array, "mask"):  # as from a netCDF variable
        return to_real_array(array, name, masked_as_nan)
    array = np.asarray(array)
    if array.dtype.kind == "O":
        if array.ndim == 0:
            raise TypeError(f"{name} must be an array of real numbers, not {type(value).__name__}")
        return _from_objects(array, name)
    if array.dtype.kind not in "biuf":
        found = _KIND_NAMES.get(array.dtype.kind, "values")
        raise TypeError(f"{name} must hold real numbers, not {found} (dtype {array.dtype})")
    return array
