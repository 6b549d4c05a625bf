foreach name : ['answer', 'given', 'gram', 'settings']
  py.extension_module(
    name,
    name + '.pyx',
    c_args: core_args + ['-O3'],
    include_directories: kernel_includes,
    install: true,
    subdir: 'fastpca/_solvers',
  )
endforeach
