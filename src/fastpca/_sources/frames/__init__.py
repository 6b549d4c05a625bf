"""Rows from pandas, Polars and PyArrow tables."""
