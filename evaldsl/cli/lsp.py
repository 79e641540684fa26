from importlib.util import find_spec

import click

from evaldsl.core.errors import MissingExtra


@click.command()
@click.option(
    "--stdio",
    is_flag=True,
    expose_value=False,
    hidden=True,
    help="Ignored. Accepted because some editors always pass it.",
)
def command() -> None:
    """Start the language server, which talks to an editor over standard input and output.

    The server calls no models, runs none of your code and downloads nothing.
    """
    if find_spec("pygls") is None:
        raise MissingExtra("the language server", "lsp")
    from evaldsl.lsp.server import serve

    serve()
