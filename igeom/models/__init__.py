"""Models that are not exponential families, by name."""

from collections.abc import Callable
from typing import Any

from igeom.core.model import Model
from igeom.core.registries import Registry
from igeom.models.catalogue import CATALOGUE

_MODELS: Registry[Model] = Registry("model", CATALOGUE)


def get(name: str, /, **held: Any) -> Model:
    """The model of this name. A parameter that is given is held fixed: get("student-t", df=3)."""
    return _MODELS.get(name, **held)


def names() -> list[str]:
    """The registered names, in alphabetical order."""
    return _MODELS.names()


def register(name: str, constructor: Callable[..., Model], *, replace: bool = False) -> None:
    """Make `get(name, **settings)` return `constructor(**settings)`."""
    _MODELS.register(name, constructor, replace)


__all__ = ["get", "names", "register"]
