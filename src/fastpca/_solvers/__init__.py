"""The routes from rows to variances and axes."""
