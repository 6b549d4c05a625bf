"""EM to convergence, with Anderson acceleration.

Each pass proposes the combination of the last steps whose residuals combine to the least (Walker and Ni, "Anderson
acceleration for fixed-point iterations", 2011). A proposal that lowers the likelihood is dropped for a shorter step,
so the models that are accepted never lose likelihood, beyond its rounding.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

MOST_PASSES = 2000
_DEPTH = 48  # steps that are remembered
_HISTORY_CELLS = 1 << 20  # fewer steps are, if they would take more than this
_LEAST_DEPTH = 6
_RIDGE = 1e-12  # keeps the combination bounded when the steps are nearly dependent
_RETREAT = 0.25  # the share of a failed proposal that is tried next
_ROUNDING = 1e-13  # of a residual, which no further pass reduces
_STALLED_STEPS = 60  # a residual under the tolerance that has not halved in this many is ill-conditioned rounding


class Step(NamedTuple):
    """One pass from a model, whose parameters are one vector."""

    likelihood: float  # of that model, for each row
    rounding: float  # of the likelihood
    plain: np.ndarray  # the change that EM makes
    bold: np.ndarray  # the same, lengthened where EM is known to fall short
    relative: Callable[[np.ndarray], np.ndarray]  # turns a change into relative changes of the results
    answer: Any  # what is reported if this is the last pass


class Problem(Protocol):
    def step(self, parameters: np.ndarray) -> Step: ...

    def admissible(self, parameters: np.ndarray, plain: np.ndarray) -> np.ndarray:
        """These parameters, or the nearest that are a model. `plain` are those that EM would try."""


class _History:
    """Differences between consecutive accepted steps: of their targets, and of their residuals."""

    def __init__(self, size: int) -> None:
        depth = min(max(_HISTORY_CELLS // size, _LEAST_DEPTH), _DEPTH, size)
        self.targets, self.residuals = np.empty((2, depth, size))
        self.products = np.empty((depth, depth))
        self.count = 0
        self.last: tuple[np.ndarray, np.ndarray] | None = None

    def forget(self) -> None:
        self.count = 0

    def propose(self, target: np.ndarray, residual: np.ndarray) -> np.ndarray | None:
        last, self.last = self.last, (target, residual)
        length = 0.0 if last is None else np.sqrt(np.square(residual - last[1]).sum())
        if last is None or not length > 0:
            return None
        slot, self.count = self.count % len(self.targets), self.count + 1
        held = min(self.count, len(self.targets))
        self.targets[slot], self.residuals[slot] = (target - last[0]) / length, (residual - last[1]) / length
        residuals = self.residuals[:held]
        self.products[slot, :held] = self.products[:held, slot] = np.einsum("ij,j->i", residuals, residuals[slot])
        system = self.products[:held, :held] + _RIDGE * np.eye(held)
        shares = np.linalg.solve(system, np.einsum("ij,j->i", residuals, residual))
        return target - np.einsum("i,ij->j", shares, self.targets[:held])


def _size(change: np.ndarray) -> float:
    return float(np.abs(change).max())


def _attempts(step: Step, parameters: np.ndarray, proposal: np.ndarray | None) -> Iterator[np.ndarray]:
    """From the boldest to the plain step, which cannot fail."""
    bold = parameters + step.bold
    if proposal is not None:
        yield proposal
        yield bold + _RETREAT * (proposal - bold)
    if step.bold is not step.plain:
        yield bold
    yield parameters + step.plain


def converge(problem: Problem, parameters: np.ndarray, tolerance: float) -> tuple[Any, int, bool]:
    """The last answer, the number of passes, and whether it is within this relative tolerance of the limit."""
    history, step, passes = _History(len(parameters)), problem.step(parameters), 1
    slowness = 1.0  # how many times its residual a model has been from the limit
    record, stalled = np.inf, 0
    while passes < MOST_PASSES:
        plain, bold, residual = parameters + step.plain, parameters + step.bold, step.relative(step.bold)
        proposal = history.propose(bold, residual)
        change = residual if proposal is None else step.relative(proposal - parameters)
        distance, size = _size(change), _size(residual)
        record, stalled = (size, 0) if size < record / 2 else (record, stalled + 1)
        only_rounding = size <= _ROUNDING or (stalled > _STALLED_STEPS and size <= tolerance)
        if only_rounding or max(distance, size * slowness) <= tolerance:
            return step.answer, passes, True
        if proposal is not None and (change * residual).sum() < 0:
            proposal = 2 * bold - proposal  # it heads for a saddle point, and the way up is the opposite one
        for attempt in _attempts(step, parameters, proposal):
            parameters = problem.admissible(attempt, plain)
            following, passes = problem.step(parameters), passes + 1
            if following.likelihood >= step.likelihood - step.rounding:
                break
        if attempt is proposal:
            slowness = max(slowness, distance / size)
        else:
            history.forget()
        step = following
    return step.answer, passes, False
