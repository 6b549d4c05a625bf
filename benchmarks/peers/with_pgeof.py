"""pgeof: a k-d tree and shape features for point clouds, in float32. Points are moved near zero off the clock."""

import numpy as np
import pgeof
from numpy import ndarray

from . import Way, Ways

MOST_IN_RADIUS = 200
SHAPES = ("Scattering", "Linearity", "Planarity", "Verticality", "Curvature", "Eigentropy", "Volume")


def hold(points: ndarray) -> ndarray:
    return (points - points.mean(axis=0)).astype(np.float32)


def neighborhoods(points: ndarray, n_neighbors: int | None, radius: float | None) -> Ways:
    if radius:
        wanted = [getattr(pgeof.EFeatureID, name) for name in SHAPES]
        yield Way("", lambda P: pgeof.compute_features_selected(P, radius, MOST_IN_RADIUS, wanted), lambda F: F[:, 0])
    elif n_neighbors:
        starts = np.arange(len(points) + 1, dtype=np.uint32) * np.uint32(n_neighbors)

        def call(P: ndarray) -> ndarray:
            return np.asarray(pgeof.compute_features(P, pgeof.knn_search(P, P, n_neighbors)[0].ravel(), starts))

        yield Way("", call, lambda F: F[:, 2])
