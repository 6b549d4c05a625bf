py.extension_module(
  'native',
  'native.pyx',
  c_args: native_args + ['-O2'],
  include_directories: kernel_includes,
  install: true,
  subdir: 'fastpca/_linalg/gaps',
)
