"""Seeded tables that are assembled from the kinds of column that real data has. It needs only NumPy."""

from typing import NamedTuple

import numpy as np


def _sensors(rng, n, width, earlier):
    """A few causes, seen by instruments with their own gains, offsets, noise and resolution."""
    causes = rng.standard_normal((n, rng.integers(1, 4)))
    if rng.random() < 0.3:
        causes = causes.cumsum(axis=0)
    noise = 10 ** rng.uniform(-7, 0) * rng.standard_normal((n, width))
    readings = causes @ rng.standard_normal((causes.shape[1], width)) + noise + rng.choice([0, 20, 1000])
    if rng.random() < 0.2:
        readings[rng.integers(n), rng.integers(width)] *= 1e4
    return (readings.round(2) if rng.random() < 0.3 else readings) * 10.0 ** rng.integers(-3, 4, width)


def _one_hot(rng, n, width, earlier):
    return np.eye(width)[rng.choice(width, n, p=rng.dirichlet(np.full(width, rng.choice([0.3, 30]))))]


def _counts(rng, n, width, earlier):
    return rng.poisson(10 ** rng.uniform(-2, 3, width), (n, width))


def _money(rng, n, width, earlier):
    return (10 ** rng.uniform(1, 7, width) * rng.lognormal(0, 1.5, (n, width))).round(rng.choice([0, 2]))


def _timestamps(rng, n, width, earlier):
    """A start in seconds to nanoseconds, and the ends of later steps."""
    unit = 1000.0 ** rng.integers(4)
    start = 1.7e9 + np.sort(rng.uniform(0, 10 ** rng.uniform(3, 7.5), n))
    steps = rng.exponential(10 ** rng.uniform(0, 3), (n, min(width, 3) - 1))
    return (np.c_[start, steps].cumsum(axis=1) * unit).round()


def _map_coordinates(rng, n, width, earlier):
    origin, extent = [([5e5, 5e6, 100], [30, 30, 0.5]), ([-122.4, 37.8, 10], [1e-3, 1e-3, 2])][rng.integers(2)]
    return (origin + rng.uniform(-1, 1, (n, 3)) * extent * 10 ** rng.uniform(-1.5, 2))[:, :width]


def _shares(rng, n, width, earlier):
    parts = rng.gamma(rng.choice([0.3, 5]), size=(n, width)) + 1e-9
    return parts / parts.sum(axis=1, keepdims=True) * rng.choice([1, 100])


def _dead(rng, n, width, earlier):
    return rng.choice([0, 1e-33, 1e-12]) * rng.standard_normal((n, min(width, 2)))


def _constant(rng, n, width, earlier):
    return np.full((n, 1), rng.choice([1, 0.1, 2024, -9999.9]))


def _copies(rng, n, width, earlier):
    """Exact, or in other units."""
    return earlier[:, rng.integers(earlier.shape[1], size=min(width, 2))] * rng.choice([1, 1, -1, 2, 1.8, 1e-3])


def _total(rng, n, width, earlier):
    parts = earlier[:, -rng.integers(2, 9) :].sum(axis=1, keepdims=True)
    return parts if rng.random() < 0.5 else 1e4 - parts


def _amounts_and_remainder(rng, n, width, earlier):
    amounts = (rng.random((n, width)) * 10 ** rng.uniform(1, rng.uniform(3, 7), width)).round()
    return np.c_[amounts[:, 1:], 1e8 - amounts[:, 1:].sum(axis=1)]


def _tied_or_low_rank(rng, n, width, earlier):
    rank = int(min(rng.integers(1, width + 1), n - 1))
    deviations = rng.choice([1.0, 2.0], rank) if rng.random() < 0.5 else 10 ** rng.uniform(-4, 0, rank)
    scores = rng.standard_normal((n, rank))
    left, right = np.linalg.qr(scores - scores.mean(axis=0))[0], np.linalg.qr(rng.standard_normal((width, rank)))[0]
    return left * deviations * n**0.5 @ right.T


INDEPENDENT = [
    _sensors, _one_hot, _counts, _money, _timestamps, _map_coordinates, _shares, _amounts_and_remainder,
    _tied_or_low_rank,
]  # fmt: skip
KINDS = [*INDEPENDENT, _dead, _constant, _copies, _total]


class Table(NamedTuple):
    X: np.ndarray
    weights: np.ndarray | None  # zeros and powers of 4, whose roots are exact
    kinds: list[str]


def table(seed, shape=None, dtype=None):
    """A small table, tall or wide and in either precision, unless its `shape` or `dtype` is given."""
    rng = np.random.default_rng(seed)
    if shape is None:
        d = int(2 ** rng.uniform(1, 4.5 if rng.random() < 0.95 else 6))
        shape = int(rng.integers(3, d + 3) if rng.random() < 0.2 else d * 2 ** rng.uniform(1, 5.5)), d
    n, d = shape
    X, kinds = np.empty((n, 0)), []
    while X.shape[1] < d:
        choices = KINDS if kinds else INDEPENDENT
        kind, room = choices[rng.integers(len(choices))], d - X.shape[1]
        width = room if rng.random() < 0.2 else min(int(rng.integers(2, 4 + d // 3)), room)
        X = np.c_[X, kind(rng, n, width, X)]
        kinds.append(kind.__name__[1:])
    X = X[:, rng.permutation(d)] if rng.random() < 0.5 else X
    weights = None
    if rng.random() < 0.25:
        weights = 4.0 ** rng.integers(0, rng.choice([2, 20]), n)
        weights[3:] *= rng.random(n - 3) < 0.9
    return Table(np.ascontiguousarray(X, dtype or rng.choice([np.float64, np.float32])), weights, kinds)
