"""Refuse what cannot fit in memory, before it is allocated."""

import sys
from contextlib import suppress
from pathlib import Path

MAX_UNCHECKED_BYTES = 2**27  # asking the system would only slow small problems down
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_memory(byte_count: float, subject: str, remedy: str) -> None:
    """Raise a ValueError if `byte_count` is more than this process can have."""
    if byte_count > MAX_UNCHECKED_BYTES and byte_count > (available := get_available_memory()):
        raise ValueError(
            f"{subject} needs about {format_bytes(byte_count)} of memory, "
            f"and there is room for {format_bytes(available)}. {remedy}"
        )


def get_available_memory() -> int:
    """The machine's memory, or a container's or `ulimit -v`'s share of it, less what the process holds."""
    import psutil

    usage = psutil.Process().memory_info()
    limits = [psutil.virtual_memory().total - usage.rss]
    if sys.platform == "linux":
        import resource

        with suppress(OSError, ValueError):  # without a limit, the file is absent or says "max"
            limits.append(int(CONTAINER_LIMIT.read_text()) - usage.rss)
        if (address_limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(address_limit - usage.vms)
    return max(min(limits), 0)


def format_bytes(size: float) -> str:
    if size > 1e15:
        return "a million GB or more"
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
