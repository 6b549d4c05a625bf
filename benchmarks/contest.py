"""Run one case: fastpca, then every way that every peer has to make the same call."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from . import hardware, report, timing
from .peers import USUAL, Way

TOLERANCE = {"float64": 1e-9, "float32": 1e-4}  # of the accuracy promise
THROUGH_FLOAT32 = ("covariance", "correlation", "fit", "standardized_fit", "fit_transform")  # given short integers
AS_GIVEN = ("sparse", "mean_filled")  # jobs whose peers take the input as it is
WARM_START = 0.01  # seconds that a first call on new data may lose, once its library has started up

_started: set[str] = set()  # the contenders that have run


@dataclass
class Case:
    """One call on one input."""

    job: str  # the function of each peer module that offers this call
    data: Any  # the argument of every timed call
    options: dict[str, Any]  # passed to that function
    ours: Way
    error: Callable[[Any], float]  # of what a Way reads from its result
    work: hardware.Work
    peers: tuple[str, ...] | None = None  # if set, only contenders whose names start so take part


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
    def usual(self) -> Score:
        return next((score for score in self.peers if score.name.startswith(USUAL)), NOBODY)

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


def working_type(case: Case) -> str:
    """Peers take bytes and 16-bit integers through float32, which is twice as fast as float64."""
    dtype = getattr(case.data, "dtype", None)
    short = dtype is not None and dtype.kind in "biu" and dtype.itemsize <= 2
    return "float32" if short and case.job in THROUGH_FLOAT32 else case.work.dtype


def entrants(case: Case, peers: dict[str, ModuleType], dtype: str) -> Iterator[tuple[str, Way, Callable[[], Any]]]:
    """Each peer's ways, bound to the input. A conversion that the peer needs is part of its time."""
    data = case.data
    plain = data if case.job.startswith(AS_GIVEN) else convert(data, dtype)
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
    budget: float = 0.15,
    rematches: int = 0,
    always: str | None = None,
    verbose: bool = False,
) -> Outcome:
    """Time every contender for about ``budget`` seconds, the likely winners first.

    A contender that cannot win is skipped, unless it belongs to the peer named by ``always``. In each rematch, fastpca
    and the fastest peer are timed again, so that neither is judged on one noisy moment.
    """
    last_library, calls = None, {}

    def seconds_of(name: str, rival: float) -> tuple[float, Any]:
        nonlocal last_library
        library, start_up = name.split()[0], WARM_START if name in _started else timing.START_UP
        if library != last_library:
            timing.settle()
        last_library = library
        _started.add(name)
        return timing.best_time(calls[name], budget, rival, start_up)

    def score(name: str, way: Way, call: Callable[[], Any], rival: float) -> Score:
        calls[name] = call
        seconds, result = seconds_of(name, rival)
        error = case.error(way.read(result))
        if verbose:
            print(f"    {name:32}{report.duration(seconds):>9}  error {report.error(error)}", flush=True)
        return Score(name, seconds, error)

    dtype = working_type(case)
    peak = hardware.peak(dtype)
    outcome = Outcome(score("fastpca", case.ours, partial(case.ours.call, case.data), math.inf), case.work)
    best = math.inf
    for library, way, call in sorted(entrants(case, peers, dtype), key=lambda entrant: entrant[1].flop):
        name = f"{library} {way.label}".strip()
        if case.peers and not name.startswith(case.peers):
            continue
        if library != always and way.flop / peak > timing.BEHIND * best + WARM_START:
            continue  # it would be behind even if it ran at the machine's peak
        try:
            outcome.peers.append(score(name, way, call, math.inf if library == always else best))
        except report.FAILURES as problem:
            print(f"    {name} left out: {report.failure(problem)}")
        else:
            best = outcome.fastest.seconds
    for contender in [outcome.ours, outcome.fastest] * (rematches if outcome.peers else 0):
        if contender.seconds < 2 * timing.LONG_RUN:
            contender.seconds = min(contender.seconds, seconds_of(contender.name, math.inf)[0])
    return outcome
