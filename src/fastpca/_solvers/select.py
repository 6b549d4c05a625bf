"""Picks the route that should be quickest, and hands over when one cannot finish."""

from __future__ import annotations

from bisect import bisect
from functools import partial
from math import inf

import numpy as np

from fastpca._solvers import costs, covariance, svd
from fastpca._solvers.krylov import search
from fastpca._solvers.native import Settings, solve_by_gram
from fastpca._solvers.problem import Solution, scale_rows
from fastpca._sources import Source

_ALWAYS_COVARIANCE = 24  # columns; the matrix is so small that a model may as well be able to take more rows
_SHORT_SIDE = 128  # measured: up to here no route beats the exact one whose matrix has this order
_PATIENCE = 200  # passes that solver="krylov" may take even where an exact route would be quicker
_WORTH_A_TRY = 60  # passes that an exact route must cost; it takes about four to see that a share is out of reach


def _krylov_is_quicker(source: Source, wanted: int | float | str | None, cost: float) -> bool:
    if cost <= costs.KRYLOV_FLOOR:
        return False
    if type(wanted) is float:
        return cost == inf or (wanted < 1 and cost > _WORTH_A_TRY * costs.krylov_pass(source, 1))
    return type(wanted) is int and costs.krylov(source, min(wanted, *source.shape)) < cost


def _krylov_budget(source: Source, settings: Settings, cost: float) -> search.Budget:
    wanted, most = settings.n_components, min(source.shape)
    if type(wanted) is int:
        count = min(wanted, most)
    else:
        count = bisect(range(1, most + 1), cost, key=partial(costs.krylov, source))
    passes = cost / costs.krylov_pass(source, count)
    if settings.solver == "krylov":
        return search.Budget(max(passes, _PATIENCE), source.shape[1])
    return search.Budget(passes, count)


def solve(source: Source, settings: Settings) -> Solution:
    (n, d), route, wanted = source.shape, settings.solver, settings.n_components
    if route == "covariance" or (route == "auto" and (d <= _ALWAYS_COVARIANCE or d <= min(n, _SHORT_SIDE))):
        return covariance.solve(source, settings)
    if route == "auto" and n <= _SHORT_SIDE:
        return solve_by_gram(source, settings, scale_rows(source, settings, True))

    count = min(wanted if type(wanted) is int else d, n, d)
    cost, exact = min((costs.covariance(source, count), "covariance"), (costs.gram(source, count), "gram"))
    if route == "auto":
        route = "krylov" if _krylov_is_quicker(source, wanted, cost) else exact
    if route == "covariance":
        return covariance.solve(source, settings)

    scaling = scale_rows(source, settings, diagonal=True)
    if route == "svd":
        return svd.solve(source, settings, scaling)
    if route == "krylov":
        solution = search.solve(source, settings, scaling, _krylov_budget(source, settings, cost))
        if solution is not None:
            return solution
        if cost == inf:
            raise np.linalg.LinAlgError("the Krylov solver cannot resolve these variances, and no exact route fits")
        route = exact
    return solve_by_gram(source, settings, scaling) if route == "gram" else covariance.solve(source, settings)
