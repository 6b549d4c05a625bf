# Tables with missing cells: their columns' moments, pairwise moments, and the E-step of EM.

from libc.math cimport log

from fastpca._kernels.abi.gaps cimport *

include "cells.pxi"
include "census.pxi"
include "mean_fill.pxi"
include "row_panel.pxi"
include "panel_products.pxi"
include "pair_sums.pxi"
include "pair_moments.pxi"
include "gram_correction.pxi"
include "patterns.pxi"
include "lane_inverse.pxi"
include "gram_schmidt_fallback.pxi"
include "precision_step.pxi"
include "loadings_step.pxi"

cdef GapKernels _gap_kernels
_gap_kernels.census = <Kernel>take_census
_gap_kernels.merge_census = merge_census
_gap_kernels.fill = <Kernel>fill_gaps
_gap_kernels.pair_sums = <Kernel>pair_sums
_gap_kernels.pair_moments = <Kernel>pair_moments
_gap_kernels.gram_correction = <Kernel>gram_correction
_gap_kernels.add_gram_correction = add_gram_correction
_gap_kernels.expect_by_precision = <Kernel>expect_by_precision
_gap_kernels.expect_by_loadings = <Kernel>expect_by_loadings
tables["gaps"] = PyCapsule_New(&_gap_kernels, NULL, NULL)
