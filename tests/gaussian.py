"""Gaussian models of rows with gaps, one row at a time and straight from the textbook, as an oracle."""

import numpy as np
from scipy.stats import multivariate_normal


def table(rng, n, d, rank=3, share=0.2, noise=0.5):
    """Rows near a subspace, and the same with this share of gaps. No row is empty."""
    signal = (rng.standard_normal((n, rank)) * 0.7 ** np.arange(rank)) @ rng.standard_normal((rank, d))
    whole = signal + noise * rng.standard_normal((n, d)) + rng.uniform(-5, 5, d)
    gaps = rng.random((n, d)) < share
    gaps[np.arange(n), rng.integers(d, size=n)] = False
    return whole, np.where(gaps, np.nan, whole)


def mean_filled(X, weights=None):
    means = np.ma.average(np.ma.masked_invalid(X), axis=0, weights=weights).filled(np.nan)
    return np.where(np.isnan(X), means, X)


def expectation(X, mean, covariance, weights=None):
    """The completed rows, and the mean over the rows of their gaps' covariances."""
    weights = np.ones(len(X)) if weights is None else weights
    completed, spread = X.copy(), np.zeros_like(covariance)
    for row, weight in zip(completed, weights):
        gaps = np.isnan(row)
        slopes = np.linalg.solve(covariance[~gaps][:, ~gaps], covariance[~gaps][:, gaps]).T
        row[gaps] = mean[gaps] + slopes @ (row[~gaps] - mean[~gaps])
        spread[np.ix_(gaps, gaps)] += weight * (covariance[gaps][:, gaps] - slopes @ covariance[~gaps][:, gaps])
    return completed, spread / weights.sum()


def em_step(X, mean, covariance, weights=None):
    """The expected mean and covariance. At the greatest likelihood, they give the same model again."""
    completed, spread = expectation(X, mean, covariance, weights)
    return np.average(completed, 0, weights), np.cov(completed.T, ddof=0, aweights=weights) + spread


def log_likelihood(X, mean, covariance):
    seen = ~np.isnan(X)
    return sum(multivariate_normal.logpdf(x[o], mean[o], covariance[o][:, o]) for x, o in zip(X, seen))
