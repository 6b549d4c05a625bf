from fastpca._kernels.interface cimport DenseKernels, Kernel, SolverKernels, Task

cdef const DenseKernels* single_kernels
cdef const DenseKernels* double_kernels
cdef const SolverKernels* solvers

cdef int run(Kernel kernel, void* job) noexcept nogil
cdef int call(Kernel kernel, void* job, double nanoseconds) except -1
cdef int spread(Task task, void* plan, Py_ssize_t count, double nanoseconds) except -1
cdef Py_ssize_t task_count(double nanoseconds, Py_ssize_t most) noexcept nogil
