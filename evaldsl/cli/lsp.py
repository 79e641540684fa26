from importlib.util import find_spec

import click

from evaldsl.errors import MissingExtra


@click.command()
@click.option("--stdio", is_flag=True, expose_value=False, hidden=True, help="Some editors always pass this.")
def command() -> None:
    """Serve an editor with the Language Server Protocol, on standard input and output.

    It calls no model, runs none of your code and fetches nothing.
    """
    if find_spec("pygls") is None:
        raise MissingExtra("the language server", "lsp")
    from evaldsl.lsp.server import serve

    serve()
