"""Censuses, from files and DataFrames."""

from igeom.mete.census.census import Census
from igeom.mete.census.errors import CensusError
from igeom.mete.census.reading import read_census

__all__ = ["Census", "CensusError", "read_census"]
