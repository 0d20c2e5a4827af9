"""Families by name."""

import difflib
import inspect
from collections.abc import Callable
from typing import Any

from igeom.core.arrays import require_float64
from igeom.core.errors import UsageError
from igeom.core.family import Family

_CONSTRUCTORS: dict[str, Callable[..., Family]] = {}


def register(name: str, constructor: Callable[..., Family], *, replace: bool = False) -> None:
    """Make `get(name, **settings)` return `constructor(**settings)`."""
    if not isinstance(name, str) or not callable(constructor):
        raise UsageError("register takes a name, and a function that returns a family.")
    if name in _CONSTRUCTORS and not replace:
        raise UsageError(f"A family named {name!r} exists. Choose another, or pass replace=True.")
    _CONSTRUCTORS[name] = constructor


def names() -> list[str]:
    """The registered names, in alphabetical order."""
    return sorted(_CONSTRUCTORS)


def get(name: str, /, **settings: Any) -> Family:
    """The family registered under `name`, such as get("mete", N=547, E=15868.26)."""
    require_float64()
    if name not in _CONSTRUCTORS:
        close = difflib.get_close_matches(str(name).lower(), _CONSTRUCTORS, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise UsageError(f"No family is named {name!r}.{hint} Known: {', '.join(names())}.")
    constructor = _CONSTRUCTORS[name]
    signature = inspect.signature(constructor)
    try:
        signature.bind(**settings)
    except TypeError as error:
        wanted = ", ".join(signature.parameters) or "none"
        raise UsageError(f"The settings of {name!r} are: {wanted} ({error}).") from None
    return constructor(**settings)
