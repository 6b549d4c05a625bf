"""Rows from a Dask array. Tasks go to the chunks, and only their sums come back, through a tree."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial, reduce
from itertools import accumulate, pairwise
from math import isnan
from typing import Any, NamedTuple, TypeVar

import cloudpickle  # type: ignore[import]
import dask
import dask.array as da
import numpy as np
from dask.delayed import delayed
from dask.utils import parse_bytes

from fastpca._linalg.blocks import Block
from fastpca._linalg.sparse.rows import Centering, take_centering
from fastpca._runtime.bfloat16 import widen_bfloat16
from fastpca._runtime.convert import check_block_shape
from fastpca._runtime.errors import BadValueError
from fastpca._runtime.extras import import_extra
from fastpca._runtime.native import as_array
from fastpca._sources.base import Source, row_weights
from fastpca._sources.dense import check_table_shape
from fastpca._sources.leading import LeadingAxes
from fastpca._sources.sliced import block_source, gives_single

T = TypeVar("T")

_FAN_IN = 4  # fixed, so that the chunks alone decide the order of the sums
_GUESSED_ROWS = 1 << 17  # in a chunk of unknown size; it only guides the choice of solver


class _Job(NamedTuple):
    """What all chunks share. It is one key of the graph, so it travels to each worker once."""

    # A pickled function of a chunk's `Source`. Its arrays cannot change before a lazy result is computed, and they
    # arrive aligned, which those that Dask sends need not.
    run: bytes
    starts: np.ndarray  # each chunk's first row, and then the number of rows; NaN where unknown
    width: int
    single: bool
    gaps: bool
    weight: Any  # of every row, if they all have the same


@contextmanager
def _located(job: _Job, index: int) -> Iterator[None]:
    try:
        yield
    except BadValueError as error:
        name, found, place, note = error.args
        if name in ("X", "Z", "sample_weight"):
            if isnan(job.starts[index]):
                error.args = (name, found, place, f" of chunk {index}{note}")
            else:
                error.locate(int(job.starts[index]))
        raise


def _on_chunk(job: _Job, chunk: Any, weights: Any = None, block_id: tuple[int, ...] = (0,)) -> Any:
    if weights is not None and len(weights) != chunk.shape[0]:
        raise ValueError(
            f"chunk {block_id[0]} of sample_weight has {len(weights)} entries, but that of X has {chunk.shape[0]} "
            "rows; call compute_chunk_sizes() on both if their chunks differ"
        )
    with _located(job, block_id[0]):
        rows = job.starts[block_id[0] + 1] - job.starts[block_id[0]]
        shape = rows if isnan(rows) else int(rows), job.width
        source = block_source(chunk, shape, job.single, job.weight if weights is None else weights[:, 0], job.gaps)
        return pickle.loads(job.run)(source)


def _on_columns(job: bytes, own: bytes, chunk: Any) -> bytes:
    """`job` is what all chunks of columns share, and `own` is this one's columns and their centering."""
    (run, n, single, weights, gaps), (columns, centering) = pickle.loads(job), pickle.loads(own)
    try:
        return pickle.dumps(run(block_source(chunk, (n, len(columns)), single, weights, gaps), centering=centering), 5)
    except BadValueError as error:
        error.locate(0, columns)
        raise


def _map_columns(source: Source, centering: Centering, task: Any, height: int, dtype: Any, copy: bool) -> np.ndarray:
    out = np.empty((height, source.shape[1]), dtype)
    source.map_columns(task, out, centering, copy)
    return out


def _combine_columns(combine: Callable[[Any, Any], Any], *parts: bytes) -> bytes:
    return pickle.dumps(reduce(combine, map(pickle.loads, parts)), 5)


# Partial sums are kept as bytes. Combining works in place, and must not touch what Dask holds: after a worker dies,
# that is combined again. Bytes also tell the scheduler their true size.
def _summarise(source: Source, arguments: tuple[Any, ...]) -> bytes:
    return pickle.dumps((source.reduce(*arguments), source.shape[0], source.counted_rows()), 5)


def _combine(parts: Any, combine: Callable[[Any, Any], Any], **_: Any) -> bytes:
    if isinstance(parts, bytes):
        return parts
    first, *others = dask.core.flatten(parts)
    total, rows, counted = pickle.loads(first)
    for part, more_rows, more_counted in map(pickle.loads, others):
        total, rows, counted = combine(total, part), rows + more_rows, counted + more_counted
    return pickle.dumps((total, rows, counted), 5)


def _map(source: Source, task: Any, shape: tuple[int, ...], dtype: type, held: int) -> np.ndarray:
    out = source.map_rows(task, shape, np.empty((source.shape[0], *shape), dtype), held)
    return out if shape else out[:, None]


def _nothing(*_: Any) -> None:
    return None


def _with_sizes(array: da.Array) -> da.Array:
    """Costs a pass if sizes are unknown. Dask notes them in place, hence the copy."""
    return array.copy().compute_chunk_sizes() if isnan(array.size) else array


def _checked(chunk: Any, chunks: tuple[tuple[Any, ...], ...], block_id: tuple[int, ...] = ()) -> Any:
    check_block_shape(np.shape(chunk), tuple(sizes[index] for sizes, index in zip(chunks, block_id)), "X")
    return chunk


def _checking(array: da.Array) -> da.Array:
    """For before chunks are cut and joined, which could hide that one is not of its declared shape."""
    return array.map_blocks(partial(_checked, chunks=array.chunks), dtype=array.dtype, meta=array._meta)


def _joined_along(array: da.Array, axis: int) -> da.Array:
    """With one chunk along this axis."""
    if array.numblocks[axis] == 1:
        return array
    joined = max(array.chunks[1 - axis]) * array.shape[axis] * array.itemsize
    too_large = not isnan(array.size) and joined > parse_bytes(dask.config.get("array.chunk-size"))
    return _checking(array).rechunk({1 - axis: "auto", axis: -1} if too_large else {axis: -1}, method="tasks")


class DaskSource(Source):
    """Where the number of rows is unknown, `shape` holds a guess until the first pass has counted them."""

    remote = True

    def __init__(self, array: da.Array) -> None:
        if hasattr(array, "expr"):
            raise TypeError(
                "X is one of Dask's experimental array expressions, which lack operations that fastpca needs; set "
                'the option "array.query-planning" to False before importing dask.array'
            )
        self.single = gives_single(array.dtype)
        if array.ndim > 2:
            array = _with_sizes(array)
            self.leading = LeadingAxes.of(array.shape)
            array = _checking(array).reshape(-1, array.shape[-1])
        check_table_shape(array.shape)
        if isnan(array.shape[1]):
            array = _with_sizes(array)
            check_table_shape(array.shape)
        self.given, self.array = array, _joined_along(array, 1)
        self._weight: np.ndarray | None = None
        self._weights: da.Array | None = None
        n, d = array.shape
        self._counted = None if isnan(n) else int(n)
        self.shape = (_GUESSED_ROWS * array.numblocks[0] if isnan(n) else int(n), int(d))
        self.by_columns = n < d and array.numblocks[0] < array.numblocks[1]

    def set_weights(self, sample_weight: Any) -> None:
        self._counted = None
        weights = sample_weight.data if hasattr(sample_weight, "dims") else sample_weight  # a DataArray stays lazy
        if not isinstance(weights, da.Array) or weights.ndim == 0:
            weights = widen_bfloat16(as_array(weights, "sample_weight"))
        if weights.ndim == 0:
            self._weight = weights
            return
        if self.leading is not None:
            weights = self.leading.flatten(_with_sizes(weights))
        unknown = isnan(weights.size) and isnan(self.array.size)
        if not (unknown and weights.numblocks == self.array.numblocks[:1]):
            self.array, weights = _with_sizes(self.array), _with_sizes(weights)
            # A stand-in of the same shape and type lets the usual check run without computing anything.
            row_weights(np.broadcast_to(np.zeros((), weights.dtype), weights.shape), self.array.shape[0])
            if isinstance(weights, da.Array):
                weights = weights.rechunk(self.array.chunks[:1], method="tasks")
            else:
                weights = da.from_array(weights, self.array.chunks[:1], name=False)
            self.shape = (int(self.array.shape[0]), self.shape[1])
        self._weights = weights[:, None]

    @cached_property
    def weights(self) -> np.ndarray | None:  # type: ignore[override]
        """Gathers them, which only passes over the columns need."""
        if self._weights is not None:
            return as_array(self._weights, "sample_weight")[:, 0]
        return None if self._weight is None else np.broadcast_to(self._weight, self.shape[0])

    @property
    def weighted(self) -> bool:
        return self._weight is not None or self._weights is not None

    def counted_rows(self) -> int:
        if self._counted is None:
            self.reduce(_nothing, _nothing, 1)
        assert self._counted is not None
        return self._counted

    def read(self, rows: slice, columns: slice) -> Block:
        """Gathers the whole array. Rows up to the end of a guessed `shape` are those up to the true end."""
        stop = None if rows.stop >= self.shape[0] else rows.stop
        return as_array(self.array, "X", self.gaps)[rows.start : stop, columns]

    def _on_chunks(self, run: Callable[[Source], Any], **layout: Any) -> da.Array:
        starts = np.cumsum((0, *self.array.chunks[0]))
        job = _Job(cloudpickle.dumps(run), starts, self.shape[1], self.single, self.gaps, self._weight)
        weights = () if self._weights is None else (self._weights,)
        shared = delayed(job, traverse=False, pure=False)
        return da.map_blocks(_on_chunk, shared, self.array, *weights, **layout)

    def _compute(self, total: Any) -> Any:
        if self.progress:
            # The callback draws for Dask's local schedulers; on a cluster, `persist` returns futures at once.
            with import_extra("tqdm.dask", "progress").TqdmCallback(unit="task"):
                total = total.persist()
            if distributed := sys.modules.get("distributed"):
                for future in distributed.futures_of(total):
                    distributed.progress(future, scheduler=future.client.scheduler.address)
        return total.compute()

    def reduce(
        self,
        task: Callable[[Block, np.ndarray | None], T],
        combine: Callable[[T, T], T],
        width: int,
        held: int = 0,
        drop_unweighted: bool = False,
    ) -> T:
        run = partial(_summarise, arguments=(task, combine, width, held, drop_unweighted))
        meta = np.empty((0, 0), np.uint8)
        parts = self._on_chunks(run, chunks=(1, 1), meta=meta)
        merge = partial(_combine, combine=combine)
        tree = da.reduction(
            parts, merge, merge, 0, True, meta.dtype, _FAN_IN, name="fastpca-merge", concatenate=False, meta=meta
        )
        total, rows, self._counted = pickle.loads(self._compute(tree.to_delayed().item()))
        self.shape = (rows, self.shape[1])
        return total

    def map_rows(
        self, task: Callable[[Block, np.ndarray], Any], shape: tuple[int, ...], out: Any = None, held: int = 0
    ) -> da.Array:
        if out is not None:
            raise TypeError("out cannot be used with a Dask array, whose result is lazy; call its store or to_zarr")
        dtype = np.float32 if self.single else np.float64
        run = partial(_map, task=task, shape=shape, dtype=dtype, held=held)
        item = shape or (1,)
        meta = np.empty((0, *item), dtype)
        result = self._on_chunks(
            run, chunks=(self.array.chunks[0], *item), meta=meta, new_axis=[*range(2, 1 + len(item))] or None
        )
        result = result if shape else result[:, 0]
        return result if self.leading is None else self.leading.restore(result)

    @cached_property
    def _column_chunks(self) -> list[tuple[slice, Any]]:
        array = _joined_along(_with_sizes(self.given), 0)
        spans = pairwise(accumulate(array.chunks[1], initial=0))
        return [(slice(*span), chunk) for span, chunk in zip(spans, array.to_delayed()[0]) if span[0] < span[1]]

    def _on_column_chunks(self, run: Callable[..., Any], centering: Centering) -> list[Any]:
        n, weights = self.shape[0], self.weights
        self._counted = n if weights is None else int(np.count_nonzero(weights))
        job = delayed(cloudpickle.dumps((run, n, self.single, weights, self.gaps)), pure=False)
        task = delayed(_on_columns, pure=False)
        return [
            task(job, pickle.dumps((range(columns.start, columns.stop), take_centering(centering, columns))), chunk)
            for columns, chunk in self._column_chunks
        ]

    def reduce_columns(
        self,
        task: Callable[[Block, Centering], T],
        combine: Callable[[T, T], T],
        centering: Centering,
        copy: bool = False,
        drop_unweighted: bool = True,
    ) -> T:
        run = partial(Source.reduce_columns, task=task, combine=combine, copy=copy, drop_unweighted=drop_unweighted)
        parts, merge = self._on_column_chunks(run, centering), delayed(_combine_columns, pure=False)
        while len(parts) > 1:
            parts = [merge(combine, *parts[first : first + _FAN_IN]) for first in range(0, len(parts), _FAN_IN)]
        return pickle.loads(self._compute(parts[0]))

    def map_columns(
        self, task: Callable[[Block, Centering, np.ndarray], Any], out: np.ndarray, centering: Centering, copy: bool
    ) -> None:
        run = partial(_map_columns, task=task, height=len(out), dtype=out.dtype, copy=copy)
        parts = self._compute(delayed(self._on_column_chunks(run, centering), pure=False))
        for (columns, _), part in zip(self._column_chunks, parts):
            out[:, columns] = pickle.loads(part)
