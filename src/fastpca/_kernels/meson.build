kernel_includes = include_directories('.')

variants = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  levels = {'avx2': ['-march=x86-64-v3'], 'avx512': ['-march=x86-64-v4', '-mprefer-vector-width=512']}
  foreach name : get_option('instruction_sets')
    variants += {name: levels[name]}
  endforeach
endif

# Tiles stay in registers only if every `inline` function is inlined and no other is, if the loops that clear
# them do not become string instructions, and if loop counters stay out of the vector registers.
inlining = ['-DCYTHON_INLINE=inline __attribute__((always_inline))', '-Wno-unused-function', '-Wno-psabi']
inlining += meson.get_compiler('c').get_supported_arguments(
  '-fno-inline-functions',
  '-fno-inline-functions-called-once',
  '-fno-inline-small-functions',
  '-fno-tree-loop-distribute-patterns',
  '-mstringop-strategy=libcall',
  '-mno-stv',
  '-Wno-aggressive-loop-optimizations',  # it warns of tile shapes that this build never reaches
)

# The C code is the same for every instruction set, so Cython runs once for each precision.
cython = meson.get_compiler('cython').cmd_array()
foreach precision, defines : {'double': [], 'single': ['-DFASTPCA_SINGLE']}
  c_source = custom_target(
    input: precision + '.pyx',
    output: precision + '.c',
    depfile: precision + '.c.dep',
    command: [cython, '-M', '--fast-fail', cython_args, '@INPUT@', '-o', '@OUTPUT@'],
  )
  foreach variant, flags : variants
    name = precision + '_' + variant
    py.extension_module(
      name,
      c_source,
      c_args: flags + defines + inlining + ['-DPyInit_@0@=PyInit_@1@'.format(precision, name)],
      include_directories: kernel_includes,
      install: true,
      subdir: 'fastpca/_kernels',
    )
  endforeach
endforeach
