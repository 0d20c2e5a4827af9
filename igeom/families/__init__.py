"""Ways to make a family, and the registry of families by name."""

from collections.abc import Callable
from typing import Any

from igeom.core.family import Family
from igeom.core.registries import Registry
from igeom.families.catalogue import CATALOGUE
from igeom.families.combining import linear, product

_FAMILIES: Registry[Family] = Registry("family", CATALOGUE)


def get(name: str, /, **settings: Any) -> Family:
    """The family registered under `name`, such as get("mete", N=547, E=15868.26)."""
    return _FAMILIES.get(name, **settings)


def names() -> list[str]:
    """The registered names, in alphabetical order."""
    return _FAMILIES.names()


def register(name: str, constructor: Callable[..., Family], *, replace: bool = False) -> None:
    """Make `get(name, **settings)` return `constructor(**settings)`."""
    _FAMILIES.register(name, constructor, replace)


__all__ = ["get", "linear", "names", "product", "register"]
