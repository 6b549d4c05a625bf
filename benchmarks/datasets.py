"""Real data from packages and the Hugging Face hub, and simulations of kinds that no package holds at full size."""

from functools import lru_cache
from pydoc_data.topics import topics

import numpy as np
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view
from sklearn import datasets

from . import models


def gpt2_tokens() -> np.ndarray:
    return models.weights(models.GPT2, "wte.weight")


def minilm_words() -> np.ndarray:
    return models.weights(models.MINILM, "embeddings.word_embeddings.weight")


@lru_cache(maxsize=1)
def gpt2_activations() -> np.ndarray:
    """After the third block, for 48 passages of Python's manual, 128 tokens each. Every first token is huge."""
    tokens = models.gpt2_encode(" ".join(" ".join(topics.values()).split()), 48 * 128)
    return models.gpt2_states(tokens.reshape(48, 128), blocks=3).reshape(48 * 128, -1)


def patches(side: int, step: int) -> np.ndarray:
    """Of scikit-learn's photograph of a temple, by danielbuechele (CC BY 2.0), as uint8 colours."""
    windows = sliding_window_view(datasets.load_sample_image("china.jpg"), (side, side, 3))
    return windows[::step, ::step].reshape(-1, 3 * side * side)


def float_patches(side: int, step: int) -> np.ndarray:
    return patches(side, step) / np.float32(255)


def crops() -> np.ndarray:
    """400 grey squares of 64 x 64 pixels from the same photograph: few rows and many columns, like faces."""
    grey = datasets.load_sample_image("china.jpg").mean(axis=2, dtype=np.float32) / 255
    return sliding_window_view(grey, (64, 64))[:360:18, :560:28].reshape(400, -1)


def hyperspectral(dtype: str) -> np.ndarray:
    """Indian Pines (Baumgardner, Biehl and Landgrebe, 2015; CC BY 3.0), as TensorLy ships it."""
    from tensorly.datasets import load_indian_pines

    return np.ascontiguousarray(load_indian_pines().tensor.reshape(-1, 200), dtype)


def digits() -> np.ndarray:
    return np.ascontiguousarray(datasets.load_digits().data)


def tumours() -> np.ndarray:
    return np.ascontiguousarray(datasets.load_breast_cancer().data)


def genotypes(gaps: float = 0) -> np.ndarray:
    """Simulated: 1000 people from 8 populations, by Balding and Nichols' model. A missing call is -1."""
    rng = np.random.default_rng(0)
    common, closeness = rng.uniform(0.05, 0.5, 15_000), rng.uniform(10, 100, (8, 1))
    frequencies = rng.beta(closeness * common, closeness * (1 - common))
    calls = rng.binomial(2, frequencies[rng.integers(0, 8, 1000)]).astype(np.int8)
    calls[rng.random(calls.shape, np.float32) < gaps] = -1
    return calls


@lru_cache(maxsize=1)
def _cell_counts() -> scipy.sparse.csr_array:
    rng = np.random.default_rng(0)
    n, d, programs = 3000, 15_000, 12
    expression = np.exp(2.2 * rng.standard_normal(d) + 0.8 * rng.standard_normal((programs, d)))
    expression /= expression.sum(axis=1, keepdims=True)
    activity = rng.dirichlet(np.full(programs, 0.15), n) * rng.lognormal(7, 0.4, (n, 1))
    parts = [scipy.sparse.csr_array(rng.poisson(some @ expression)) for some in np.array_split(activity, 10)]
    return scipy.sparse.vstack(parts, format="csr")


def cells(genes: int | None = None) -> scipy.sparse.csr_array:
    """Simulated: single-cell counts, scaled to one depth and logged. With `genes`, only the most variable."""
    counts = _cell_counts()
    X = scipy.sparse.csr_array(counts.multiply(1e4 / counts.sum(axis=1)[:, None])).astype(np.float32).log1p()
    variances = X.power(2).mean(axis=0) - X.mean(axis=0) ** 2
    return X[:, np.sort(np.argsort(-variances)[:genes])]


def survey() -> np.ndarray:
    """Simulated: 100 one-hot questions of 10 answers each, and an income in its own units."""
    rng = np.random.default_rng(0)
    answers = rng.integers(0, 10, (4000, 100, 1)) == np.arange(10)
    return np.column_stack([np.rint(rng.lognormal(10.8, 1, 4000)), answers.reshape(4000, -1)])


def terrain(n: int) -> np.ndarray:
    """Simulated: an airborne scan of hills and trees in map coordinates, at four points a square metre."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, np.sqrt(n / 4), (2, n))
    x.sort()  # in the order of the flight
    canopy = np.sin(x / 3) * np.sin(y / 3) > 0.4
    z = 8 * np.sin(x / 40) * np.cos(y / 55) + rng.normal(0, 0.03, n) + canopy * rng.uniform(0, 6, n)
    return np.column_stack([x + 684_000, y + 5_017_000, z + 250]).round(2)
