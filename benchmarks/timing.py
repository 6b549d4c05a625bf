"""The stopwatch: warm up, loop short calls, keep the best run."""

import math
import time
import timeit
from collections.abc import Callable
from typing import Any

PAUSE = 0.2  # BLAS and OpenMP workers keep spinning for up to this long after a call
DROP = 3.0  # a contender this many times slower than its rival gets one timed run
BEHIND = 1.5  # one this far behind cannot win on noise, so long calls get fewer runs
SHORTEST_RUN = 1e-3  # shorter calls are looped, so that the clock's own cost vanishes
START_UP = 0.5  # the most that a library's first call may spend on lazy imports and thread pools
LONG_RUN = 1.0  # a call this long gains nothing from a warm-up, and little from being repeated


def settle() -> None:
    """Pause for as long as some thread of this process is still spinning."""
    step = 0.01
    for _ in range(round(PAUSE / step)):
        before = time.process_time()
        time.sleep(step)
        if time.process_time() - before < step / 5:
            return


def best_time(
    call: Callable[[], Any], budget: float = 0.3, rival: float = math.inf, start_up: float = START_UP
) -> tuple[float, Any]:
    """Seconds per call in the best of the runs that fit in ``budget`` seconds, and the call's result."""
    start = time.perf_counter()
    result = call()
    warm_up = time.perf_counter() - start
    if warm_up > min(DROP * rival, LONG_RUN) + start_up:
        return warm_up, result

    timer = timeit.Timer(call)
    loops = 1
    while (elapsed := timer.timeit(loops)) < SHORTEST_RUN:
        loops *= 4
    runs = [elapsed]
    fewest = 3 if elapsed < budget else 2 if elapsed < 2 * budget else 1
    while len(runs) < fewest or sum(runs) < budget:
        lag = min(runs) / loops / rival
        if lag > DROP or (lag > BEHIND and sum(runs) + warm_up > budget):
            break
        runs.append(timer.timeit(loops))
    return min(min(runs) / loops, warm_up), result


def time_alone(call: Callable[[], Any], budget: float = 0.3) -> float:
    """The best time of a call, once the previous contender's workers have gone to sleep."""
    settle()
    return best_time(call, budget)[0]
