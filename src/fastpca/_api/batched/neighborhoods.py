"""The PCA of the neighbourhood of each point."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fastpca._api.batched.members import listed_members, listed_pca
from fastpca._api.batched.options import check_options, name_column, vectors_like_rows, whole_table
from fastpca._api.batched.result import PCAResult, new_result
from fastpca._api.batched.search import search_pca
from fastpca._linalg.batched import native
from fastpca._runtime.checks import check_integer, check_positive
from fastpca._runtime.errors import BadValueError
from fastpca._sources import names_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def local_pca(
    points: ArrayLike,
    neighbors: Any = None,
    n_components: int | None = None,
    *,
    n_neighbors: int | None = None,
    radius: float | None = None,
    queries: ArrayLike | None = None,
    viewpoint: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    center: bool = True,
    ddof: float = 1,
    invalid: Literal["raise", "nan"] = "raise",
) -> PCAResult:
    """The PCA of each neighbourhood of `points (n, d)`; the other options and the result are as for `batch_pca`.

    With `n_neighbors`, `radius` or both (the nearest within the radius), the neighbours of each point are found
    exactly, the point included; or those of each row of `queries (m, d)`. Weights play no part in the search. With
    `invalid="nan"`, a point that holds NaN or infinity is nobody's neighbour, and its own result is NaN.

    Otherwise `neighbors` lists them: an `(m, j)` integer array, as a k-d tree returns it, in which `-1` and
    `len(points)` are padding; lists of indices, as a query by radius returns them; a tuple `(indices, indptr)`; or a
    SciPy sparse graph whose stored entries in row i are the members of neighbourhood i.

    `viewpoint`, of shape `(d,)` or `(m, d)`, turns each last axis towards it, as seen from the query point or, with
    `neighbors`, from the mean. A neighbourhood with too few points for a variance gives NaN axes and variances.
    """
    if (neighbors is None) == (n_neighbors is None and radius is None):
        raise ValueError("give either neighbors, or n_neighbors, radius or both to have them found")
    if neighbors is not None and queries is not None:
        raise ValueError("queries says where to search, so it needs n_neighbors or radius in place of neighbors")
    table = whole_table(points, "points", invalid == "nan")
    n, d = table.shape
    options = check_options(points, table, n_components, sample_weight, standardize, center, ddof, invalid)
    target = None if viewpoint is None else vectors_like_rows(viewpoint, "viewpoint", points, d)
    nearest = 0 if n_neighbors is None else check_integer(n_neighbors, "n_neighbors", 1, n, "len(points)")
    reach = inf if radius is None else check_positive(radius, "radius")
    places = table if queries is None else whole_table(queries, "queries", invalid == "nan", names_of(points))
    if places.shape[1] != d:
        raise ValueError(f"queries must have {d} columns, like the points, but has shape {places.shape}")
    try:
        if neighbors is None:
            result = new_result(search_pca(table, places, nearest, reach, options))
        else:
            result = new_result(listed_pca(table, listed_members(neighbors, n), options))
            places = result.mean
    except BadValueError as error:
        name_column(error, points)
        raise
    if target is not None:
        if target.shape[:-1] not in ((), (1,), (len(places),)):
            raise ValueError(f"viewpoint must be one point or one for each of {len(places)} items, not {len(target)}")
        last = result.components.shape[1] - 1
        native.face_targets(result.components, last, np.broadcast_to(target, places.shape), places)
    return result
