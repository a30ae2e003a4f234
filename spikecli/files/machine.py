"""How much memory this process may use."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, PurePosixPath

_PROC = Path("/proc/self")
_LIMIT_FILES = {"cgroup": "memory.limit_in_bytes", "cgroup2": "memory.max"}
_USABLE_SHARE = 0.8
"""The rest is for the interpreter, its libraries and the errors of our forecasts."""
_budget: ContextVar[int | None] = ContextVar("memory budget", default=None)


def usable_memory() -> int:
    """Bytes that may be planned on: the run's budget, or outside a run the default one."""
    budget = _budget.get()
    if budget is None:
        import psutil

        return int(_USABLE_SHARE * min(psutil.virtual_memory().total, process_limit()))
    return budget


@contextmanager
def memory_budget(asked: float | None) -> Iterator[int]:
    """Fix what `usable_memory` returns in this block, and yield it.

    The bytes `asked` for replace the default, but cannot lift a limit that the system enforces.
    """
    budget = usable_memory() if asked is None else int(min(asked, process_limit(), sys.maxsize))
    token = _budget.set(budget)
    try:
        yield budget
    finally:
        _budget.reset(token)


def process_limit() -> float:
    """Bytes that the system lets this process take: infinite if it sets no limit."""
    return min([_free_address_space(), *_cgroup_limits()])


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.3g} GB" if size < 1e12 else f"{size / 1e12:.3g} TB"


def _free_address_space() -> float:
    """What `ulimit -v` leaves. The libraries that are already mapped count against it."""
    if sys.platform == "win32":
        return math.inf
    import resource

    import psutil

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return math.inf
    return max(limit - psutil.Process().memory_info().vms, 0)


def _cgroup_limits() -> Iterator[int]:
    """The limits of this process's cgroup and of those above it, where SLURM sets a job's."""
    try:
        memberships, mounts = (
            (_PROC / name).read_text(errors="replace").splitlines()
            for name in ("cgroup", "mountinfo")
        )
    except OSError:  # not Linux
        return
    groups = {}
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in mounts:
        mount, _, filesystem = line.partition(" - ")
        if (version := filesystem.partition(" ")[0]) not in groups:
            continue
        # A container mounts only its own part of the tree, from `root` down.
        root, folder = mount.split()[3:5]
        for group in (groups[version], *groups[version].parents):
            with suppress(OSError, ValueError):  # not mounted here, or the word "max"
                yield int(Path(folder, group.relative_to(root), _LIMIT_FILES[version]).read_text())
