"""The command's memory of its compiled code, in a folder that only the user can read or write."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

_folder: Path | None = None


def switch_on() -> None:
    """Cached code is run, so a folder that others could write to is not used."""
    global _folder
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "igeom"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        private = os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)
        if private and os.access(folder, os.W_OK) and not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
            _folder = folder
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


def remembered(function: Callable[[str, Any], Any], option: str, array: np.ndarray) -> Any:
    """function(option, array), compiled. JAX caches the compilation, and this the tracing."""
    if _folder is None:
        return jax.jit(function, static_argnums=0)(option, array)
    from jax import export

    sources = b"".join(
        path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))
    )
    what = function.__name__, option, array.shape, jax.__version__, jax.default_backend()
    path = _folder / f"{hashlib.sha256(sources + repr(what).encode()).hexdigest()}.traced"
    with suppress(OSError):
        checksum, program = (stored := path.read_bytes())[:32], bytearray(stored[32:])
        if hashlib.sha256(program).digest() == checksum:
            return export.deserialize(program).call(array)
    program = export.export(jax.jit(partial(function, option)))(array).serialize()
    with suppress(OSError), tempfile.TemporaryDirectory(dir=_folder) as scratch:
        (draft := Path(scratch) / "draft").write_bytes(hashlib.sha256(program).digest() + program)
        draft.replace(path)
    return export.deserialize(program).call(array)
