"""Run one case: fastpca, then every way that every peer has to make the same call."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from . import hardware, report, timing
from .peers import Way

TOLERANCE = {"float64": 1e-9, "float32": 1e-4}  # of the accuracy promise


@dataclass
class Case:
    """One call on one input."""

    job: str  # the function of each peer module that offers this call
    data: Any  # the argument of every timed call
    options: dict[str, Any]  # passed to that function
    ours: Way
    error: Callable[[Any], float]  # of what a Way reads from its result
    work: hardware.Work
    peers: tuple[str, ...] | None = None  # set where only contenders whose names start so offer the interface


@dataclass
class Score:
    name: str
    seconds: float
    error: float


NOBODY = Score("none", math.nan, math.nan)


@dataclass
class Outcome:
    ours: Score
    work: hardware.Work
    peers: list[Score] = field(default_factory=list)

    @property
    def fastest(self) -> Score:
        return min(self.peers, key=lambda score: score.seconds, default=NOBODY)

    @property
    def ratio(self) -> float:
        return self.fastest.seconds / self.ours.seconds

    @property
    def ratio_to_accurate(self) -> float:
        """The ratio to the fastest peer that is inside our tolerance, or as accurate as we are."""
        allowed = max(TOLERANCE[self.work.dtype], self.ours.error)
        seconds = min((score.seconds for score in self.peers if score.error <= allowed), default=math.nan)
        return seconds / self.ours.seconds


def convert(data: Any, dtype: str) -> np.ndarray:
    """What a peer's user does first with a dataframe, integers, or strides that BLAS cannot take."""
    array = np.asarray(data.to_numpy() if hasattr(data, "to_numpy") else data, dtype=dtype)
    return array if array.itemsize in array.strides else np.ascontiguousarray(array)


def entrants(case: Case, peers: dict[str, ModuleType]) -> Iterator[tuple[str, Way, Callable[[], Any]]]:
    """Each peer's ways, bound to the input. A conversion that the peer needs is part of its time."""
    data, dtype = case.data, case.work.dtype
    plain = data if case.job.startswith("sparse") else convert(data, dtype)
    for name, peer in peers.items():
        if not hasattr(peer, case.job):
            continue
        hold = getattr(peer, "hold", lambda array: array)
        load = getattr(peer, "load", lambda data, dtype, hold=hold: hold(convert(data, dtype)))
        try:
            for way in getattr(peer, case.job)(plain, **case.options):
                if plain is data:
                    yield name, way, partial(way.call, hold(data))
                else:
                    yield name, way, lambda way=way, load=load: way.call(load(data, dtype))  # type: ignore[misc]
        except report.FAILURES as problem:
            print(f"    {name} left out: {report.failure(problem)}")


def compete(
    case: Case,
    peers: dict[str, ModuleType],
    *,
    budget: float = 0.25,
    rematches: int = 0,
    pause: Callable[[], None] = timing.pause,
    verbose: bool = False,
) -> Outcome:
    """Time every contender for about ``budget`` seconds, the likely winners first.

    In each rematch, fastpca and the fastest peer are timed again, so that neither is judged on one noisy moment.
    """

    def score(name: str, way: Way, call: Callable[[], Any], rival: float) -> Score:
        seconds, result = timing.best_time(call, budget, rival)
        error = case.error(way.read(result))
        if verbose:
            print(f"    {name:32}{report.duration(seconds):>9}  error {report.error(error)}", flush=True)
        return Score(name, seconds, error)

    peak = hardware.peak(case.work.dtype)
    pause()
    outcome = Outcome(score("fastpca", case.ours, partial(case.ours.call, case.data), math.inf), case.work)
    best, calls = math.inf, {}
    for library, way, call in sorted(entrants(case, peers), key=lambda entrant: entrant[1].flop):
        name = f"{library} {way.label}".strip()
        if case.peers and not name.startswith(case.peers):
            continue
        if way.flop / peak > timing.DROP * best + timing.START_UP:
            continue  # it would be dropped even if it ran at the machine's peak
        pause()
        try:
            outcome.peers.append(score(name, way, call, best))
        except report.FAILURES as problem:
            print(f"    {name} left out: {report.failure(problem)}")
        else:
            best, calls[name] = outcome.fastest.seconds, call
    calls["fastpca"] = partial(case.ours.call, case.data)
    for contender in [outcome.ours, outcome.fastest] * (rematches if outcome.peers else 0):
        pause()
        contender.seconds = min(contender.seconds, timing.best_time(calls[contender.name], budget)[0])
    return outcome
