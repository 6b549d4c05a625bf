"""How the products of float32 data are taken."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

import numpy as np


class Products(Enum):
    FLOAT64 = "float64"
    FLOAT32 = "float32"
    INT16 = "int16"


class Precision(NamedTuple):
    products: Products
    first_term: int = 0  # Terms that are numbered apart are rounded independently.
    run: int = 0  # For INT16: the terms in one integer sum. Shorter runs round more finely, but are slower.
    limits: np.ndarray | None = None  # For INT16: a block that needs a larger step than these is left to floats.


FLOAT64 = Precision(Products.FLOAT64)
FLOAT32 = Precision(Products.FLOAT32)
