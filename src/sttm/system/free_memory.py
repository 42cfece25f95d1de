"""How much more memory this process may take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# By controller, of which cgroup v2 names none: the files of the limit and of the use, and the
# prefix of the statistics that take in subgroups.
_ACCOUNTS = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def available() -> int:
    """Bytes left under the tightest limit: the machine's, a control group's or a `ulimit`."""
    return max(0, min([psutil.virtual_memory().available, *_left_in_groups(), *_left_by_ulimit()]))


def _left_in_groups() -> Iterator[int]:
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for controller in _ACCOUNTS.keys() & controllers.split(","):
            for folder in (group, *group.parents):
                # A container sees only some of these folders, and no limit is written "max".
                with suppress(OSError, ValueError):
                    yield _left_in(_GROUPS / controllers / folder, *_ACCOUNTS[controller])


def _left_in(folder: Path, limit: str, use: str, prefix: str) -> int:
    left = int((folder / limit).read_text())
    with suppress(OSError):
        left -= int((folder / use).read_text())
        counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        # The kernel gives cached files back before it kills anything.
        left += sum(int(counts.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))
    return left


def _left_by_ulimit() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken
