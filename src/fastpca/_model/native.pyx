"""The compiled part of this folder, as one extension."""

cimport numpy as cnp

cnp.import_array()

include "fitted.pxi"
include "stream.pxi"
