"""Censuses, from files and DataFrames."""

from igeom.mete.census.errors import CensusError
from igeom.mete.census.reading import Census, read_census

__all__ = ["Census", "CensusError", "read_census"]
