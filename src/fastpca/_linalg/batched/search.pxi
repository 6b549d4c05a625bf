# Runs the search for neighbours: a tree of the points, one that orders the queries, and then their PCAs.

from fastpca._runtime.errors import check_finite

cimport numpy as cnp
from libc.math cimport log2

from fastpca._kernels.abi.base cimport no_weights
from fastpca._kernels.abi.neighbors cimport SPACE, Box, NeighborKernels, Point, NeighborSearch, Tree, leaf_count

cdef const NeighborKernels* neighbor_kernels = <NeighborKernels*>kernel_table("neighbors", False)

SEARCHED_COLUMNS = SPACE


cdef class _KDTree:
    """Owns the memory of a `Tree`."""

    cdef Tree tree
    cdef cnp.ndarray points, boxes

    def __cinit__(self, cnp.ndarray table, cnp.ndarray weights, origin):
        cdef Py_ssize_t c, n = len(table)
        self.points = new_matrix(n, sizeof(Point) // sizeof(double))
        self.boxes = new_matrix(2 * leaf_count(n), sizeof(Box) // sizeof(double))
        self.tree.points, self.tree.boxes = <Point*>doubles(self.points), <Box*>doubles(self.boxes)
        self.tree.table, self.tree.weights = table_of(table), no_weights() if weights is None else column_in(weights)
        for c in range(self.tree.table.cols):
            self.tree.origin[c] = 0 if origin is None else origin[c]
        call(neighbor_kernels.build_tree, &self.tree, 3 * n * log2(n + 1))

    cdef bad_rows(self):
        return self.points.view(np.intp)[self.tree.count :, SPACE]


def search_origin(cnp.ndarray points):
    """Whole numbers amid the points if float64 cannot hold their type, or else None."""
    if points.itemsize < 8 or (points.itemsize == 8 and points.dtype.kind == "f") or not len(points):
        return None
    sample = np.nan_to_num(points[:: len(points) // 99 + 1].astype(np.float64), posinf=0, neginf=0)
    return np.rint(np.sort(sample, axis=0)[len(sample) // 2])


def search_pca(cnp.ndarray points, cnp.ndarray queries, Py_ssize_t nearest, double radius, tuple options):
    """`queries` may be `points`. `nearest` is 0 to take all within the radius, which may be infinite."""
    cdef StackJob job
    _start_pca(&job, points, options, SPACE, "d")
    parts = _new_parts(&job, queries, 1, True)
    origin = search_origin(points)
    cdef _KDTree tree = _KDTree(points, options[1], origin)
    cdef _KDTree order = tree if queries is points else _KDTree(queries, None, origin)
    if not job.keep_going and tree.tree.count < len(points):
        check_finite(points, "points")
        raise_out_of_range()
    if order.tree.count < len(queries):
        if not job.keep_going:
            check_finite(queries, "queries")
            raise_out_of_range()
        for part in parts[:5]:
            if part is not None:
                part[order.bad_rows()] = np.nan
        parts[5][order.bad_rows()] = 0
    cdef NeighborSearch search = NeighborSearch(&tree.tree, &order.tree, nearest, radius)
    job.search, job.items, job.usual_rows = &search, span(0, order.tree.count), 0
    # The size of a ball is not known. A high guess keeps the tasks short, so that they balance and Ctrl-C is noticed.
    cdef double each = 200 + 10 * nearest if nearest else 4000
    return _finish(&job, run_stack(neighbor_kernels.search_pca, &job, each), parts, None)
