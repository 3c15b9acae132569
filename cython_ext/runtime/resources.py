"""The settings of a job: its thread count, its memory limit, and whether it shows progress.

`graphmodels.set_config` writes PROCESS_SETTINGS, and `graphmodels.config_context` sets SETTING_OVERRIDES.
"""

import os
from collections.abc import Mapping
from contextvars import ContextVar
from types import MappingProxyType

# On a large machine, a job that needs more is probably a mistake, such as exact inference at high treewidth.
MAX_DEFAULT_MEMORY_BYTES = 8 * 2**30
# Sizes can be infinite, or integers too large for a float. They are reported as at most this.
MAX_REPORTED_BYTES = 1e300


def _get_default_thread_count() -> int:
    # joblib and Dask set OMP_NUM_THREADS in their workers, to keep libraries from oversubscribing.
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdecimal() and int(requested) > 0:
        return int(requested)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


PROCESS_SETTINGS: dict[str, int] = {
    "threads": _get_default_thread_count(),
    "memory_limit": min(MAX_DEFAULT_MEMORY_BYTES, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2),
    "progress": False,
}
SETTING_OVERRIDES: ContextVar[Mapping[str, int]] = ContextVar("setting_overrides", default=MappingProxyType({}))


def get_setting(name: str) -> int:
    """Return the current context's override of a setting, or else its process-wide value."""
    return SETTING_OVERRIDES.get().get(name, PROCESS_SETTINGS[name])


class Limits:
    """The resource limits of the current context."""

    @property
    def threads(self) -> int:
        return get_setting("threads")

    @property
    def memory_bytes(self) -> int:
        return get_setting("memory_limit")


LIMITS = Limits()


def format_bytes(size: float) -> str:
    """Return `size` to three significant digits, with a binary unit."""
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1024
    return f"{size:.3g} TiB"


def require_memory(size: float, job: str, advice: str = "") -> None:
    """Raise MemoryError if `size` bytes exceed the memory limit. `job` is the subject of the error message."""
    if size > LIMITS.memory_bytes:
        raise MemoryError(
            f"{job} needs {format_bytes(min(size, MAX_REPORTED_BYTES))}, above the memory limit of "
            f"{format_bytes(LIMITS.memory_bytes)} (graphmodels.set_config(memory_limit=...)). {advice}".rstrip()
        )
