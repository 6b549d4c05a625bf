# The scatter and Gram matrices of centred rows.

from fastpca._kernels.abi.syrk cimport *

include "syrk.pxi"
include "product_errors.pxi"
include "syrk_column_major.pxi"
include "syrk_short_rows.pxi"
include "centered_columns.pxi"
include "scatter.pxi"
include "gram.pxi"

cdef SyrkKernels _syrk_kernels
_syrk_kernels.scatter = <Kernel>scatter
_syrk_kernels.gram = <Kernel>gram
tables["syrk"] = PyCapsule_New(&_syrk_kernels, NULL, NULL)
