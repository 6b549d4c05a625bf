"""Write docs/api.md from the docstrings: `python docs/make_api.py`."""

import inspect
from operator import attrgetter
from pathlib import Path

import fastpca
import fastpca.plot
import fastpca.sklearn

PAGE = Path(__file__).with_name("api.md")

INTRODUCTION = """\
# API reference

<!-- Written by docs/make_api.py from the docstrings. -->

Rows are samples and columns are features: `n` rows, `d` columns, `k` components. float32 and float16 data give float32
results, and other real types float64. Inputs are never changed. The Cython interface is in [backend.md](backend.md)."""

SECTIONS = {
    "Models": ["PCA", "Moments"],
    "Functions": ["covariance", "correlation", "eigh", "eigvalsh", "project", "reconstruct"],
    "Many small problems": ["batch_pca", "local_pca", "rolling_pca", "shape_features"],
    "Results and errors": [
        "Summary",
        "Rotation",
        "ControlLimits",
        "Contributions",
        "EighResult",
        "PCAResult",
        "ShapeFeatures",
        "NotFittedError",
        "BadValueError",
        "TooLargeError",
    ],
    "Configuration": ["set_num_threads", "get_num_threads", "show_config"],
    "Plots": [f"plot.{name}" for name in fastpca.plot.__all__],
    "scikit-learn": ["sklearn.PCA", "sklearn.register_onnx_converter"],
}


def call(name, target):
    signature = inspect.signature(target)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return f"{name}{inspect.Signature(parameters)}"


def doc(name, target):
    if not target.__doc__:
        raise ValueError(f"{name} has no docstring")
    return inspect.cleandoc(target.__doc__)


def members(cls):
    """Those of the class and of its bases in fastpca."""
    bases = [base for base in reversed(cls.__mro__) if base.__module__.startswith("fastpca")]
    names = dict.fromkeys(name for base in bases for name in vars(base) if not name.startswith("_"))
    # scikit-learn adds a set_*_request for each method that takes weights.
    found = {name: getattr(cls, name) for name in names if not name.endswith("_request")}
    methods = {name: member for name, member in found.items() if callable(member)}
    # A result's fields are described in the docstring of its class.
    if issubclass(cls, tuple):
        found = methods
    for name, method in methods.items():
        yield f"#### `{call(name, method)}`\n\n{doc(name, method)}"
    rows = [f"| `{name}` | {' '.join(doc(name, found[name]).split())} |" for name in found if name not in methods]
    if rows:
        yield "\n".join(["#### Attributes\n", "| name | meaning |", "|---|---|", *rows])


def render():
    parts = [INTRODUCTION]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        for name in names:
            target = attrgetter(name)(fastpca)
            is_error = isinstance(target, type) and issubclass(target, Exception)
            usage = f"fastpca.{name}" if is_error else call(f"fastpca.{name}", target)
            parts += [f"### {name}", f"`{usage}`", doc(name, target)]
            if inspect.isclass(target) and not is_error:
                parts += members(target)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
