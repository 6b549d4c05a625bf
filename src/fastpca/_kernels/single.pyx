"""The float32 kernels, built once for each instruction set."""

include "both_precisions.pxi"
include "integer/_all.pxi"
include "eigen/order_and_signs.pxi"
include "eigen/back_transform.pxi"
include "quantized/_all.pxi"
