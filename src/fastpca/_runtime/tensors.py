"""Tensors of other libraries as arrays that share their memory, through DLPack."""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastpca._runtime.bfloat16 import BFLOAT16

# From dlpack.h: the devices whose memory the processor can read, and the codes of element types.
_HOST_DEVICES = (1, 3, 11)
_UNSIGNED, _BFLOAT, _LAST_NUMPY_CODE = 1, 4, 6
_TYPE_CODE_OFFSET = ctypes.sizeof(ctypes.c_void_p) + 12  # in a DLTensor: after the data, the device and `ndim`

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_tensor(value: Any) -> bool:
    """Arrow arrays speak DLPack too, but not of their nulls."""
    kind = type(value)
    return hasattr(kind, "__dlpack__") and not (isinstance(value, np.ndarray) or hasattr(kind, "__arrow_c_array__"))


def is_sparse_tensor(value: Any) -> bool:
    return hasattr(type(value), "to_sparse_coo") and "sparse" in str(value.layout)


def is_byte_float_tensor(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    return getattr(dtype, "is_floating_point", False) is True and getattr(dtype, "itemsize", 0) == 1


def check_device(tensor: Any, name: str) -> None:
    try:
        on_host = getattr(tensor, "is_cpu", False) or tensor.__dlpack_device__()[0] in _HOST_DEVICES
    except (BufferError, ValueError):  # a device that DLPack has no name for
        on_host = False
    if not on_host:
        device = getattr(tensor, "device", "another device")
        raise TypeError(f"{name} is a tensor on {device}; move it to the CPU first, as with {name}.cpu()")


class _Exported:
    """A tensor's DLPack capsule, in which bfloat16 is relabelled as the 16-bit integers that NumPy accepts."""

    def __init__(self, tensor: Any) -> None:
        self.capsule = tensor.__dlpack__()
        code = ctypes.c_uint8.from_address(_capsule_pointer(self.capsule, b"dltensor") + _TYPE_CODE_OFFSET)
        self.code = code.value
        if self.code == _BFLOAT:
            code.value = _UNSIGNED

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _HOST_DEVICES[0], 0


def tensor_array(tensor: Any, name: str) -> np.ndarray:
    """A view, except of floats of one byte, which are widened."""
    check_device(tensor, name)
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()
    if hasattr(tensor, "resolve_neg"):
        tensor = tensor.resolve_neg().resolve_conj()  # DLPack would drop a sign that is yet to be applied
    if is_byte_float_tensor(tensor):
        tensor = tensor.float()
    if hasattr(tensor, "__array__"):
        try:
            return np.asarray(tensor)  # which takes a fraction of DLPack's time
        except TypeError:
            pass
    exported = _Exported(tensor)
    if exported.code > _LAST_NUMPY_CODE:
        raise TypeError(f"{name} is a tensor of a type that cannot be read; convert it to float32")
    array = np.from_dlpack(exported)  # type: ignore[arg-type]
    return array.view(BFLOAT16) if exported.code == _BFLOAT else array


def writable_view(out: Any) -> np.ndarray:
    """The memory of a tensor that results are to be written to."""
    if getattr(out, "requires_grad", False):
        raise ValueError("out requires gradients, which would not follow the write; pass out.detach()")
    if is_sparse_tensor(out) or is_byte_float_tensor(out) or (hasattr(out, "is_neg") and out.is_neg()):
        raise TypeError("out must be a plain dense tensor of floats with at least 16 bits")
    array = tensor_array(out, "out")
    if array.flags.writeable or not hasattr(out, "copy_"):
        return array
    # NumPy takes this version of DLPack to be read-only, but a tensor that can be copied into is not.
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array)).view(array.dtype)
