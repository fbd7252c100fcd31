"""The limit that a container, or any other control group, puts on this process's CPU time."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from rlbench.measure.cores import read_kernel_file

THIS_PROCESS = Path("/proc/self")


def cpu_quota() -> float | None:
    """How many CPUs' worth of time this process may use, or None if there is no limit."""
    return min(filter(None, map(_quota_of, _control_groups())), default=None)


def throttled_seconds() -> float:
    """Return how long the kernel has paused work to keep to the quota, summed over the CPUs."""
    seconds = 0.0
    for group in filter(_quota_of, _control_groups()):
        counts = dict(map(str.split, read_kernel_file(group / "cpu.stat").splitlines()))
        seconds += int(counts.get("throttled_usec", 0)) / 1e6  # cgroup v2
        seconds += int(counts.get("throttled_time", 0)) / 1e9  # cgroup v1
    return seconds


def _quota_of(group: Path) -> float | None:
    names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")  # v2 has the first, v1 the others
    words = [word for name in names for word in read_kernel_file(group / name).split()]
    if not words or words[0] in ("max", "-1"):
        return None
    allowed, period = map(int, words)
    return allowed / period


def _control_groups() -> Iterator[Path]:
    """The folder of this process's group, and of each above it, whose limits hold for it too."""
    own_group = {}  # by the type of its file system
    for line in read_kernel_file(THIS_PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            own_group["cgroup2"] = PurePosixPath(path)
        elif "cpu" in controllers.split(","):
            own_group["cgroup"] = PurePosixPath(path)
    for line in read_kernel_file(THIS_PROCESS / "mountinfo").splitlines():
        mount, _, file_system = line.partition(" - ")
        kind, *_, options = file_system.split()
        # A container may be shown only its own branch of the tree.
        branch, mount_point = mount.split()[3:5]
        limits_cpu = kind == "cgroup2" or "cpu" in options.split(",")
        if limits_cpu and kind in own_group and own_group[kind].is_relative_to(branch):
            below = own_group.pop(kind).relative_to(branch)
            yield from (Path(mount_point, folder) for folder in [below, *below.parents])
