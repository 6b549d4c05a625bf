"""Between arrays and kernels: pointers, workspace, instruction sets, threads and LAPACK."""
