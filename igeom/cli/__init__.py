"""The `igeom` command."""

import typer

from igeom.cli import cache
from igeom.cli.mete import mete

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(mete)


@app.callback()
def commands() -> None:
    """Information geometry by automatic differentiation."""


def main() -> None:
    cache.switch_on()
    app()
