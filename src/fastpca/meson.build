subdir('_kernels')
subdir('_core')
