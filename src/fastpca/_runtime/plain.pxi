# The test that lets the shortest calls skip the search for the kind of their input.

def is_plain(value, /):
    """Whether this is an ndarray, and no subclass, of numbers that the kernels read."""
    return cnp.PyArray_CheckExact(value) and kind_of(<cnp.ndarray>value) >= 0
