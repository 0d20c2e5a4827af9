"""Ways to make a family, and the registry of families by name."""

from igeom.families.registry import get, names, register

__all__ = ["get", "names", "register"]
