"""Moments of pairs of columns, each over the rows that have both."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastpca._linalg.blocks import Block
from fastpca._linalg.gaps import native
from fastpca._linalg.gaps.census import Census, as_dense
from fastpca._linalg.moments.native import Accumulator


def sum_pairs(block: Block, weights: np.ndarray | None, sentinel: float, census: Census) -> np.ndarray:
    """The kernel's sums. They may be added up over the blocks of the table that the census is of."""
    centering = census.mean_hi, census.mean_lo, census.scale
    return native.pair_sums(as_dense(block), weights, sentinel, centering, _is_mostly_gaps(census))


def _is_mostly_gaps(census: Census) -> np.ndarray:
    return 2 * census.cells < census.rows


class PairSums(NamedTuple):
    """With y the cells less the census' means, times its scales, entry (j, i) is a sum over the rows that have both.

    Each sum is off by a few roundings of its columns' totals, however small it is itself.
    """

    census: Census
    cross: np.ndarray  # of w y_i y_j
    sums: np.ndarray  # of w y_i
    weights: np.ndarray  # of w

    @staticmethod
    def of(census: Census, summed: np.ndarray) -> tuple[PairSums, np.ndarray]:
        """From the total of `sum_pairs`, which is overwritten. The second result is the sums of w y_i^2."""
        d = census.d
        upper, listed = np.triu(summed[0, :d, :d]), summed[1:, :d, :d]
        np.subtract(summed[1:, d:, :d], listed, out=listed, where=~_is_mostly_gaps(census)[:, None])
        return PairSums(census, upper + np.triu(upper, 1).T, listed[0], listed[2]), listed[1]

    def take(self, columns: np.ndarray) -> PairSums:
        square = np.ix_(columns, columns)
        return PairSums(self.census.take(columns), self.cross[square], self.sums[square], self.weights[square])

    def _about(self, census: Census) -> PairSums:
        """The same rows, with the means and scales of a census that includes them."""
        own, scale = self.census, census.scale
        gain = np.divide(scale, own.scale, out=np.zeros(own.d), where=own.deviation > 0)
        shift = np.where(own.cells > 0, (own.mean_hi - census.mean_hi) + (own.mean_lo - census.mean_lo), 0) * scale
        sums, shifted = self.sums * gain, self.weights * shift
        moved = (sums + 0.5 * shifted) * shift[:, None]
        return PairSums(census, self.cross * gain * gain[:, None] + (moved + moved.T), sums + shifted, self.weights)

    def merge(self, other: PairSums) -> PairSums:
        """New sums of the rows of both."""
        census = self.census.merge(other.census)
        first, second = self._about(census), other._about(census)
        return PairSums(census, first.cross + second.cross, first.sums + second.sums, first.weights + second.weights)

    def filled(self, complete: Accumulator | None) -> Accumulator:
        """The moments of these rows and of some `complete` ones, once each gap has the mean of its column over all."""
        if complete is None:
            return self.census.accumulator(self.cross)
        d, weight = complete.d, self.census.total_weight
        deviation = np.sqrt(complete.scatter.diagonal().clip(min=0) / complete.weight) / complete.scale
        columns = [np.ones(d), np.full(d, complete.weight), complete.mean_hi, complete.mean_lo, deviation]
        census = self.census.merge(Census.of_columns(np.array(columns), 1, complete.weight))
        about = self._about(census)
        offset = about.sums.diagonal() / weight
        accumulator = census.accumulator(about.cross - weight * np.outer(offset, offset))
        accumulator.weight = weight
        accumulator.mean_lo[:] += offset / census.scale
        return complete.copy().merge(accumulator).whole()


class PairMoments(NamedTuple):
    """Of a list of pairs, about each pair's own means. The last three fields have a line for each of its columns."""

    weight: np.ndarray
    cross: np.ndarray
    squares: np.ndarray
    pivots: np.ndarray  # a mean is its pivot plus its offset
    offsets: np.ndarray

    @staticmethod
    def of_lines(lines: np.ndarray) -> PairMoments:
        """From those of `PairLine` in abi/gaps.pxd, along the first axis."""
        return PairMoments(lines[0], lines[1], lines[2:4], lines[4:6], lines[6:8])

    @staticmethod
    def of_block(
        block: Block, weights: np.ndarray | None, sentinel: float, scale: np.ndarray, pairs: np.ndarray
    ) -> PairMoments:
        return PairMoments.of_lines(native.pair_moments(as_dense(block), weights, sentinel, scale, pairs)[0][0])

    def merge(self, other: PairMoments) -> PairMoments:
        weight = self.weight + other.weight
        share = np.divide(other.weight, weight, out=np.zeros_like(weight), where=weight > 0)
        pivots = np.where(self.weight > 0, self.pivots, other.pivots)
        apart = (other.pivots - pivots) + (other.offsets - self.offsets)
        weighted = apart * (self.weight * share)
        cross, squares = (
            self.cross + other.cross + weighted[0] * apart[1],
            self.squares + other.squares + weighted * apart,
        )
        return PairMoments(weight, cross, squares, pivots, self.offsets + apart * share)
