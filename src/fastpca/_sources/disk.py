"""Rows from arrays in files, such as HDF5, Zarr and netCDF. A pass reads and unpacks each stored chunk once."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from math import prod
from typing import Any

import numpy as np

from fastpca._linalg.blocks import Block
from fastpca._runtime.convert import check_block_shape
from fastpca._runtime.errors import BadValueError
from fastpca._sources.base import ALL, COPIED_ELEMENTS, Source
from fastpca._sources.leading import box_shape
from fastpca._sources.sliced import SlicedSource
from fastpca._sources.sparse import is_sparse, read_sparse

Box = tuple[slice, slice]

_HELD_ELEMENTS = 4 * COPIED_ELEMENTS  # of several chunks; more are held in a temporary file
_SAMPLED_ROWS = 64  # from each of a few places, to tell how full a sparse matrix is


def read_disk(array: Any, order: list[int] | None = None) -> np.ndarray | Source:
    form = getattr(array, "format", None)
    if form == "csc":  # any of its rows has entries all through the file
        matrix = array[:, :]
        check_block_shape(matrix.shape, array.shape, "X")
        return read_sparse(matrix, "X")
    return SparseDiskSource(array) if form == "csr" else DiskSource(array, order)


def _chunk_sizes(array: Any) -> Sequence[int | Sequence[int]] | None:
    """For each axis, the size of its chunks or a list of their sizes. None if any part can be read on its own."""
    if hasattr(type(array), "read_chunk_sizes"):  # Zarr, where `chunks` raises unless they are all alike
        return array.read_chunk_sizes
    if hasattr(array, "encoding") and hasattr(array, "dims") and not array.chunks:  # a variable of xarray
        sizes = array.encoding.get("preferred_chunks") or {}
        return [size if isinstance(size := sizes.get(axis, 1), int) else 1 for axis in array.dims]
    sizes = array.chunking() if hasattr(type(array), "chunking") else getattr(array, "chunks", None)
    return sizes if isinstance(sizes, list | tuple) and len(sizes) == len(array.shape) else None


def _borders(sizes: int | Sequence[int], length: int, unit: int = 1) -> Sequence[int]:
    """Where chunks begin and end along an axis whose entries are `unit` rows each. The last may lie beyond it."""
    if isinstance(sizes, Sequence):
        return [unit * border for border in accumulate(sizes, initial=0)]
    size = max(int(sizes), 1) * max(unit, 1)
    return range(0, length * unit + size, size)


class _Spilled:
    """Tiles of a table in a temporary file, from which any part is quick to read."""

    def __init__(self, tiles: Iterator[tuple[Box, np.ndarray]]) -> None:
        import tempfile
        import weakref

        self.file = tempfile.TemporaryFile()
        weakref.finalize(self, self.file.close)
        self.tiles: list[tuple[Box, np.dtype, int]] = []
        for box, tile in tiles:
            self.tiles.append((box, tile.dtype, self.file.tell()))
            self.file.write(np.ascontiguousarray(tile).view(np.uint8).data)
        self.file.flush()
        self.dtype = np.result_type(*{dtype for _, dtype, _ in self.tiles})

    def __getitem__(self, wanted: Box) -> np.ndarray:
        # The file is mapped anew each time, so that its pages do not pile up in this process.
        stored, block = np.memmap(self.file, mode="r"), np.empty(box_shape(wanted), self.dtype)
        for box, dtype, offset in self.tiles:
            shared = [slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, wanted)]
            if all(part.start < part.stop for part in shared):
                tile = np.ndarray(box_shape(box), dtype, stored, offset)
                block[_within(shared, wanted)] = tile[_within(shared, box)]
        return block


def _within(box: Sequence[slice], outer: Box) -> Any:
    return tuple(slice(part.start - whole.start, part.stop - whole.start) for part, whole in zip(box, outer))


def _has_room(size: int) -> bool:
    import shutil
    import tempfile

    return 2 * size < shutil.disk_usage(tempfile.gettempdir()).free


class DiskSource(SlicedSource):
    """Whole chunks are read, and held for as long as blocks are cut from them."""

    def __init__(self, array: Any, order: list[int] | None = None) -> None:
        super().__init__(array, array.dtype, order)
        sizes, shape = _chunk_sizes(array), array.shape
        self.borders: tuple[Sequence[int], Sequence[int]] | None = None
        if sizes is not None and self.shape[0]:
            self.borders = _borders(sizes[0], shape[0], prod(shape[1:-1])), _borders(sizes[-1], shape[-1])
            rows, columns = self._whole_chunks((slice(0, 1), slice(0, 1)))
            if self.leading is not None and rows.stop * columns.stop > _HELD_ELEMENTS:
                self.borders = None  # these rows lie in many chunks along the axes between
            else:
                band, stripe = rows.stop * self.shape[1], self.shape[0] * columns.stop
                self.by_columns = band > max(_HELD_ELEMENTS, stripe)
        self.held: tuple[Box, np.ndarray | _Spilled] | None = None

    def slices(self, axis: int, step: int) -> Iterator[slice]:
        """Each is some whole chunks, or lies within one."""
        if self.borders is None:
            return super().slices(axis, step)
        return self._aligned(self.borders[axis], slice(0, self.shape[axis]), step)

    @staticmethod
    def _aligned(borders: Sequence[int], span: slice, step: int, split: bool = True) -> Iterator[slice]:
        start = span.start
        while start < span.stop:
            place = bisect_right(borders, start)
            stop = min(borders[place], start + step) if split else borders[place]
            if borders[place - 1] == start:
                stop = max(stop, borders[bisect_right(borders, start + step) - 1])
            yield slice(start, min(stop, span.stop))
            start = stop

    def _whole_chunks(self, box: Box) -> Box:
        assert self.borders is not None
        rows, columns = (
            slice(borders[bisect_right(borders, part.start) - 1], min(borders[bisect_left(borders, part.stop)], size))
            for part, borders, size in zip(box, self.borders, self.shape)
        )
        return rows, columns

    def _fetch(self, box: Box, wanted: Box) -> np.ndarray:
        try:
            return np.asarray(super().read_stored(*box))
        except BadValueError as error:
            error.locate(box[0].start - wanted[0].start, range(box[1].start - wanted[1].start, self.shape[1]))
            raise

    def _tiles(self, box: Box) -> list[Box]:
        """Groups of whole chunks that cover `box`, each small enough to hold if a chunk is."""
        assert self.borders is not None
        rows = list(self._aligned(self.borders[0], box[0], max(COPIED_ELEMENTS // box_shape(box)[1], 1), False))
        step = max(_HELD_ELEMENTS // max(box_shape(tuple(rows))), 1)
        return list(product(rows, self._aligned(self.borders[1], box[1], step, False)))

    def read_stored(self, rows: slice, columns: slice) -> Block:
        wanted = rows, columns
        if self.borders is None:
            return super().read_stored(rows, columns)
        if self.held is None or any(a.start < b.start or a.stop > b.stop for a, b in zip(wanted, self.held[0])):
            self.held, box = None, self._whole_chunks(wanted)
            size = prod(box_shape(box))
            if size <= max(_HELD_ELEMENTS, prod(box_shape(wanted))) or len(tiles := self._tiles(box)) == 1:
                self.held = box, self._fetch(box, wanted)
            elif _has_room(8 * size):
                self.held = box, _Spilled((tile, self._fetch(tile, wanted)) for tile in tiles)
            else:
                return super().read_stored(rows, columns)
        box, held = self.held
        return held[wanted] if isinstance(held, _Spilled) else held[_within(wanted, box)]


class SparseDiskSource(SlicedSource):
    """Compressed rows, which are read as SciPy matrices."""

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix, matrix.dtype)
        n, d = self.shape
        samples = [matrix[start : start + _SAMPLED_ROWS] for start in range(0, n, max(n // 4, _SAMPLED_ROWS))]
        if not all(map(is_sparse, samples)):
            raise TypeError("X has the format 'csr', but its rows are not read as a sparse matrix")
        rows = sum(sample.shape[0] for sample in samples)
        self.fill = min(max(sum(sample.nnz for sample in samples), rows, 1) / max(rows * d, 1), 0.99)
        self.whole: Source | None = None

    def read(self, rows: slice, columns: slice) -> Block:
        if columns == ALL and self.whole is None:
            return super().read(rows, columns)
        # Some columns cost as much to read as all, so a table that is wanted by columns is read once.
        self.whole = self.whole or self.block(slice(0, self.shape[0]), slice(0, self.shape[1]))
        return self.whole.read(rows, columns)
