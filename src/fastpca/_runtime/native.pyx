"""The compiled part of this folder, as one extension."""

cimport numpy as cnp

cnp.import_array()

include "platform_externs.pxi"
include "thread_pool.pxi"
include "dispatch.pxi"
include "arrays.pxi"
