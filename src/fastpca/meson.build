subdir('_kernels')

numpy_include = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true).stdout().strip()
native_args = ['-isystem', numpy_include, '-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION']
# A string instruction that copies a job takes a tenth of the time of the shortest calls.
native_args += meson.get_compiler('c').get_supported_arguments('-mstringop-strategy=libcall')

# Each of these folders has one extension, `native`.
subdir('_runtime')
subdir('_linalg/products')
subdir('_linalg/moments')
subdir('_linalg/eigen')
subdir('_linalg/batched')
subdir('_linalg/sparse')
subdir('_linalg/gaps')
subdir('_accuracy')
subdir('_solvers')
subdir('_model')

py.extension_module('cython_api', 'cython_api.pyx', c_args: native_args, install: true, subdir: 'fastpca')

# The package is this folder, less its build inputs and leftovers. Meson has no patterns of its own.
find_unshipped = '''
import pathlib, sys
root = pathlib.Path(sys.argv[1])
for path in root.rglob('*'):
    public_pxd = path.suffix == '.pxd' and path.parent == root
    if path.is_file() and not public_pxd and path.suffix not in ('.py', '.pyi', '.typed'):
        print(path.relative_to(root))
'''
install_subdir(
  meson.current_source_dir(),
  exclude_files: run_command(py, '-c', find_unshipped, meson.current_source_dir(), check: true).stdout().splitlines(),
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
)
