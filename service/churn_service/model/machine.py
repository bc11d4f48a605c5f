"""Fitting the process to its machine: the cores that it may use, and how it keeps memory."""

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores(cgroup: Path = _CGROUP) -> int:
    """The cores that this process is pinned to, or its container's CPU quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, then v1
        if (cgroup / files[0]).exists():
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
            if quota.isdigit():
                return max(1, min(cores, math.ceil(int(quota) / int(period))))
    return cores


def reuse_freed_memory() -> None:
    """For a process of our own. Freeing one large block raises the size at which glibc gives memory back,
    so that each batch's arrays are not faulted in afresh.
    """
    bytes(30 * 2**20)
