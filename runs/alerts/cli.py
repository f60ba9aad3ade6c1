import sys
from typing import Any

import click

from portal.cli.client import connect
from portal.cli.output import answer, can_ask, command, table


@command()
@click.option("--open", "only_open", is_flag=True, help="Only those that need attention.")
@click.option("--kind", help="Such as failed or new_best.")
@click.option("--limit", type=click.IntRange(1, 1000), default=30, show_default=True)
@click.option("--dismiss", type=int, metavar="ID", help="Take this one off the list of what needs attention.")
def alerts(only_open: bool, kind: str | None, limit: int, dismiss: int | None) -> None:
    """List your teams' alerts, newest first."""
    if dismiss is not None:
        return answer(connect().post(f"alerts/{dismiss}/dismiss/"), "Dismissed.")
    rows = connect().get("alerts/", open=only_open, kind=kind, limit=limit)["results"]
    return answer(rows, alerts_table(rows) if rows else "No alerts.")


def alerts_table(rows: list[dict[str, Any]]) -> str:
    lines = [[r["id"], r["kind"], r["run"], r["subject"], " ".join(r["message"].split())] for r in rows]
    return table(["ALERT", "KIND", "RUN", "ABOUT", "MESSAGE"], lines)


@click.group()
def destinations() -> None:
    """Where alerts are sent. For site administrators."""


@destinations.add_command
@command("list")
def list_destinations() -> None:
    """Show each destination, and whether it gets its alerts."""
    rows = list(connect().rows("destinations/"))
    lines = [[r["id"], r["name"], r["service"], r["team"] or "all", r["waiting"], r["error"]] for r in rows]
    answer(rows, table(["ID", "NAME", "SERVICE", "TEAM", "WAITING", "ERROR"], lines))


@destinations.add_command
@command()
@click.argument("name")
@click.option("--team", help="Default: every team.")
@click.option("--kind", "kinds", multiple=True, help="Such as failed. Repeat it for more. Default: all.")
@click.option("--notifier", help="One that a plugin adds, in place of Apprise.")
def add(name: str, team: str | None, kinds: tuple[str, ...], notifier: str | None) -> None:
    """Add one. Its address, an Apprise URL, is asked for or read from standard input."""
    address = click.prompt("Address", hide_input=True, err=True) if can_ask() else sys.stdin.readline()
    made = connect().post(
        "destinations/", name=name, address=address, team=team, kinds=kinds, notifier=notifier
    )
    answer(made, f"Added destination {made['id']} ({made['service']}).")


@destinations.add_command
@command()
@click.argument("number", metavar="ID", type=int)
def test(number: int) -> None:
    """Send it a test message."""
    result = connect().post(f"destinations/{number}/test/")
    answer(result, result["message"])


@destinations.add_command
@command()
@click.argument("number", metavar="ID", type=int)
def remove(number: int) -> None:
    """Delete it, with whatever it has yet to get."""
    connect().call("DELETE", f"destinations/{number}/")
    answer({"id": number}, "Removed.")
