"""`python -m igeom`."""

from igeom.cli import app

app(prog_name="igeom")
