"""Settings for the whole process, and overrides for one thread."""

from collections.abc import Iterator
from contextlib import contextmanager

from cython_ext.runtime.resources import PROCESS_SETTINGS, SETTING_OVERRIDES, get_setting
from cython_ext.vector import SIMD_LEVEL
from graphmodels.utils.checks import check_flag, check_integer, check_positive
from graphmodels.utils.docstrings import inherit_docstring

MAX_THREADS = 4096  # above any machine's core count, so a larger value is a mistake


def get_config() -> dict[str, int | str]:
    """Return the calling thread's settings.

    Returns
    -------
    dict
        The value of each parameter of `set_config`.
    """
    return {name: get_setting(name) for name in PROCESS_SETTINGS} | {"simd": SIMD_LEVEL}


def set_config(
    *,
    threads: int | None = None,
    memory_limit: float | None = None,
    progress: bool | None = None,
    simd: str | None = None,
) -> None:
    """Change settings for the whole process. A setting that is None keeps its value.

    Parameters
    ----------
    threads : int or None
        The maximum number of threads that a kernel uses.
    memory_limit : float or None
        The number of bytes above which a job raises MemoryError.
    progress : bool or None
        Whether long fits show progress bars.
    simd : str or None
        The instruction set, which is fixed at import. Only its current value is accepted, so that the result of
        `get_config` can be passed back.
    """
    settings = _validate_settings(threads, memory_limit, progress, simd)
    PROCESS_SETTINGS.update(settings)
    # Inside a config_context, the new values also replace that block's overrides.
    SETTING_OVERRIDES.set({name: value for name, value in SETTING_OVERRIDES.get().items() if name not in settings})


@contextmanager
@inherit_docstring(set_config)
def config_context(
    *,
    threads: int | None = None,
    memory_limit: float | None = None,
    progress: bool | None = None,
    simd: str | None = None,
) -> Iterator[None]:
    """Override settings within a `with` block, for the calling thread or asyncio task only.

    The library's worker threads use the settings of the thread that they work for.

    Yields
    ------
    None
        The settings apply until the block exits.

    Examples
    --------
    >>> import graphmodels as gm
    >>> with gm.config_context(threads=1):
    ...     gm.get_config()["threads"]
    1
    """
    settings = _validate_settings(threads, memory_limit, progress, simd)
    token = SETTING_OVERRIDES.set({**SETTING_OVERRIDES.get(), **settings})
    try:
        yield
    finally:
        SETTING_OVERRIDES.reset(token)


def _validate_settings(
    threads: int | None, memory_limit: float | None, progress: bool | None, simd: str | None
) -> dict[str, int]:
    """Return the settings that are not None."""
    if simd not in (None, SIMD_LEVEL):
        raise ValueError(
            f"simd={simd!r} differs from {SIMD_LEVEL!r}, which is in use. Set GRAPHMODELS_SIMD before import"
        )
    settings = {}
    if threads is not None:
        settings["threads"] = check_integer("threads", threads, 1, MAX_THREADS)
    if memory_limit is not None:
        settings["memory_limit"] = int(check_positive("memory_limit", memory_limit))
    if progress is not None:
        settings["progress"] = check_flag("progress", progress)
    return settings
