"""Pairwise covariance and correlation: each entry from the rows that have both of its columns.

A table's entries come from sums about the columns' means. Where a pair's own rows have far less scatter than its
columns, those sums have cancelled, and that pair is measured again by itself. So are all pairs of small tables.
"""

from __future__ import annotations

from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from fastpca._linalg.blocks import gives_float32
from fastpca._linalg.gaps import native
from fastpca._linalg.gaps.census import Census, raise_unusable
from fastpca._linalg.gaps.pairs import PairMoments, PairSums
from fastpca._runtime.errors import check_memory, warn_overflow
from fastpca._solvers.gaps.table import GappedTable
from fastpca._sources import Source

_SMALL_PRODUCTS = 1_000_000  # up to this many rows times pairs, measuring each pair by itself is as quick
_LEAST_SHARE = 1e-4  # of its column's scatter or weight; with less, a pair's could be off by 1e-11
_WEIGHT_ROUNDING = 1e-6  # as in `enough_rows`
_LONG_ROWS, _SAMPLED_ROWS = 8192, 128
_LARGEST_SUM = 1e60  # of squares in the sample's units; more would leave no room for _HEADROOM
_HEADROOM = 300  # as an exponent; it keeps a pair's squares from underflow beside an outlier in other rows
_PAIRS_AT_ONCE = 1 << 15  # of a stack; their moments stay in the cache


class Request(NamedTuple):
    ddof: float
    min_periods: float
    correlation: bool

    def counts(self, weight: np.ndarray) -> np.ndarray:
        """Whether pairs of this weight have an entry."""
        least = max(self.min_periods, self.ddof + 1 if self.ddof else 0)
        return (weight > 0) & (weight >= least * (1 - _WEIGHT_ROUNDING))

    def entries(self, weight: np.ndarray, cross: np.ndarray, squares: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """`squares` and `scales` have a line for each column of the pairs."""
        with np.errstate(all="ignore"):
            if self.correlation:
                entries = (cross / (np.sqrt(squares[0]) * np.sqrt(squares[1]))).clip(-1, 1)
            else:
                exponents = np.frexp(scales)[1]
                entries = np.ldexp(cross / (weight - self.ddof), 2 - exponents[0] - exponents[1])
        entries[~self.counts(weight)] = np.nan
        return entries

    def write(self, entries: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> None:
        if self.correlation:
            entries = np.where((pairs[0] == pairs[1]) & ~np.isnan(entries), 1.0, entries)
        with np.errstate(over="ignore"):
            out[..., pairs[0], pairs[1]] = out[..., pairs[1], pairs[0]] = entries
        if np.isinf(out).any():
            warn_overflow("covariance")


def is_small(n: int, d: int) -> bool:
    return (n + 50) * d * (d + 8) <= 2 * _SMALL_PRODUCTS


def _all_pairs(d: int) -> np.ndarray:
    return np.array(np.triu_indices(d))


def of_long_table(source: Source, sentinel: float, request: Request) -> np.ndarray | None:
    """Spares the pass for the census, because that of a sample gives shifts and scales that serve as well.

    None if the sample has no gaps, or has columns of unknown size, or if the other rows overflow.
    """
    if source.table is None or source.weighted or source.shape[0] < _LONG_ROWS:
        return None
    try:
        sample = Census.of_block(source.table[:: source.shape[0] // _SAMPLED_ROWS], None, sentinel)
    except ValueError:
        return None
    if not (sample.has_gaps and sample.deviation.all()):
        return None
    table = GappedTable(source, sentinel, sample)
    with np.errstate(all="ignore"):
        sums, squares = table.pair_sums()
    return _of_sums(table, request, sums, squares) if sums.cross.trace() < _LARGEST_SUM else None


def of_table(table: GappedTable, request: Request) -> np.ndarray:
    return _of_sums(table, request, *table.pair_sums())


def _of_sums(table: GappedTable, request: Request, sums: PairSums, raw_squares: np.ndarray) -> np.ndarray:
    census = table.census
    pairs = _all_pairs(census.d)
    places = pairs[::-1] * census.d + pairs  # for each column of a pair, its sum over the other's rows
    weight, totals = sums.weights.take(places[0]), sums.sums.take(places)
    means = np.divide(totals, weight, out=np.zeros_like(totals), where=weight > 0)
    cross, squares = sums.cross.take(places[0]) - means[0] * totals[1], raw_squares.take(places) - means * totals

    least_weight = _LEAST_SHARE * sums.weights.diagonal()[pairs[0]]
    cancelled = (squares < _LEAST_SHARE * sums.cross.diagonal()[pairs]).any(axis=0) | (weight < least_weight)
    slack = _WEIGHT_ROUNDING * least_weight if table.source.weighted else 0  # counts of rows are exact
    doubted = np.flatnonzero(cancelled & request.counts(weight + slack))
    scales = census.scale[pairs]
    if len(doubted):
        raised = np.minimum(census.scale, 2.0 ** (1000 - _HEADROOM)) * 2.0**_HEADROOM
        scales[:, doubted] = raised[pairs[:, doubted]]
        task = partial(PairMoments.of_block, sentinel=table.sentinel, scale=raised, pairs=pairs[:, doubted])
        again = table.reduce(task, PairMoments.merge, len(doubted) // census.d + 1, census.d)
        weight[doubted], cross[doubted], squares[:, doubted] = again.weight, again.cross, again.squares

    out = np.empty((census.d, census.d), np.float32 if table.source.single else np.float64)
    request.write(request.entries(weight, cross, squares, scales), pairs, out)
    return out


def of_stack(
    stack: np.ndarray, weights: np.ndarray | None, sentinel: float, request: Request, raises: bool
) -> np.ndarray:
    """Of a small table, or a stack of them. Unless it `raises`, an item that holds a bad value is all NaN."""
    *leading, _, d = stack.shape
    check_memory(8.0 * prod(leading) * d * d, f"a result of shape {(*leading, d, d)}")
    out, pairs = np.empty((*leading, d, d), np.float32 if gives_float32(stack) else np.float64), _all_pairs(d)
    step = max(_PAIRS_AT_ONCE // pairs.shape[1], 16)
    flat = out.reshape(-1, d, d)
    for start in range(0, len(flat), step):
        items = slice(start, min(start + step, len(flat)))
        lines, scales, states = native.pair_moments(stack, weights, sentinel, None, pairs, start, items.stop - start)
        if raises and (states != native.USABLE).any():
            item = tuple(map(int, np.unravel_index(start + np.argmax(states != native.USABLE), leading)))
            raise_unusable(stack[item], None if weights is None else weights[item], item)
        moments = PairMoments.of_lines(lines.swapaxes(0, 1))
        request.write(request.entries(*moments[:3], scales[:, pairs].swapaxes(0, 1)), pairs, flat[items])
    return out
