"""Patterns of gaps for which the likelihood has no single greatest value. Each raises an error that names the cause."""

from __future__ import annotations

import operator
from functools import partial

import numpy as np

from fastpca._linalg.blocks import Block
from fastpca._linalg.gaps.census import seen_cells
from fastpca._linalg.products.native import multiply
from fastpca._solvers.gaps.table import GappedTable

ADVICE = 'pass a smaller count as n_components, leave out the columns with the fewest cells, or use missing="mean"'
_NEGLIGIBLE = 1e-5  # a smaller coefficient of a linear relation is the error of its estimate
_NAMED = 6  # columns in a message


def _seen(block: Block, weights: np.ndarray | None, sentinel: float, columns: np.ndarray) -> np.ndarray:
    seen = seen_cells(block, sentinel)[:, columns]
    return seen if weights is None else seen[weights != 0]


def _rows_together(block: Block, weights: np.ndarray | None, sentinel: float, columns: np.ndarray) -> np.ndarray:
    seen = _seen(block, weights, sentinel, columns).view(np.uint8)
    return multiply(seen.T, seen) if len(seen) else np.zeros((len(columns), len(columns)))


def _surely_overlap(table: GappedTable, first: float, second: float) -> bool:
    """Whether two columns with these numbers of cells must share a row."""
    return first + second > table.census.rows


def check_pairs(table: GappedTable, columns: np.ndarray) -> None:
    """An unrestricted covariance needs every pair of columns in some row."""
    cells = np.sort(table.census.cells[columns])
    if len(columns) < 2 or _surely_overlap(table, cells[0], cells[1]):
        return
    task = partial(_rows_together, sentinel=table.sentinel, columns=columns)
    apart = np.argwhere(table.reduce(task, operator.iadd, len(columns), table.census.d) == 0)
    if len(apart):
        first, second = map(table.column_name, columns[apart[0]])
        raise ValueError(
            f"no row has cells in both column {first} and column {second}, so their covariance cannot be estimated; "
            'pass a count as n_components, which fits it from the other columns, or use missing="mean" or "pairwise"'
        )


def _reach(
    block: Block, weights: np.ndarray | None, sentinel: float, columns: np.ndarray, reached: np.ndarray
) -> np.ndarray:
    seen = _seen(block, weights, sentinel, columns)
    while not reached.all():
        wider = reached | seen[seen[:, reached].any(axis=1)].any(axis=0)
        if (wider == reached).all():
            break
        reached = wider
    return reached


def check_linked(table: GappedTable, columns: np.ndarray) -> None:
    """Components need a chain of shared rows between any two columns."""
    cells = table.census.cells[columns]
    if len(columns) < 2:
        return
    reached = cells + cells.max() > table.census.rows
    reached[cells.argmax()] = True
    while not reached.all():
        task = partial(_reach, sentinel=table.sentinel, columns=columns, reached=reached)
        wider = table.reduce(task, operator.or_, 1, table.census.d)
        if (wider == reached).all():
            first, second = map(table.column_name, columns[[cells.argmax(), reached.argmin()]])
            raise ValueError(
                f"no chain of rows links column {first} to column {second}: they are in groups of columns that are "
                'never seen together; fit each group by itself, or use missing="mean"'
            )
        reached = wider


def _complete_rows(
    block: Block, weights: np.ndarray | None, sentinel: float, columns: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    gaps = ~_seen(block, weights, sentinel, columns)
    return (multiply(gaps.view(np.uint8), groups.T) == 0).sum(axis=0) if len(gaps) else np.zeros(len(groups), int)


def check_relations(table: GappedTable, columns: np.ndarray, null_axes: np.ndarray) -> None:
    """Any m columns satisfy a linear relation in m rows, so one that no more rows confirm is not in the data."""
    from scipy.linalg import qr

    pivots = qr(null_axes, mode="r", pivoting=True)[1][: len(null_axes)]
    groups = np.abs(np.linalg.solve(null_axes[:, pivots], null_axes)) > _NEGLIGIBLE
    task = partial(_complete_rows, sentinel=table.sentinel, columns=columns, groups=groups.astype(np.float64))
    rows = table.reduce(task, operator.iadd, len(groups), table.census.d)
    unconfirmed = np.flatnonzero(rows <= groups.sum(axis=1))
    if len(unconfirmed):
        group = columns[groups[unconfirmed[0]]]
        listed = ", ".join(map(table.column_name, group[:_NAMED])) + (", ..." if len(group) > _NAMED else "")
        raise ValueError(
            f"the likelihood has no greatest value: only {rows[unconfirmed[0]]} rows have all of the {len(group)} "
            f"columns {listed}, so the fit makes them collinear; {ADVICE.replace('a smaller', 'a')}"
        )


def check_enough_cells(table: GappedTable, d: int, k: int) -> None:
    """For a fit that left no noise, which is no surprise if it had as many unknowns as cells."""
    cells, unknowns = int(table.census.cells.sum()), (table.census.rows - 1 + d - k) * k + d
    if cells <= unknowns:
        raise ValueError(
            f"the likelihood has no greatest value: {k} components have {unknowns} unknowns, and fit the {cells} "
            f"cells of X exactly; {ADVICE}"
        )
