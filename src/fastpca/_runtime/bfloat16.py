"""bfloat16, for which NumPy has no type of its own."""

from __future__ import annotations

import numpy as np

# `bits.view(BFLOAT16)` marks 16-bit words as bfloat16. NumPy refuses to compute with it, so it cannot misread them.
BFLOAT16 = np.dtype([("bfloat16", "V2")])


def is_bfloat16(dtype: np.dtype) -> bool:
    """True for `BFLOAT16` and for the type of ml_dtypes."""
    return dtype.kind == "V" and (dtype.type.__name__ == "bfloat16" or dtype == BFLOAT16)


def widen_bfloat16(array: np.ndarray) -> np.ndarray:
    """An array that NumPy can compute with: a float32 copy of bfloat16, and any other as it is."""
    if not is_bfloat16(array.dtype):
        return array
    words = array.view(np.dtype(np.uint16).newbyteorder(array.dtype.byteorder))
    return np.asarray(np.left_shift(words, 16, dtype=np.uint32)).view(np.float32)
