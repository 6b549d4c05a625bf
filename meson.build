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

add_project_arguments(
  '-3',
  '-I', meson.project_source_root() / 'src',
  '-X', 'boundscheck=@0@,initializedcheck=@0@,cdivision=True,binding=False'.format(checked),
  language: 'cython',
)
# Fused multiply-adds, and roots that need not set errno. Never fast-math: the kernels rely on NaN and on order.
add_project_arguments('-ffp-contract=fast', '-fno-math-errno', '-fno-strict-aliasing', language: 'c')

subdir('src/fastpca')
