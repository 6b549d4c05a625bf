"""PyArrow tables and record batches. See `libraries` for what each function does."""

from __future__ import annotations

import json
import re
from collections import deque
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fastpca._sources.base import COPIED_ELEMENTS
from fastpca._sources.frames.columns import (
    DOUBLE,
    Chunked,
    Column,
    Converted,
    Gapped,
    Joined,
    Part,
    are_long,
    column_title,
    is_stored_index,
    is_worth_copying,
    not_numbers,
)
from fastpca._sources.frames.objects import Title, ragged
from fastpca._sources.names import MANY_NAMES, REMEMBERED, Names

_PLAIN = {pa.from_numpy_dtype(dtype).id: dtype for dtype in map(np.dtype, "efdbhiqBHIQ")}  # NumPy can view these
_HAS_TENSORS = hasattr(pa.RecordBatch, "to_tensor")  # from PyArrow 16
_INDEX_COLUMNS = re.compile(rb'"index_columns":\s*(?=\[)')

_listed: deque[tuple[Any, Names]] = deque(maxlen=REMEMBERED)  # a schema and its names


def adopted(value: Any) -> Any:
    """Another library's table or column as PyArrow's, which shares its memory."""
    values = pa.chunked_array(value if hasattr(value, "__arrow_c_stream__") else [pa.array(value)])
    if not pa.types.is_struct(values.type):
        return values
    return pa.table(values.flatten(), [field.name for field in values.type])


def without_index(table: Any, wanted: Names | None) -> tuple[Any, Names | None]:
    """pandas' metadata also describes every column, so only the list of index columns is parsed."""
    schema = table.schema
    metadata = (schema.metadata or {}).get(b"pandas", b"")
    if found := _INDEX_COLUMNS.search(metadata):
        listed = json.JSONDecoder().raw_decode(metadata[found.end() :].decode())[0]
        stored = {label for label in listed if isinstance(label, str)}  # a range is described, and not stored
    elif schema.get_field_index("__index_level_0__") >= 0:
        stored = set(filter(is_stored_index, schema.names))
    else:
        stored = set()
    if not stored:
        return table, None
    return table.select([place for place, label in enumerate(column_names(table)) if label not in stored]), None


def column_names(table: Any) -> Names:
    """Many names that were listed lately come back as the same tuple."""
    schema = table.schema
    if len(schema) <= MANY_NAMES:
        return tuple(schema.names)
    for earlier, names in tuple(_listed):
        if earlier.equals(schema):
            return names
    names = tuple(schema.names)
    _listed.appendleft((schema, names))
    return names


def _array(table: Any, floats: bool) -> np.ndarray:
    batches = table.to_batches() if hasattr(table, "to_batches") else [table]
    if not batches or not table.num_rows:
        return np.empty((0, table.num_columns), _PLAIN[table.schema.types[0].id])
    batch = batches[0] if len(batches) == 1 else table.combine_chunks().to_batches()[0]
    return batch.to_tensor(null_to_nan=floats, row_major=False).to_numpy()


def uniform(table: Any) -> np.ndarray | Joined | None:
    n, d = table.num_rows, table.num_columns
    if d < 2 or not _HAS_TENSORS or not is_worth_copying(n, d, getattr(table.column(0), "num_chunks", 1)):
        return None
    kind, *others = table.schema.types
    dtype = _PLAIN.get(kind.id)
    if dtype is None or dtype.char == "e" or others.count(kind) < d - 1:
        return None
    floats = dtype.kind == "f"
    if not floats and any(values.null_count for values in table.columns):
        return None
    if n * d <= COPIED_ELEMENTS:
        return _array(table, floats)
    return Joined(lambda rows, columns: _array(table.select(range(d)[columns])[rows], floats), dtype, d)


def _slice(part: Any) -> Part:
    if pa.types.is_integer(part.type) and part.null_count:
        return Gapped(np.asarray(part.fill_null(0)), np.asarray(part.is_null()))
    if pa.types.is_decimal(part.type):
        part = part.cast(pa.string())  # the direct cast is not correctly rounded
    if not pa.types.is_floating(part.type) and (part.null_count or not pa.types.is_primitive(part.type)):
        part = part.cast(pa.float64(), safe=False)
    return np.asarray(part)


def _number_type(kind: Any) -> np.dtype | None:
    converted = pa.types.is_boolean(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind)
    return DOUBLE if converted else _PLAIN.get(kind.id)


def _vector_block(lists: Any, width: int, rows: slice, columns: slice) -> Part:
    part = lists[rows]
    entries = pa.chunked_array([chunk.flatten() for chunk in part.chunks], part.type.value_type)
    return Gapped.of_vectors(_slice(entries), np.asarray(part.is_null(), bool), width, columns)


def _extreme_lengths(lists: Any) -> tuple[int, ...]:
    lengths = (
        np.diff(lists.offsets.to_numpy()) if not lists.null_count else np.asarray(lists.drop_null().value_lengths())
    )
    return (int(lengths.min()), int(lengths.max())) if len(lengths) else ()


def _vectors(values: Any, title: Title) -> Joined | None:
    kind = getattr(values.type, "storage_type", values.type)  # as of a column of tensors
    if not (pa.types.is_fixed_size_list(kind) or pa.types.is_list(kind) or pa.types.is_large_list(kind)):
        return None
    dtype = _number_type(kind.value_type)
    if dtype is None:
        raise not_numbers(title(), values.type)
    chunks = [getattr(chunk, "storage", chunk) for chunk in getattr(values, "chunks", [values]) if len(chunk)]
    if pa.types.is_fixed_size_list(kind):
        width = kind.list_size
    else:
        lengths = {length for chunk in chunks for length in _extreme_lengths(chunk)}
        width = max(lengths, default=0)
        if len(lengths) > 1:
            raise ragged(title(), min(lengths), width)
    if chunks and width and kind.value_type.id in _PLAIN and not values.null_count:
        entries = [chunk.flatten() for chunk in chunks]
        if not any(part.null_count for part in entries):
            return Joined.of_views([part.to_numpy().reshape(-1, width) for part in entries])
    return Joined(partial(_vector_block, pa.chunked_array(chunks, kind), width), dtype, width)


def column(values: Any, title: Title) -> Column:
    kind = values.type
    if kind.id in _PLAIN and not values.null_count:
        count = getattr(values, "num_chunks", None)
        if count is None or count == 1:
            return (values.chunk(0) if count else values).to_numpy()
        if count and are_long(count, len(values)):
            return Chunked([chunk.to_numpy() for chunk in values.chunks])
    if (dtype := _number_type(kind)) is not None:
        return Converted(values, _slice, dtype)
    if (joined := _vectors(values, title)) is None:
        raise not_numbers(title(), kind)
    return joined


def columns(table: Any, name: str) -> list[Column]:
    return [
        column(values, partial(column_title, table, column_names, place, name))
        for place, values in enumerate(table.columns)
    ]


def vectors(values: Any, name: str) -> Joined | None:
    return _vectors(values, lambda: name)
