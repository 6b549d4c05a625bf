"""Iterators of batches, which can be read only once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, MappingView, Set
from itertools import repeat, zip_longest
from typing import Any

import numpy as np

from fastpca._runtime.errors import BadValueError
from fastpca._runtime.extras import import_extra

_ENDED = object()


def is_stream(value: Any) -> bool:
    """An iterator, or an iterable that is no array or container, such as a data loader."""
    kind = type(value)
    if hasattr(kind, "__getitem__") and not hasattr(kind, "__next__"):
        return False
    is_array = hasattr(kind, "__array__") or hasattr(kind, "shape")
    return isinstance(value, Iterable) and not (is_array or isinstance(value, Set | MappingView))


def for_each_batch(stream: Iterable[Any], sample_weight: Any, add: Callable[[Any, Any], None], progress: bool) -> None:
    """`add(batch, its weights)` for each batch. The weights are one number, or a stream as well."""
    pairs: Iterator[tuple[Any, Any]]
    if is_stream(sample_weight):
        pairs = zip_longest(stream, sample_weight, fillvalue=_ENDED)
    elif sample_weight is None or (not isinstance(sample_weight, list | tuple) and np.ndim(sample_weight) == 0):
        pairs = zip(stream, repeat(sample_weight))
    else:
        raise TypeError("for an iterator of batches, sample_weight must be an iterator of each batch's weights")
    if progress:
        pairs = import_extra("tqdm.auto", "progress").tqdm(pairs, unit="batch")
    for index, (batch, weights) in enumerate(pairs):
        if batch is _ENDED or weights is _ENDED:
            raise ValueError(f"X and sample_weight must have as many batches, but one of them ends after {index}")
        try:
            add(batch, weights)
        except BadValueError as error:
            error.args = (*error.args[:3], f" of batch {index}{error.args[3]}")
            raise
        except (TypeError, ValueError) as error:
            error.add_note(f"in batch {index} of X")
            raise
