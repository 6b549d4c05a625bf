"""Rows from a Dask array. Tasks go to the chunks, and only their sums come back, through a tree."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import isnan
from typing import Any, NamedTuple, TypeVar

import cloudpickle  # type: ignore[import]
import dask
import dask.array as da
import numpy as np
from dask.delayed import delayed
from dask.utils import parse_bytes

from fastpca._linalg.blocks import Block
from fastpca._runtime.errors import BadValueError
from fastpca._runtime.extras import import_extra
from fastpca._runtime.native import as_array, is_single
from fastpca._sources import as_source
from fastpca._sources.base import Source, row_weights
from fastpca._sources.dense import check_table_shape

T = TypeVar("T")

_FAN_IN = 4  # fixed, so that the chunks alone decide the order of the sums
_GUESSED_ROWS = 1 << 17  # in a chunk of unknown size; it only guides the choice of solver


class _Job(NamedTuple):
    """What all chunks share. It is one key of the graph, so it travels to each worker once."""

    # A pickled function of a chunk's `Source`. Its arrays cannot change before a lazy result is computed, and they
    # arrive aligned, which those that Dask sends need not.
    run: bytes
    starts: np.ndarray  # each chunk's first row, or NaN
    weight: Any = None  # of every row, if they all have the same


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
        return pickle.loads(job.run)(as_source(chunk, job.weight if weights is None else weights[:, 0]))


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
    return source.map_rows(task, shape, np.empty((source.shape[0], *shape), dtype), held)


def _nothing(*_: Any) -> None:
    return None


def _with_sizes(array: da.Array) -> da.Array:
    """Costs a pass if sizes are unknown. Dask notes them in place, hence the copy."""
    return array.copy().compute_chunk_sizes() if isnan(array.size) else array


def _whole_rows(array: da.Array) -> da.Array:
    if array.numblocks[1] == 1:
        return array
    joined = max(array.chunks[0]) * array.shape[1] * array.itemsize
    too_large = not isnan(array.size) and joined > parse_bytes(dask.config.get("array.chunk-size"))
    return array.rechunk({0: "auto", 1: -1} if too_large else {1: -1}, method="tasks")


class DaskSource(Source):
    """Where the number of rows is unknown, `shape` holds a guess until the first pass has counted them."""

    remote = True

    def __init__(self, array: da.Array, sample_weight: Any = None) -> None:
        check_table_shape(array.shape)
        self.single = is_single(as_array(np.empty(0, array.dtype), "X"))
        if isnan(array.shape[1]):
            array = _with_sizes(array)
            check_table_shape(array.shape)
        self.array = _whole_rows(array)
        self._weight: np.ndarray | None = None
        self._weights: da.Array | None = None
        if sample_weight is not None:
            self._attach(sample_weight)
        n, d = self.array.shape
        self._counted = None if isnan(n) or self.weighted else int(n)
        self.shape = (_GUESSED_ROWS * self.array.numblocks[0] if isnan(n) else int(n), int(d))

    def _attach(self, weights: Any) -> None:
        if not isinstance(weights, da.Array) or weights.ndim == 0:
            weights = as_array(weights, "sample_weight")
        if weights.ndim == 0:
            self._weight = weights
            return
        unknown = isnan(weights.size) and isnan(self.array.size)
        if not (unknown and weights.numblocks == self.array.numblocks[:1]):
            self.array, weights = _with_sizes(self.array), _with_sizes(weights)
            # A stand-in of the same shape and type lets the usual check run without computing anything.
            row_weights(np.broadcast_to(np.zeros((), weights.dtype), weights.shape), self.array.shape[0])
            if isinstance(weights, da.Array):
                weights = weights.rechunk(self.array.chunks[:1], method="tasks")
            else:
                weights = da.from_array(weights, self.array.chunks[:1], name=False)
        self._weights = weights[:, None]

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
        return as_array(self.array.compute()[rows.start : stop, columns], "X")

    def _on_chunks(self, run: Callable[[Source], Any], **layout: Any) -> da.Array:
        job = _Job(cloudpickle.dumps(run), np.cumsum((0, *self.array.chunks[0][:-1])), self._weight)
        weights = () if self._weights is None else (self._weights,)
        shared = delayed(job, traverse=False, pure=False)
        return da.map_blocks(_on_chunk, shared, self.array, *weights, token="fastpca", **layout)

    def _compute(self, total: Any) -> bytes:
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
        meta = np.empty((0, *shape), dtype)
        return self._on_chunks(run, chunks=(self.array.chunks[0], *shape), drop_axis=() if shape else 1, meta=meta)
