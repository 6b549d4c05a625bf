# Reading tables of any element type and layout into panels.

include "elements.pxi"
include "gather.pxi"
include "shift_scale.pxi"
include "panel.pxi"
include "pack.pxi"
include "transpose.pxi"
include "prefetch.pxi"
