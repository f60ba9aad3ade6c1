import click

from portal.cli.client import connect
from portal.cli.output import answer, command, table


@command()
@click.option("--name", default="Command line", show_default=True, help="What the token is for.")
@click.option("--days", type=int, help="How long it lasts. By default, until it is revoked.")
def token(name: str, days: int | None) -> None:
    """Make an API token. It is shown this once."""
    made = connect().post("tokens/", name=name, days=days)
    answer(made, made["token"])


@command()
@click.option("--test", "tested", type=int, metavar="ID", help="Try this connection's address and key.")
def connections(tested: int | None) -> None:
    """List your teams' connections."""
    client = connect()
    if tested is not None:
        result = client.post(f"connections/{tested}/test/")
        return answer(result, result["message"])
    rows = list(client.rows("connections/"))
    lines = [
        [r["id"], r["name"], r["team"], r["kind"], r["address"], ", ".join(r["model_names"])] for r in rows
    ]
    return answer(rows, table(["ID", "NAME", "TEAM", "KIND", "ADDRESS", "MODELS"], lines))
