"""The routes from rows to variances and axes, and the one function that picks among them."""

from __future__ import annotations

from math import inf

import numpy as np

from fastpca._solvers import covariance
from fastpca._solvers.problem import Settings, Solution, scale_rows
from fastpca._sources import Source

_ALWAYS_COVARIANCE = 48  # columns; no other route's set-up is repaid below this


def solve(source: Source, settings: Settings) -> Solution:
    n, d = source.shape
    if settings.solver == "covariance" or (settings.solver == "auto" and d <= _ALWAYS_COVARIANCE):
        return covariance.solve(source, settings)
    from fastpca._solvers import costs, gram, krylov, svd

    count = min(settings.n_components if type(settings.n_components) is int else d, n, d)
    exact = {"covariance": costs.covariance(source, count), "gram": costs.gram(source, count)}
    cheapest = min(exact, key=exact.__getitem__)
    route = settings.solver
    if route == "auto":
        partial = type(settings.n_components) is int and costs.krylov(source, count) < exact[cheapest]
        route = "krylov" if partial or (exact[cheapest] == inf and type(settings.n_components) is float) else cheapest
        if route == "covariance" and source.remote and 2 * n < d:
            route = "svd"  # it gathers the rows, which are smaller than one covariance matrix
    if route == "gram" and source.remote:
        raise ValueError('solver="gram" needs every pair of rows in one place; for a Dask array use another solver')
    if route == "covariance":
        return covariance.solve(source, settings)

    scaling = scale_rows(source, settings, diagonal=True)
    if route == "svd":
        return svd.solve(source, settings, scaling)
    if route == "krylov":
        solution = krylov.solve(source, settings, scaling, exact[cheapest] / costs.krylov_pass(source, count))
        if solution is not None:
            return solution
        if exact[cheapest] == inf:
            raise np.linalg.LinAlgError("the Krylov solver cannot resolve these variances, and no exact route fits")
        route = cheapest
    return gram.solve(source, settings, scaling) if route == "gram" else covariance.solve(source, settings)
