"""What Linux says of the CPUs: which share a core, which to take first, and any quota on them."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

CPU_FOLDERS = Path("/sys/devices/system/cpu")
_SPEED_CLASS_KHZ = 500_000  # cores of one kind differ a little in their top speed
THIS_PROCESS = Path("/proc/self")


def read_kernel_file(path: Path | str) -> str:
    """The text of a file under /proc or /sys, or nothing on a system that lacks it."""
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""


def core_of(cpu: int) -> frozenset[int]:
    """The CPUs on the same physical core as this one, itself included."""
    listing = read_kernel_file(CPU_FOLDERS / f"cpu{cpu}/topology/thread_siblings_list")
    cpus = {cpu}
    for span in filter(None, listing.split(",")):
        first, _, last = span.partition("-")
        cpus.update(range(int(first), int(last or first) + 1))
    return frozenset(cpus)


def cores_of(cpus: Iterable[int]) -> set[frozenset[int]]:
    """The physical cores that these CPUs lie on."""
    return set(map(core_of, cpus))


def best_first(cpus: Collection[int], busy: Collection[int]) -> list[int]:
    """Orders CPUs so that any first few are idle, on distinct cores, and then fast."""
    idle = set(cpus).difference(busy)

    def rank(cpu: int) -> tuple[bool, int, bool, int, int]:
        core = core_of(cpu)
        earlier_on_its_core = sum(sibling < cpu for sibling in core & idle)
        has_busy_sibling = not core.isdisjoint(busy)
        top_khz = int(read_kernel_file(CPU_FOLDERS / f"cpu{cpu}/cpufreq/cpuinfo_max_freq") or 0)
        slowness = -top_khz // _SPEED_CLASS_KHZ
        # High numbers first, since CPU 0 takes most interrupts.
        return cpu in busy, earlier_on_its_core, has_busy_sibling, slowness, -cpu

    return sorted(cpus, key=rank)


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
