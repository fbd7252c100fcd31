"""What Linux says of the CPUs: which share a core, and the order in which a case takes them."""

from collections.abc import Collection, Iterable
from pathlib import Path

CPU_FOLDERS = Path("/sys/devices/system/cpu")
_SPEED_CLASS_KHZ = 500_000  # cores of one kind differ a little in their top speed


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
