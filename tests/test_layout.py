"""The source keeps the layers that docs/architecture.md draws."""

import ast
import inspect
import re
from collections import Counter
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "fastpca"
LAYERS = ["_kernels", "_runtime", "_linalg", "_sources", "_accuracy", "_solvers", "_io", "_model", "_api"]
FILES = [path for path in SOURCE.rglob("*") if path.suffix in (".py", ".pyx", ".pxd", ".pxi", ".h")]


def module_of(path):
    """An included file belongs to the extension of its folder."""
    if path.suffix == ".pxi" and (path.parent / "native.pyx").exists():
        path = path.parent / "native"
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = set(map(module_of, FILES))


def imports(path):
    """Those inside functions count too. Those only for type checking do not run."""
    text = re.sub(r"^if TYPE_CHECKING:\n(?:(?:    .*)?\n)*", "", path.read_text(), flags=re.M)
    yield from re.findall(r"^\s*c?import (fastpca[\w.]*)", text, re.M)
    for package, names in re.findall(r"^\s*from (fastpca[\w.]*) c?import (\([^)]*\)|.*)", text, re.M):
        for name in re.findall(r"(?<!as )\b\w+|\*", names):
            yield f"{package}.{name}" if f"{package}.{name}" in MODULES else package


def layer(module):
    folder = (*module.split("."), "")[1]
    return LAYERS.index(folder) if folder in LAYERS else len(LAYERS)


def test_no_import_points_upward():
    pairs = {(module_of(path), other) for path in FILES for other in imports(path)}
    assert len(pairs) > 100
    assert [pair for pair in pairs if layer(pair[1]) > layer(pair[0])] == []


def test_no_imports_form_a_circle():
    graph = {module: set() for module in MODULES}
    for path in FILES:
        graph[module_of(path)] |= set(imports(path)) - {module_of(path)}
    assert set(TopologicalSorter(graph).static_order()) >= MODULES


def test_a_kernel_uses_only_what_was_included_before_its_folder():
    def included(path):
        for name in re.findall(r'^include "(.*)"', path.read_text(), re.M):
            assert ".." not in name
            yield from (*included(path.parent / name), path.parent / name)

    files = list(included(SOURCE / "_kernels" / "double.pyx"))
    code = {path: re.sub(r'""".*?"""|#[^\n]*', "", path.read_text(), flags=re.S) for path in files}
    folders = list(dict.fromkeys(path.parent for path in files if path.parent.name != "_kernels"))
    homes = {
        name: folders.index(path.parent)
        for path in files
        for name in re.findall(r"^cdef [^=(\n]*?(\w+)\(", code[path], re.M)
    }
    upward = [
        (path.name, name)
        for path in files
        for name in set(re.findall(r"(?<![.\w])(\w+)\(", code[path]))
        if name in homes and homes[name] > folders.index(path.parent)
    ]
    assert upward == []


def test_no_folder_is_crowded():
    assert Counter(path.parent for path in FILES).most_common(1)[0][1] <= 20


@pytest.mark.parametrize("stub", sorted(SOURCE.rglob("*.pyi")), ids=module_of)
def test_a_stub_declares_only_what_its_extension_has(stub):
    def check(nodes, owner):
        for node in nodes:
            if isinstance(node, ast.ClassDef):
                check(node.body, getattr(owner, node.name))
            elif isinstance(node, ast.FunctionDef) and not node.name.startswith("__"):
                function = getattr(owner, node.name)
                if getattr(function, "__text_signature__", None):
                    declared = [argument.arg for argument in node.args.args + node.args.kwonlyargs]
                    found = list(inspect.signature(function).parameters)
                    assert [name for name in found if name != "self"] == [name for name in declared if name != "self"]

    check(ast.parse(stub.read_text()).body, import_module(module_of(stub)))
