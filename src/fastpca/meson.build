subdir('_kernels')
subdir('_core')
subdir('_solvers')

py.extension_module('cython_api', 'cython_api.pyx', install: true, subdir: 'fastpca')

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
