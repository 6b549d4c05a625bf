project(
  'fastpca',
  'c', 'cython',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)
checked = get_option('bounds_checks').to_string('True', 'False')

cython_args = [
  '-3',
  '-I', meson.project_source_root() / 'src',
  '-X', 'boundscheck=@0@,initializedcheck=@0@,cdivision=True,binding=False'.format(checked),
  '-X', 'emit_code_comments=False',
]
if '@0@'.format(py.get_variable('Py_GIL_DISABLED', 0)) == '1'
  cython_args += ['-X', 'freethreading_compatible=True']
endif
add_project_arguments(cython_args, language: 'cython')
# Fused multiply-adds, and roots that need not set errno. Never fast-math: the kernels rely on NaN and on order.
add_project_arguments('-ffp-contract=fast', '-fno-math-errno', '-fno-strict-aliasing', language: 'c')

# Where Clang borrows MinGW's libraries, a wheel must not depend on their DLL.
if host_machine.system() == 'windows'
  add_project_link_arguments(meson.get_compiler('c').get_supported_link_arguments('-static-libgcc'), language: 'c')
endif

subdir('src/fastpca')
