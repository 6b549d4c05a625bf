cimport numpy as cnp


cpdef covariance_stack(cnp.ndarray X, cnp.ndarray weights, double ddof, bint correlation)
