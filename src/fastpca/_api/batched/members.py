"""Items whose rows are listed by number: the forms that such lists come in, and their PCAs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastpca._api.batched.options import fit_large_items
from fastpca._linalg.batched import native
from fastpca._runtime.errors import BadValueError, check_finite
from fastpca._runtime.native import as_array
from fastpca._sources import is_sparse
from fastpca._sources.sparse import canonical_rows

if TYPE_CHECKING:
    from fastpca._linalg.batched.native import Options, Parts


class Members(NamedTuple):
    """Indices `(m, j)` and None, or all the indices in one row and the `m + 1` offsets into it."""

    indices: np.ndarray
    offsets: np.ndarray | None


def _is_ragged(neighbors: Any) -> bool:
    """As a query by radius answers: a 1-D object array of lists or arrays, or a list of them of different lengths."""
    boxed = type(neighbors) is np.ndarray and neighbors.dtype.kind == "O" and neighbors.ndim == 1
    if not (boxed or type(neighbors) is list) or not set(map(type, neighbors)) <= {list, np.ndarray}:
        return False
    return boxed or len(set(map(len, neighbors))) > 1


def _is_compressed(neighbors: Any) -> bool:
    """A tuple of two rows is `(indices, indptr)`, unless they can only be two neighbourhoods of one size."""
    if type(neighbors) is not tuple or len(neighbors) != 2 or any(np.ndim(part) != 1 for part in neighbors):
        return False
    indices, offsets = map(np.asarray, neighbors)
    return len(indices) != len(offsets) or _are_offsets(offsets, len(indices))


def _are_offsets(offsets: np.ndarray, size: int) -> bool:
    return bool(len(offsets) and offsets[0] == 0 and offsets[-1] == size and (offsets[1:] >= offsets[:-1]).all())


def _integers(value: Any, name: str) -> np.ndarray:
    array = as_array(value, name)
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} must hold integer indices, not {array.dtype}")
    return array


def listed_members(neighbors: Any, n: int) -> Members:
    if is_sparse(neighbors):
        if neighbors.ndim != 2 or neighbors.shape[1] != n:
            raise ValueError(f"neighbors must have a column for each of {n} points, not shape {neighbors.shape}")
        indptr, indices, _ = canonical_rows(neighbors, neighbors.shape, "neighbors")
        return Members(indices, indptr)
    offsets = None
    if _is_compressed(neighbors):
        neighbors, offsets = neighbors[0], _integers(neighbors[1], "indptr")
        if not _are_offsets(offsets, len(neighbors)):
            raise ValueError(
                f"in neighbors=(indices, indptr), indptr must rise from 0 to len(indices) = {len(neighbors)}"
            )
    elif _is_ragged(neighbors):
        offsets = np.cumsum([0, *map(len, neighbors)])
        neighbors = np.concatenate([row for row in neighbors if len(row)] or [np.empty(0, int)])
    indices = _integers(neighbors, "neighbors")
    if indices.ndim != (2 if offsets is None else 1):
        raise ValueError(f"neighbors must have shape (m, j), not {indices.shape}")
    return Members(indices, offsets)


def listed_pca(
    table: np.ndarray,
    members: Members,
    options: Options,
    name: str = "points",
    describe: Callable[[int], str] = "neighbourhood {}".format,
) -> Parts:
    """Errors call the table by `name`, and an item as `describe` does."""
    (indices, offsets), n, weights = members, len(table), options[1]

    def rows_of(item: int) -> np.ndarray:
        rows = indices[item] if offsets is None else indices[offsets[item] : offsets[item + 1]]
        rows = rows[(rows != -1) & (rows != n)]
        if len(outside := rows[(rows < 0) | (rows > n)]):
            raise ValueError(
                f"neighbors: {describe(item)} holds index {outside[0]}, which is out of range for {n} points "
                f"(-1 and {n} are padding)"
            )
        return rows

    def explain(item: int) -> None:
        rows = rows_of(item)
        try:
            check_finite(table[rows], name, None if weights is None else weights[rows])
        except BadValueError as error:
            _, found, (row, column), _ = error.args
            raise BadValueError(name, found, (int(rows[row]), column), f", in {describe(item)}") from None

    parts = native.listed_pca(table, indices, offsets, options, explain)
    fit_large_items(parts, table, options, rows_of, explain)
    return parts
