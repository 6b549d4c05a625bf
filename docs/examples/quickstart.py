"""Compress handwritten digits with fastpca, then time a larger fit beside NumPy.

The digits are E. Alpaydin and C. Kaynak's, from the UCI Machine Learning Repository, as scikit-learn ships them.
"""

import timeit

import numpy as np
from sklearn.datasets import load_digits

import fastpca


def compress_digits():
    images = load_digits().data
    model = fastpca.PCA(0.95).fit(images)
    rebuilt = model.inverse_transform(model.transform(images))
    error = np.sqrt(np.mean((images - rebuilt) ** 2))
    print(f"Digits: {len(images)} images of {model.n_features_in_} pixels")
    print(f"  {model.n_components_} components keep {model.explained_variance_ratio_.sum():.1%} of the variance")
    print(f"  reconstruction error: {error:.2f} grey levels of 16 (root mean square)")


def best_milliseconds(call):
    return 1e3 * min(timeit.repeat(call, number=1, repeat=5))


def time_beside_numpy(rows=100_000, columns=200, kept=10):
    table = np.random.default_rng(0).normal(loc=100, scale=np.linspace(1, 10, columns), size=(rows, columns))

    def by_fastpca():
        return fastpca.PCA(kept).fit(table).explained_variance_

    def by_numpy():
        return np.linalg.eigh(np.cov(table, rowvar=False)).eigenvalues[::-1][:kept]

    ours, theirs = best_milliseconds(by_fastpca), best_milliseconds(by_numpy)
    print(f"Fitting {kept} components to a {rows:,} x {columns} table")
    print(f"  fastpca          {ours:7.1f} ms")
    print(f"  NumPy cov + eigh {theirs:7.1f} ms ({theirs / ours:.1f} times as long)")
    print(f"  the variances differ by {np.abs(by_fastpca() / by_numpy() - 1).max():.0e} of their size")


if __name__ == "__main__":
    compress_digits()
    print()
    fastpca.show_config()
    print()
    time_beside_numpy()
