"""The limits that Linux's control groups put on this process, as in a container or a cluster's job.

The system's own counters don't show them. Both versions of the interface are read.
"""

import os
from collections.abc import Iterator
from math import ceil, inf
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")
# A group's limit, its use, and the prefix of the statistics that count its descendants too.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def memory_left() -> float:
    """Return the bytes that can be taken before a group reaches its limit, or infinity."""
    left = inf
    for group in _groups("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            limit, usage = _words(group / limit_file), _words(group / usage_file)
            if limit and usage and limit != ["max"]:
                left = min(left, int(limit[0]) - int(usage[0]) + _cached_files(group, prefix))
    return left


def usable_cores() -> int:
    """Count the cores that this process may run on, and that its quota of time can keep busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for group in _groups("cpu"):
        version_1 = _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        match _words(group / "cpu.max") or version_1:
            case [quota, period] if quota not in ("max", "-1"):
                limits.append(ceil(int(quota) / int(period)))
    return min(limits)


def _cached_files(group: Path, prefix: str) -> int:
    """Count the bytes of page cache, which are charged to a group but given up on demand."""
    words = _words(group / "memory.stat")
    statistics = dict(zip(words[::2], words[1::2]))
    return sum(int(statistics.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's group and of its ancestors, whose limits bind it too."""
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:  # version 2 has one tree for all
            root = MOUNT
        elif controller in controllers.split(","):
            root = MOUNT / controller
        else:
            continue
        # A container may be told the host's name for its group, and find it mounted as the root.
        group = Path(name.lstrip("/"))
        yield from (root / folder for folder in (group, *group.parents))


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
