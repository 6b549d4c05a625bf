"""Rotations of loadings towards a simple structure, in which each row has few large entries."""

from __future__ import annotations

import numpy as np

from fastpca._linalg.products.native import multiply

_TOLERANCE = 1e-13  # of the slope in any plane, relative to the sum of fourth powers in it
_MOST_STEPS = 100_000
_PLANE_PERIOD = 8  # steps
_PROMAX_POWER = 4


def _criterion(loadings: np.ndarray) -> float:
    return float(np.square(loadings).var(axis=0).sum())


def _plane_rotations(loadings: np.ndarray, gradient: np.ndarray) -> np.ndarray | None:
    """Kaiser's best angles for the disjoint pairs of columns that gain most; None if no pair can gain.

    Turning a pair by a adds slope * sin(4a) + bend * (cos(4a) - 1) to a multiple of the criterion.
    """
    d, squares = len(loadings), np.square(loadings)
    fourth, cross = multiply(squares.T, squares), multiply(loadings.T, loadings)
    sizes = fourth.diagonal()[:, None] + fourth.diagonal()
    slope = 4 * (gradient.T - gradient)
    bend = sizes - 6 * fourth - (np.square(cross.diagonal()[:, None] - cross.diagonal()) - 4 * np.square(cross)) / d
    unsettled = np.triu((np.abs(slope) > _TOLERANCE * sizes) | (bend < -_TOLERANCE * sizes), 1)
    if not unsettled.any():
        return None
    size = np.hypot(slope, bend)
    gains = np.where(unsettled, np.divide(slope**2, size + bend, out=size - bend, where=bend > 0), -1)
    rotation = np.eye(len(cross))
    while gains.max() >= 0:
        i, j = np.unravel_index(gains.argmax(), gains.shape)
        angle = np.arctan2(slope[i, j], bend[i, j]) / 4
        rotation[[i, j, j, i], [i, j, i, j]] = np.cos(angle), np.cos(angle), np.sin(angle), -np.sin(angle)
        gains[[i, j]] = gains[:, [i, j]] = -1
    return rotation


def varimax(loadings: np.ndarray) -> np.ndarray:
    """The orthogonal matrix that gives the squares in each column the most variance (Kaiser, 1958).

    Most steps take the orthogonal factor of the gradient. Alone, those can stall on a saddle or swing about a maximum,
    so rotations in single planes come between them, and decide when to stop.
    """
    rotation, rotated = np.eye(loadings.shape[1]), loadings
    best, stalled = _criterion(loadings), False
    for step in range(1, _MOST_STEPS):
        squares = np.square(rotated)
        gradient = multiply(rotated.T, rotated * (squares - squares.mean(axis=0)))
        if stalled or step % _PLANE_PERIOD == 0:
            turn = _plane_rotations(rotated, gradient)
            if turn is None:
                return rotation
        else:
            left, _, right = np.linalg.svd(gradient)
            turn = multiply(left, right)
        trial = multiply(rotation, turn)
        turned = multiply(loadings, trial)
        reached = _criterion(turned)
        stalled = not (stalled or step % _PLANE_PERIOD == 0) and reached < best * (1 - _TOLERANCE)
        if not stalled:
            rotation, rotated, best = trial, turned, reached
    raise np.linalg.LinAlgError("varimax did not converge")


def promax(loadings: np.ndarray) -> np.ndarray:
    """The oblique matrix that takes varimax loadings nearest to their own signed powers (Hendrickson and White, 1964).

    Its columns are scaled so that the factors have variance 1.
    """
    lengths = np.abs(loadings).max(axis=0)
    columns = loadings / lengths  # which keeps their powers in range, and only rescales the answer's rows and columns
    matrix = (
        np.linalg.lstsq(columns, columns * np.abs(columns) ** (_PROMAX_POWER - 1), rcond=None)[0] / lengths[:, None]
    )
    return matrix * np.linalg.norm(np.linalg.inv(matrix), axis=1)
