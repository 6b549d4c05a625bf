# Vector types, and small operations on them.

include "vectors.pxi"
