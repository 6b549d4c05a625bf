"""The float64 kernels, built once for each instruction set. All eigenproblems are solved in float64."""

include "both_precisions.pxi"
include "accuracy/_all.pxi"
include "moments/_all.pxi"
include "eigen/_all.pxi"
include "svd/_all.pxi"
include "batched/_all.pxi"
include "sparse/_all.pxi"
