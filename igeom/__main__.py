"""`python -m igeom`."""

from igeom.cli import main

main()
