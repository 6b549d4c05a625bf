py.extension_module(
  'gram',
  'gram.pyx',
  c_args: core_args,
  include_directories: kernel_includes,
  install: true,
  subdir: 'fastpca/_solvers',
)
