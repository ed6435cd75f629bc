"""How many cores this process can keep busy. In a container that is often far fewer than it can see."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([visible, *_quotas(root)])


def _quotas(root: Path) -> Iterator[int]:
    """Of the process's cgroup and of those above it. A container sees its own cgroup at the top."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:  # not Linux
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:  # cgroup v2
            mount, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # no quota is a missing file, "max" or -1
                quota, period = (int(word) for file in files for word in (mount / folder / file).read_text().split())
                if quota > 0:
                    yield math.ceil(quota / period)
