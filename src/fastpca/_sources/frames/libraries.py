"""Which module reads a frame or a series. Each is imported when its library's first object is seen.

A reader of frames has these functions. It uses its library's own accessors, because a common layer over them adds
much to the time of a fit, and hides the chunks.

- `without_index(frame, wanted)` drops the columns that only hold a stored pandas index. It also gives the names if it
  had to list them, as the very tuple `wanted` if they are those.
- `column_names(frame)`.
- `uniform(frame)` gives an array or a `Joined` if all columns are of one plain type and the library converts them
  quicker than they can be taken one by one, and otherwise None. With any other frame that conversion would round large
  integers beside floats or nulls, and turn dates into numbers.
- `columns(frame, name)` lists each `Column`.
- `vectors(series, name)` gives the `Joined` of a series that holds a vector in each row, and otherwise None.
"""

from __future__ import annotations

import sys
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

# The library, its class, the reader, and whether the class is a frame and not a series.
_CLASSES = (
    ("pandas", "DataFrame", "pandas", True),
    ("pandas", "Series", "pandas", False),
    ("polars", "DataFrame", "polars", True),
    ("polars", "Series", "polars", False),
    ("pyarrow", "Table", "arrow", True),
    ("pyarrow", "RecordBatch", "arrow", True),
    ("pyarrow", "Array", "arrow", False),
    ("pyarrow", "ChunkedArray", "arrow", False),
)


def is_a(value: Any, module: str, name: str) -> bool:
    """An instance implies that its library is loaded, so nothing is imported to ask."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


@cache
def reader_of(library: str) -> Any:
    return import_module(f"{__package__}.{library}")


@lru_cache
def reader_for(kind: type) -> tuple[Any, bool]:
    """The reader of this class, or None, and whether the class is a frame."""
    for module, name, reader, is_frame in _CLASSES:
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return reader_of(reader), is_frame
    return None, False


@lru_cache
def speaks_only_arrow(kind: type) -> bool:
    """A table or column of any other library, such as a query's result, that Arrow's interface can take over."""
    exports = hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__")
    return exports and not (hasattr(kind, "__array__") or hasattr(kind, "__next__"))
