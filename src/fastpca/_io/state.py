"""The plain state of a model: all that is saved, pickled and copied.

To add a field, add a line here and a row to docs/file-format.md. A field that is `optional` is left out of the file
while it is None, which is how older files open.
"""

from typing import Annotated, Any, NamedTuple

from numpy import ndarray

from fastpca._linalg.moments.native import Accumulator
from fastpca._solvers.native import Settings

Names = tuple[Any, ...] | None

LABELLED_LIBRARIES = ("pandas", "polars", "pyarrow", "xarray", "torch")


class Layout(NamedTuple):
    """How the input labelled its columns: its library, the name of that dimension, and the names of its index."""

    library: str
    dimension: Any
    levels: tuple[Any, ...]


class Member(NamedTuple):
    """How a field is stored in the archive."""

    key: str
    kind: str = "float64"  # or "float" for either precision, "integer", "flag", "text", "names", "layout" or "settings"
    shape: str = ""  # a letter for each axis: k components, d columns, or 2
    none: float | None = None  # the value that stands for None
    optional: bool = False


def fields_of(value: Any, state: type) -> dict[str, Any]:
    return {name: getattr(value, name) for name in state.__annotations__}


def members(state: type) -> dict[str, Member]:
    hints = state.__annotations__.items()
    return {name: hint.__metadata__[0] for name, hint in hints if hasattr(hint, "__metadata__")}


class FitState:
    """Variances are in units of 4 ** exponent, so they exist even where the true ones overflow.

    `values`, `total` and `rest` are the kept variances, the sum of all, and the sum of the others. The mean is
    `mean + mean_lo`. A row is limited to `bounds`, centred, and divided by `scale`, which includes any feature
    weights. Each is None if there is no such step, and `weight` is None if the number of rows is not known.
    `precise_components` are float64 axes, kept beside float32 ones that are too coarse to whiten with. `empty_columns`
    had no cells, and have the mean 0. `column_means` fill gaps where `mean` is not the columns' mean.
    """

    settings: Annotated[Settings, Member("fit/parameters", "settings")]
    solver: Annotated[str, Member("fit/solver", "text")]
    components: Annotated[ndarray, Member("fit/components", "float", "kd")]
    values: Annotated[ndarray, Member("fit/variances", shape="k")]
    total: Annotated[float, Member("fit/total_variance")]
    rest: Annotated[float, Member("fit/residual_variance")]
    exponent: Annotated[int, Member("fit/exponent", "integer")]
    mean: Annotated[ndarray, Member("fit/mean", shape="d")]
    mean_lo: Annotated[ndarray, Member("fit/mean_remainder", shape="d")]
    scale: Annotated[ndarray | None, Member("fit/scale", shape="d", none=1)] = None
    weight: Annotated[float | None, Member("fit/count", none=0)]
    divisor: Annotated[float, Member("fit/divisor")]
    names: Annotated[Names, Member("fit/names", "names")]
    unweighted_scale: Annotated[ndarray | None, Member("fit/unweighted_scale", shape="d", optional=True)] = None
    bounds: Annotated[ndarray | None, Member("fit/bounds", shape="2d", optional=True)] = None
    layout: Annotated[Layout | None, Member("fit/layout", "layout", optional=True)] = None
    precise_components: Annotated[ndarray | None, Member("fit/precise_components", shape="kd", optional=True)] = None
    empty_columns: Annotated[ndarray | None, Member("fit/empty_columns", "flag", "d", optional=True)] = None
    column_means: Annotated[ndarray | None, Member("fit/column_means", shape="d", optional=True)] = None
    passes: Annotated[int | None, Member("fit/passes", "integer", optional=True)] = None
    principal: Any = None  # if other components were assigned, the fit whose principal axes span them


class GapsState(NamedTuple):
    """The batches that had gaps, as `PairSums`. It is replaced, never changed."""

    census: Annotated[ndarray, Member("gaps/columns", shape="5d")]
    cross: Annotated[ndarray, Member("gaps/products", shape="dd")]
    sums: Annotated[ndarray, Member("gaps/sums", shape="dd")]
    pair_weights: Annotated[ndarray, Member("gaps/weights", shape="dd")]
    rows: Annotated[int, Member("gaps/rows", "integer")]
    weight: Annotated[float, Member("gaps/count")]
    single: Annotated[bool, Member("gaps/float32", "flag")]
    weighted: Annotated[bool, Member("gaps/weighted", "flag")]
    names: Annotated[Names, Member("gaps/names", "names")]


class MomentsState:
    """The rows seen so far. The defaults are those of no rows.

    `rows` counts those of positive weight, and `count` sums their weights without decay. `single` says that every
    batch gave float32. A fit may leave sums that are known to resolve only the first `resolved` variances.
    """

    accumulator: Accumulator | None = None  # its merges are deferred
    gaps: GapsState | None = None  # the other fields, but for `names` and `layout`, leave its rows out
    halflife: Annotated[float | None, Member("moments/halflife", none=0)] = None
    rows: Annotated[int, Member("moments/rows", "integer")] = 0
    count: Annotated[float, Member("moments/count")] = 0.0
    squared_weights: Annotated[float, Member("moments/squared_weights")] = 0.0
    single: Annotated[bool, Member("moments/float32", "flag")] = False
    weighted: Annotated[bool, Member("moments/weighted", "flag")] = False
    names: Annotated[Names, Member("moments/names", "names")] = None
    resolved: Annotated[int | None, Member("moments/resolved", "integer", optional=True)] = None
    layout: Annotated[Layout | None, Member("moments/layout", "layout", optional=True)] = None


FIT_MEMBERS, GAPS_MEMBERS, MOMENTS_MEMBERS = members(FitState), members(GapsState), members(MomentsState)
