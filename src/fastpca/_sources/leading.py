"""Arrays of shape `(..., d)`, whose leading axes are read as one axis of rows."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from fastpca._runtime.errors import BadValueError


class LeadingAxes(NamedTuple):
    shape: tuple[int, ...]
    order: tuple[int, ...]  # in which the rows run through the axes, slowest first

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> LeadingAxes | None:
        """Of an array of this shape, in C order. None for a table."""
        return cls(tuple(shape[:-1]), tuple(range(len(shape) - 1))) if len(shape) > 2 else None

    def flatten(self, weights: Any) -> Any:
        """One weight for each row, from a number or from an array with these axes."""
        if weights.ndim == 0:
            return weights
        if weights.shape not in (self.shape, (prod(self.shape),)):
            raise ValueError(f"sample_weight must have one entry for each row, shape {self.shape}, not {weights.shape}")
        return weights.reshape(self.shape).transpose(self.order).reshape(-1)

    def restore(self, result: Any) -> Any:
        """A view of one result for each row, with these axes in place of its first."""
        stacked = result.reshape((*(self.shape[axis] for axis in self.order), *result.shape[1:]))
        return stacked.transpose((*np.argsort(self.order).tolist(), *range(len(self.order), stacked.ndim)))

    def locate(self, error: BadValueError) -> None:
        if not self.shape:  # a single row
            return
        name, found, (row, *column), note = error.args
        place = np.unravel_index(row, [self.shape[axis] for axis in self.order])
        *item, row = (int(place[position]) for position in np.argsort(self.order))
        error.args = (name, found, (row, *column), note)
        error.locate_in_stack(tuple(item))


def boxes(shape: tuple[int, ...], start: int, stop: int) -> Iterator[tuple[slice, ...]]:
    """The fewest boxes of an array that hold its entries from `start` to `stop` in C order."""
    inner = prod(shape[1:])
    while start < stop:
        first, offset = divmod(start, inner)
        whole = 0 if offset else (stop - start) // inner
        if whole:
            yield slice(first, first + whole), *(slice(0, size) for size in shape[1:])
            start += whole * inner
        else:
            end = min(stop - first * inner, inner)
            for box in boxes(shape[1:], offset, end):
                yield slice(first, first + 1), *box
            start += end - offset


def box_shape(box: tuple[slice, ...]) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)
