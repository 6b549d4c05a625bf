"""Rows from dataframes, columns of vectors and arrays of records."""
