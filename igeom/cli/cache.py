"""JAX's cache of compiled code, in a folder that only the user can read or write."""

import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

_DAMAGED = "Error reading persistent compilation cache entry"


def switch_on() -> None:
    """Cached code is run, so a folder that others could write to is not used."""
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "igeom"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        private = os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)
        if private and os.access(folder, os.W_OK) and not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
            _empty_when_damaged(folder)
            if jax.__version_info__ < (0, 11):  # which logs a false alarm for each entry it loads
                jax.config.update("jax_logging_level", "CRITICAL")


def _empty_when_damaged(folder: Path) -> None:
    """JAX warns of a half-written entry, but neither names its file nor ever replaces it."""
    show = warnings.showwarning

    def handle(message: Warning | str, *place: Any, **more: Any) -> None:
        if not str(message).startswith(_DAMAGED):
            return show(message, *place, **more)
        for entry in folder.glob("*-cache"):
            with suppress(OSError):
                entry.unlink()

    warnings.filterwarnings("always", _DAMAGED)
    warnings.showwarning = handle
