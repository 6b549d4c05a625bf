"""The hard threshold for singular values in white noise of unknown size.

Gavish and Donoho, "The optimal hard threshold for singular values is 4/sqrt(3)" (2014).
"""

from __future__ import annotations

from math import atan2, cos, pi, sin, sqrt

import numpy as np

_BISECTIONS = 50


def _marchenko_pastur_median(ratio: float) -> float:
    """The law's variances are 1 + ratio - 2 sqrt(ratio) cos(angle), and its mass below an angle has a closed form."""
    root, low, high = sqrt(ratio), 0.0, pi
    for _ in range(_BISECTIONS):
        angle = (low + high) / 2
        turn = atan2((1 + root) * sin(angle / 2), (1 - root) * cos(angle / 2))
        mass = (root * sin(angle) + (1 + ratio) * angle / 2 - (1 - ratio) * turn) / (pi * ratio)
        low, high = (angle, high) if mass < 0.5 else (low, angle)
    return 1 + ratio - 2 * root * cos(angle)


def median_multiple(ratio: float) -> float:
    """The threshold over the median singular value, for a matrix whose sides have this ratio, at most 1."""
    known_noise = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + sqrt(ratio**2 + 14 * ratio + 1))
    return sqrt(known_noise / _marchenko_pastur_median(ratio))


def count_above_threshold(values: np.ndarray, rows: int, columns: int) -> int:
    """`values` are the variances, descending, of a table with this many independent rows and varying columns."""
    short, long = sorted((rows, columns))
    singular = np.zeros(short)
    singular[: len(values)] = np.sqrt(values[:short])
    return int(np.count_nonzero(singular > median_multiple(short / long) * np.median(singular)))
