"""The slow half of turning an argument into an array of real numbers: all that is not a plain ndarray."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastpca._runtime.bfloat16 import is_bfloat16, widen_bfloat16
from fastpca._runtime.errors import BadValueError, first_index
from fastpca._runtime.tensors import is_sparse_tensor, is_tensor, tensor_array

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
    return any(issubclass(kind, np.ndarray) and hasattr(kind, "mask") for kind in set(map(type, rows)))


def is_masked(value: Any) -> bool:
    """An array with a mask, of NumPy's kind or astropy's. An array of records may have a field of that name."""
    return isinstance(value, np.ndarray) and hasattr(type(value), "mask")


def is_foreign_number(dtype: np.dtype) -> bool:
    """A type that another library has added to NumPy, such as a float of one byte, and that float32 can hold."""
    return dtype.isbuiltin == 2 and np.can_cast(dtype, np.float32)


def check_block_shape(found: tuple[int, ...], declared: tuple[Any, ...], name: str) -> None:
    """A declared size is NaN if it is not known."""
    if len(found) != len(declared) or any(size == size and size != real for size, real in zip(declared, found)):
        raise ValueError(
            f"a block of {name} has shape {tuple(found)}, but was declared to have shape {tuple(declared)}; if it "
            "comes from Dask's map_blocks, give that the right chunks"
        )


def _unmasked(value: Any, name: str, masked_as_nan: bool) -> np.ndarray:
    array, mask = to_real_array(np.asarray(value), name, False), np.asarray(value.mask)
    if not mask.any():
        return array
    if masked_as_nan:
        return np.where(mask, np.nan, widen_bfloat16(array))
    raise BadValueError(name, "a masked (missing) value", first_index(np.atleast_1d(mask)))


def _any_array(value: Any, name: str) -> np.ndarray:
    """Of whatever type, and with its mask if it has one."""
    if isinstance(value, list | tuple) and has_masked_rows(value):
        return np.ma.array([np.ma.array(np.asarray(row), mask=row.mask) if is_masked(row) else row for row in value])
    if isinstance(value, list | tuple) and value and is_tensor(value[0]):
        value = [widen_bfloat16(to_real_array(row, name, False)) for row in value]
    if hasattr(type(value), "__dask_graph__"):
        declared, value = getattr(value, "shape", None), value.compute()  # `np.asarray` would drop its chunks' masks
        if isinstance(value, np.ndarray) and declared is not None:
            check_block_shape(value.shape, declared, name)
    if hasattr(value, "tocsr") or is_sparse_tensor(value):
        raise TypeError(f"{name} must be a dense array here, not a sparse matrix")
    if is_tensor(value):
        return tensor_array(value, name)
    if hasattr(type(value), "obs_names"):
        raise TypeError(f"{name} is an {type(value).__name__}; pass its matrix .X, or one of its layers")
    if hasattr(type(value), "__next__"):
        raise TypeError(f"{name} is an iterator, which only fit, partial_fit and Moments.update take")
    try:
        return np.asanyarray(value)
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError(f"{name} is ragged: its rows are not all of one length") from None


def to_real_array(value: Any, name: str, masked_as_nan: bool) -> np.ndarray:
    array = value if isinstance(value, np.ndarray) else _any_array(value, name)
    if is_masked(array):
        return _unmasked(array, name, masked_as_nan)
    array = np.asarray(array)
    if is_bfloat16(array.dtype):
        return array
    if is_foreign_number(array.dtype):
        return array.astype(np.float32)
    if array.dtype.kind == "O":
        if array.ndim == 0:
            raise TypeError(f"{name} must be an array of real numbers, not {type(value).__name__}")
        return _from_objects(array, name)
    if array.dtype.kind not in "biuf" or array.dtype.isbuiltin == 2:
        found = _KIND_NAMES.get(array.dtype.kind, "values")
        remedy = "; a table of records must be a 1-D NumPy array" if array.dtype.names else ""
        raise TypeError(f"{name} must hold real numbers, not {found} (dtype {array.dtype}){remedy}")
    return array
