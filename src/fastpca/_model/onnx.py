"""A fitted model as ONNX operators, for skl2onnx."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastpca._model.fitted import Fitted


def add_transform(fitted: Fitted, scope: Any, operator: Any, container: Any) -> None:
    """The mean is subtracted before the product, which keeps the digits of data far from zero."""
    from onnx.helper import np_dtype_to_tensor_dtype
    from skl2onnx.algebra import onnx_ops
    from skl2onnx.common.data_types import DoubleTensorType

    if fitted.settings.missing != "raise":
        raise ValueError("the ONNX form of a model cannot complete rows with gaps; convert one fitted without missing=")
    rows, version = operator.inputs[0], container.target_opset
    dtype = np.dtype(np.float64 if isinstance(rows.type, DoubleTensorType) else np.float32)
    rows = onnx_ops.OnnxCast(rows, to=np_dtype_to_tensor_dtype(dtype), op_version=version)
    if fitted.bounds is not None:
        low, high = fitted.bounds.astype(dtype)
        rows = onnx_ops.OnnxMin(onnx_ops.OnnxMax(rows, low, op_version=version), high, op_version=version)
    matrix, mean = fitted.linear_map(), fitted.mean.astype(dtype)
    offset = ((mean - fitted.mean) - fitted.mean_lo) @ matrix  # for what rounding left of the mean
    scores = onnx_ops.OnnxMatMul(
        onnx_ops.OnnxSub(rows, mean, op_version=version), matrix.astype(dtype), op_version=version
    )
    result = onnx_ops.OnnxAdd(scores, offset.astype(dtype), op_version=version, output_names=operator.outputs[:1])
    result.add_to(scope, container)


def set_output_type(width: int, operator: Any) -> None:
    from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

    rows = operator.inputs[0]
    kind = DoubleTensorType if isinstance(rows.type, DoubleTensorType) else FloatTensorType
    operator.outputs[0].type = kind([rows.get_first_dimension(), width])
