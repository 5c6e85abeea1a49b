"""JAX's cache of compiled programs, kept between runs because compiling is a large part of a short fit."""

import os
from contextlib import suppress
from pathlib import Path

import jax

MOST_BYTES = 500_000_000


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "pyvalid"


def use_own_cache() -> None:
    """Give JAX a cache of bounded size, unless the user has chosen one."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = cache_folder() / "jax"
        drop_damaged(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)


def drop_damaged(folder: Path) -> None:
    """Remove the entries that were cut short, which JAX would warn about in every run and never replace.

    JAX stamps an entry in a second file once it is whole. One with no stamp, or changed since, is not to be trusted.
    """
    with suppress(OSError):  # Another process may be tidying too, and a cache that cannot be changed is still of use.
        for entry in folder.glob("*-cache"):
            stamp, found = entry.with_name(entry.name.removesuffix("cache") + "atime"), entry.stat()
            if not (found.st_size and stamp.exists() and found.st_mtime_ns <= stamp.stat().st_mtime_ns):
                entry.unlink()
                stamp.unlink(missing_ok=True)
