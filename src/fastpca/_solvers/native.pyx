"""The compiled part of this folder, as one extension."""

cimport numpy as cnp

cnp.import_array()

include "settings.pxi"
include "covariance.pxi"
include "small.pxi"
include "gram.pxi"
include "precomputed.pxi"
