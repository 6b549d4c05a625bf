"""Importing this makes `covariance`, `eigh`, `eigvalsh`, `project` and `reconstruct` callable inside Numba's `njit`.

The compiled code calls `fastpca.cython_api` by the names of its functions and holds no address, so it can be cached.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fastpca._api import functions
from fastpca._linalg.batched.native import EighResult
from fastpca._runtime.extras import import_extra

import_extra("numba", "numba")

from llvmlite import binding, ir  # noqa: E402
from numba import types  # noqa: E402
from numba.core import cgutils  # noqa: E402
from numba.core.errors import TypingError  # noqa: E402
from numba.extending import get_cython_function_address, intrinsic, overload, register_jitable  # noqa: E402

__all__: list[str] = []

_OK, _BAD_ARGUMENT, _SMALL_WORKSPACE, _NOT_FINITE, _NOT_SYMMETRIC, _NOT_CONVERGED = range(6)
_STACK_BYTES = 16 * 1024  # The smallest problems use this much of the stack, and so need no query and no allocation.
_ARGUMENT_TYPES = {"p": types.uintp, "n": types.intp, "d": types.float64}


def _bind(name: str, result: Any, arguments: str) -> Any:
    """Each letter is an argument: p for a pointer, n for a size and d for a double."""
    binding.add_symbol(f"fastpca_{name}", get_cython_function_address("fastpca.cython_api", name))
    return types.ExternalFunction(f"fastpca_{name}", result(*(_ARGUMENT_TYPES[letter] for letter in arguments)))


def _bind_both(name: str, arguments: str) -> dict[type, Any]:
    return {
        real: _bind(f"{name}_{suffix}", types.intc, arguments + "pn")
        for real, suffix in [(np.float64, "f64"), (np.float32, "f32")]
    }


_COVARIANCE = _bind_both("covariance", "pnnnpdpp")
_EIGH_BATCH = _bind_both("eigh_batch", "pnnnpp")
_PROJECT = _bind_both("project", "pnnnpnpp")
_RECONSTRUCT = _bind_both("reconstruct", "pnnnpnpp")
_covariance_workspace = _bind("covariance_workspace", types.intp, "n")
_eigh_workspace = _bind("eigh_workspace", types.intp, "n")
_eigh_batch_workspace = _bind("eigh_batch_workspace", types.intp, "n")
_project_workspace = _bind("project_workspace", types.intp, "nnn")
_reconstruct_workspace = _bind("reconstruct_workspace", types.intp, "nnn")


@intrinsic
def _stack_workspace(typing_context: Any) -> Any:
    """The address of `_STACK_BYTES` in the caller's frame."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        memory = cgutils.alloca_once(builder, ir.IntType(8), size=_STACK_BYTES)
        return builder.ptrtoint(memory, context.get_value_type(types.uintp))

    return types.uintp(), generate


@intrinsic
def _keep_alive(typing_context: Any, arrays: Any) -> Any:
    """Numba frees an array after its last use, which would otherwise be the taking of its address."""
    return types.none(arrays), lambda context, builder, signature, arguments: context.get_dummy_value()


@register_jitable
def _check(status: int) -> None:
    if status == _OK:
        return
    if status == _NOT_FINITE:
        raise ValueError("an input has NaN, infinity or a negative weight, or a result is too large for its type")
    if status == _NOT_SYMMETRIC:
        raise ValueError('A is not symmetric; pass UPLO="L" or "U" to read one triangle')
    if status == _NOT_CONVERGED:
        raise np.linalg.LinAlgError("the eigensolver did not converge")
    if status == _BAD_ARGUMENT:
        raise ValueError("an array has no columns, or ddof is negative or not finite")
    raise ValueError("X has too few rows for this ddof")


def _is_absent(argument: Any) -> bool:
    return argument is None or isinstance(argument, (types.NoneType, types.Omitted))


def _result_type(array: Any, name: str, least_ndim: int, most_ndim: int) -> type:
    """Also checks the type of an argument."""
    if not (isinstance(array, types.Array) and isinstance(array.dtype, (types.Float, types.Integer, types.Boolean))):
        raise TypingError(f"{name} must be an array of real numbers, not {array}")
    if not least_ndim <= array.ndim <= most_ndim:
        raise TypingError(f"inside Numba, {name} cannot have {array.ndim} dimensions")
    return np.float32 if array.dtype == types.float32 else np.float64


def _contiguous(array: Any, real: Any) -> Any:
    """`array` in C order and of type `real`. None becomes an empty array. Only for compiled code."""


@overload(_contiguous, jit_options={"forceinline": True})
def _contiguous_for(array, real):
    if _is_absent(array):
        return lambda array, real: np.empty(0, real)
    if array.layout == "C" and array.dtype == real.dtype:
        return lambda array, real: array
    return lambda array, real: np.ascontiguousarray(array).astype(real)


@overload(functions.covariance)
def _covariance(X, sample_weight=None, ddof=1):
    real, weighted = _result_type(X, "X", 2, 2), not _is_absent(sample_weight)
    if weighted:
        _result_type(sample_weight, "sample_weight", 1, 1)
    # Weights have the type of the table, and float32 ones could be out of range.
    working = np.float64 if weighted and sample_weight.dtype != types.float32 else real
    call = _COVARIANCE[working]

    def covariance(X, sample_weight=None, ddof=1):
        x, (n, d) = _contiguous(X, working), X.shape
        weights = _contiguous(sample_weight, working)
        if weighted and len(weights) != n:
            raise ValueError("sample_weight must have one entry for each row")
        out, work = np.empty((d, d), working), np.empty(max(_covariance_workspace(d), 0), np.uint8)
        at_weights = weights.ctypes.data if weighted else np.uintp(0)
        status = call(x.ctypes.data, n, d, d, at_weights, ddof, 0, out.ctypes.data, work.ctypes.data, work.size)
        _keep_alive((x, weights, work))
        _check(status)
        return _contiguous(out, real)

    return covariance


def _mirrored(a: Any, UPLO: Any) -> Any:
    """The contiguous matrices `a`, as `UPLO` says to read them. Only for compiled code."""


@overload(_mirrored, jit_options={"forceinline": True})
def _mirrored_for(a, UPLO):
    if _is_absent(UPLO):
        return lambda a, UPLO: a

    def mirrored(a, UPLO):
        lower = UPLO == "L" or UPLO == "l"
        if not (lower or UPLO == "U" or UPLO == "u"):
            raise ValueError('UPLO must be "L", "U" or None')
        result, d = a.copy(), a.shape[-1]
        for matrix in result.reshape((a.size // (d * d), d, d)):
            for i in range(d):
                for j in range(i):
                    matrix[i, j] = matrix[j, i] = matrix[i, j] if lower else matrix[j, i]
        return result

    return mirrored


def _eigensolver(A: Any, with_vectors: bool) -> Callable[..., Any]:
    real = _result_type(A, "A", 2, 32)
    call = _EIGH_BATCH[real]

    @register_jitable(forceinline=True)
    def solve(a, k, values, at_vectors):
        d, count = a.shape[-1], values.size // k
        status = call(a.ctypes.data, count, d, k, values.ctypes.data, at_vectors, _stack_workspace(), _STACK_BYTES)
        if status == _SMALL_WORKSPACE:
            work = np.empty(_eigh_workspace(d) if count == 1 else _eigh_batch_workspace(d), np.uint8)
            status = call(a.ctypes.data, count, d, k, values.ctypes.data, at_vectors, work.ctypes.data, work.size)
            _keep_alive(work)
        _keep_alive(a)
        _check(status)

    def eigh(A, UPLO=None, top=None):
        k = _count_of(A, top)
        values, vectors = np.empty(A.shape[:-2] + (k,), real), np.empty(A.shape[:-1] + (k,), real)
        solve(_mirrored(_contiguous(A, real), UPLO), k, values, vectors.ctypes.data)
        return EighResult(values, vectors)

    def eigvalsh(A, UPLO=None, top=None):
        k = _count_of(A, top)
        values = np.empty(A.shape[:-2] + (k,), real)
        solve(_mirrored(_contiguous(A, real), UPLO), k, values, np.uintp(0))
        return values

    return eigh if with_vectors else eigvalsh


@register_jitable(forceinline=True)
def _count_of(A: np.ndarray, top: int | None) -> int:
    if A.shape[-1] != A.shape[-2]:
        raise ValueError("A must be a square matrix or a stack of them")
    count = A.shape[-1] if top is None else top
    if not 1 <= count <= A.shape[-1]:
        raise ValueError("top must be from 1 to the order of A, which may not be empty")
    return count


@overload(functions.eigh)
def _eigh(A, UPLO=None, top=None):
    return _eigensolver(A, True)


@overload(functions.eigvalsh)
def _eigvalsh(A, UPLO=None, top=None):
    return _eigensolver(A, False)


def _affine_map(rows: Any, components: Any, mean: Any, projects: bool) -> Callable[..., Any]:
    real, centred = _result_type(rows, "X" if projects else "Z", 1, 2), not _is_absent(mean)
    _result_type(components, "components", 2, 2)
    if centred:
        _result_type(mean, "mean", 1, 1)
    call = (_PROJECT if projects else _RECONSTRUCT)[real]
    workspace = _project_workspace if projects else _reconstruct_workspace

    @register_jitable
    def apply(rows, components, mean):
        source, basis, shift = _contiguous(rows, real), _contiguous(components, real), _contiguous(mean, np.float64)
        k, d = basis.shape
        if source.shape[-1] != (d if projects else k) or (centred and len(shift) != d):
            raise ValueError("the rows, the components and the mean must agree in their numbers of columns")
        n = len(source) if source.ndim == 2 else 1
        out = np.empty(source.shape[:-1] + (k if projects else d,), real)
        work = np.empty(max(workspace(n, d, k), 0), np.uint8)
        at_mean, at_work = shift.ctypes.data if centred else np.uintp(0), work.ctypes.data
        status = call(source.ctypes.data, n, d, d, basis.ctypes.data, k, at_mean, out.ctypes.data, at_work, work.size)
        _keep_alive((source, basis, shift, work))
        _check(status)
        return out

    return apply


@overload(functions.project)
def _project(X, components, mean=None):
    apply = _affine_map(X, components, mean, True)
    return lambda X, components, mean=None: apply(X, components, mean)


@overload(functions.reconstruct)
def _reconstruct(Z, components, mean=None):
    apply = _affine_map(Z, components, mean, False)
    return lambda Z, components, mean=None: apply(Z, components, mean)
