numpy_include = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true).stdout().strip()
core_args = ['-isystem', numpy_include, '-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION', '-O2']
# A string instruction that copies a job takes a tenth of the time of the shortest calls.
core_args += meson.get_compiler('c').get_supported_arguments('-mstringop-strategy=libcall')

foreach name : [
  'affine', 'compressed', 'dispatch', 'eigen', 'eigh', 'entries', 'many', 'product_stacks', 'products', 'scatter', 'small',
  'spectrum', 'squares', 'stacks', 'tables', 'tally', 'team', 'widths',
]
  py.extension_module(
    name,
    name + '.pyx',
    c_args: core_args + (name in ['compressed', 'entries', 'squares'] ? ['-O3'] : []),  # they have loops to vectorise
    include_directories: kernel_includes,
    install: true,
    subdir: 'fastpca/_core',
  )
endforeach
