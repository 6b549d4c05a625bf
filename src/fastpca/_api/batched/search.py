"""Finding neighbours: by the kernels' own search in a few dimensions, and by SciPy's tree in more."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import TYPE_CHECKING

import numpy as np

from fastpca._api.batched.members import Members, listed_pca
from fastpca._linalg.batched import native
from fastpca._runtime.bfloat16 import widen_bfloat16
from fastpca._runtime.errors import check_finite
from fastpca._runtime.thread_limits import get_num_threads

if TYPE_CHECKING:
    from fastpca._linalg.batched.native import Options, Parts

_BLOCK_MEMBERS = 1 << 20  # indices that are held at a time
_FAR_EXPONENT = 480  # coordinates are scaled to about 2 ** this, so that squares neither overflow nor underflow
_REACH = 2.0**500  # a point this many times as far out as most is a no-data value, and must not set the scale


def _finite_rows(
    table: np.ndarray, name: str, origin: np.ndarray | None, invalid: str
) -> tuple[np.ndarray, np.ndarray]:
    """Their numbers, and their float64 coordinates."""
    if invalid != "nan":
        check_finite(table, name)
    table = widen_bfloat16(table)
    rows = np.flatnonzero(np.isfinite(table).all(axis=1))
    if origin is None:
        return rows, table[rows].astype(np.float64, copy=False)
    return rows, (table[rows].astype(np.longdouble) - origin).astype(np.float64)


def _searched_members(
    points: np.ndarray, queries: np.ndarray, nearest: int, radius: float, invalid: str
) -> Iterator[tuple[np.ndarray, Members]]:
    """Blocks of the finite queries' row numbers, each with its neighbourhoods."""
    from scipy.spatial import KDTree

    origin = native.search_origin(points)
    rows, data = _finite_rows(points, "points", origin, invalid)
    asked, places = (rows, data) if queries is points else _finite_rows(queries, "queries", origin, invalid)
    largest = max(max(table.max(initial=0), -table.min(initial=0)) for table in (data, places))
    usual = max(float(np.median(np.abs(data[:: len(data) // 999 + 1]))) if len(data) else 0, 1)
    largest = min(largest, usual * _REACH)
    scale = 2.0 ** min(_FAR_EXPONENT - int(np.frexp(largest)[1]), 1000)
    data *= scale
    if places is not data:
        places *= scale
    tree, reach, workers = KDTree(data), radius * scale, get_num_threads()
    rows = np.append(rows, -1)  # the tree pads with the number of its points

    sizes = np.full(len(places), nearest)
    if not nearest:
        sizes = tree.query_ball_point(places, reach, workers=workers, return_length=True)
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // _BLOCK_MEMBERS)) + 1
    for start, stop in pairwise([0, *cuts, len(places)]):
        block, offsets = places[start:stop], None
        if nearest:
            # The bound is exclusive, and is compared as a square.
            found = tree.query(block, nearest, distance_upper_bound=reach * (1 + 2**-52), workers=workers)[1]
            found = found.reshape(-1, nearest)
        else:
            lists = tree.query_ball_point(block, reach, workers=workers)
            found, offsets = np.fromiter(chain.from_iterable(lists), np.intp), np.cumsum([0, *map(len, lists)])
        yield asked[start:stop], Members(rows[found], offsets)


def search_pca(points: np.ndarray, queries: np.ndarray, nearest: int, radius: float, options: Options) -> Parts:
    """`queries` may be `points`. `nearest` is 0 to take all within the radius, which may be infinite."""
    if points.shape[1] <= native.SEARCHED_COLUMNS:
        return native.search_pca(points, queries, nearest, radius, options)
    no_items = listed_pca(points, Members(np.empty((0, 0), int), None), options)[:-1]
    parts: Parts = [
        part if part is None else np.full((len(queries), *part.shape[1:]), np.nan, part.dtype) for part in no_items
    ]
    parts[5][:] = 0
    for rows, members in _searched_members(points, queries, nearest, radius, options[5]):
        for whole, part in zip(parts, listed_pca(points, members, options), strict=False):
            if whole is not None:
                whole[rows] = part
    return parts
