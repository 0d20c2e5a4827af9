"""Ways to make a family, and the registry of families by name."""

from igeom.families.catalogue import CATALOGUE
from igeom.families.combining import linear, product
from igeom.families.registry import get, names, register

for _name, _constructor in CATALOGUE.items():
    register(_name, _constructor)

__all__ = ["get", "linear", "names", "product", "register"]
