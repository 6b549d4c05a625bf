"""The libraries that fastpca is timed against: one module each, every call as an expert would write it.

A module offers a job by having a function of that name. The function gets the input as a float array (or
sparse matrix) and the case's options, prepares what can be prepared, and yields a ``Way`` for each
formulation that may be the fastest. What a way's ``read`` must give:

=========================================================  =============================================
``covariance``, ``correlation`` and their kin              the matrix
``fit``, ``stream``, ``batch_pca`` and their kin           descending variances (the call finds axes too)
``transform``, ``inverse_transform``                       the result, the model's axes and its mean
``eigh``                                                   the k largest values, ascending, and vectors
``neighborhoods``                                          each one's least deviation over its largest
the others                                                 the result
=========================================================  =============================================

Optional: ``hold(array)`` puts the input in the library's own container before the clock starts,
``load(data, dtype)`` converts other input on the clock, and ``set_threads(n)`` reaches thread pools that
threadpoolctl does not.
"""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

USUAL = "usual"  # the module of default settings
NAMES = ("numpy", "intelex", "aoclda", "scipy", "torch", "faiss", "sklearn", "pandas", "pgeof", "statsmodels", USUAL)


def unchanged(result: Any) -> Any:
    return result


def first(result: Any) -> Any:
    return result[0]


@dataclass(frozen=True)
class Way:
    """One way to make a call."""

    label: str
    call: Callable[[Any], Any]  # timed
    read: Callable[[Any], Any] = unchanged  # not timed: from the call's result to what is checked
    flop: float = 0  # a lower bound, so that a hopeless way need not run for a minute to lose


Ways = Iterator[Way]


def eigh_flop(d: int, k: int) -> float:
    """Reduction to tridiagonal form, and k vectors transformed back."""
    return 4 / 3 * d**3 + 2 * d**2 * k


def direct_flop(n: int, d: int, k: int) -> float:
    """A fit through the d x d covariance. No LAPACK solves it at over a third of a matrix product's speed."""
    return n * d**2 + 3 * eigh_flop(d, k)


def few(k: int, shape: tuple[int, ...]) -> bool:
    """Whether k is small enough for an iterative or randomised method to have a chance."""
    return min(shape) >= max(64, 4 * k)


def load(names: list[str] | None) -> dict[str, ModuleType]:
    """The peers asked for (all by default), without those that do not import."""
    if unknown := set(names or ()) - set(NAMES):
        raise SystemExit(f"unknown peers {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")
    peers = {}
    for name in NAMES if names is None else names:
        try:
            peers[name] = importlib.import_module(f"{__name__}.with_{name}")
        except (ImportError, OSError) as problem:
            print(f"Skipping {name}: {problem}")
    return peers


@contextlib.contextmanager
def threads(peers: dict[str, ModuleType], count: int, restore: int) -> Iterator[None]:
    """Hold every peer to ``count`` threads."""
    import threadpoolctl

    setters = [peer.set_threads for peer in peers.values() if hasattr(peer, "set_threads")]
    try:
        with threadpoolctl.threadpool_limits(count):
            for setter in setters:
                setter(count)
            yield
    finally:
        for setter in setters:
            setter(restore)
