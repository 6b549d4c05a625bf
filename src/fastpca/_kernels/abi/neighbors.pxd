# What the kernels in ../neighbors take and return.

from fastpca._kernels.abi.base cimport Column, Kernel, Table

cdef enum:
    SPACE = 3  # the most coordinates that the search takes; points with fewer get zeros
    LEAF_POINTS = 8

cdef struct Point:
    double at[SPACE]
    Py_ssize_t row

cdef struct Box:
    double low[SPACE]
    double high[SPACE]
    double weight  # of its points if they all coincide, or else -1

# A balanced k-d tree. The node over leaves a to b - 1 is cut before leaf m = (a + b) // 2, and the bounding boxes of
# its halves are boxes[2 * m] and boxes[2 * m + 1]. The root's is boxes[0].
cdef struct Tree:
    Table table
    Column weights
    double origin[SPACE]  # taken off every point, so that wide integers keep their differences
    Point* points  # one for each row: the finite ones in the order of the leaves, then the rest
    Box* boxes
    Py_ssize_t count  # of finite points

cdef struct NeighborSearch:
    const Tree* points
    const Tree* queries
    Py_ssize_t nearest  # how many neighbours to keep, or 0 for all within the radius
    double radius

cdef struct NeighborKernels:
    Kernel build_tree, search_pca


cdef inline Py_ssize_t leaf_count(Py_ssize_t points) noexcept nogil:
    return max((points + LEAF_POINTS - 1) // LEAF_POINTS, 1)
