"""What differs between operating systems, seen from Python: CPUs, memory, forks and file permissions."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from math import ceil

_OWN_CGROUPS = "/proc/self/cgroup"
_CGROUP_ROOT = "/sys/fs/cgroup"


def _lines(path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            return file.read().splitlines()
    except OSError:
        return []


def _cgroup_folders(controller: str) -> Iterator[str]:
    """Of this process' Linux control groups and all their parents, each of which may set a limit.

    A container often shows its own group at the root, and then the deeper folders do not exist.
    """
    for line in _lines(_OWN_CGROUPS):
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        root = f"{_CGROUP_ROOT}/{controller}" if controllers else _CGROUP_ROOT  # version 1, or version 2
        steps = path.rstrip("/").split("/")
        for depth in range(len(steps)):
            yield root + "/".join(steps[: depth + 1])


def _numbers(folder: str, *names: str) -> list[int]:
    """Those in the files that exist. The words for no limit, "max" and "-1", are left out."""
    words = [word for name in names for line in _lines(f"{folder}/{name}") for word in line.split()]
    return [int(word) for word in words if word.isdecimal()]


@cache
def cpu_quota() -> int | None:
    """The CPUs' worth of time that a container allows, rounded up."""
    pairs = (_numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for folder in _cgroup_folders("cpu"))
    return min((ceil(pair[0] / pair[1]) for pair in pairs if len(pair) == 2), default=None)


def visible_cpus() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _memory_size() -> int:
    """Of the machine, or of the container if that is less."""
    if sys.platform == "win32":
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX: its own size, and then the physical memory
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in _cgroup_folders("memory"):
        sizes += _numbers(folder, "memory.max", "memory.limit_in_bytes")
    return min(sizes)


def memory_limit() -> int:
    """The bytes that this process may use."""
    if sys.platform == "win32":
        return _memory_size()
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_AS)[0]
    return _memory_size() if allowed == resource.RLIM_INFINITY else min(_memory_size(), allowed)


def after_fork(function: Callable[[], None]) -> None:
    """Have it called in each forked child."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=function)


def copy_permissions(descriptor: int, old: os.stat_result) -> None:
    """Give an open file the owners and mode of one that it will replace. On Windows it has those of its folder."""
    if sys.platform != "win32":
        for owners in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):  # giving a file away takes privileges
                os.fchown(descriptor, *owners)
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
