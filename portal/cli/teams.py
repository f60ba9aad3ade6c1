"""Commands for a team's people, for your tokens and for the audit trail."""

import itertools
from typing import Any

import click

from portal.cli.client import Client, connect
from portal.cli.options import team_option
from portal.cli.output import answer, command, table
from portal.errors import InvalidArgumentError

ROLES = ("viewer", "member", "owner")

team = click.Group("team", help="Show and manage a team's people.")
limit_option = click.option("--limit", type=click.IntRange(1), default=100, show_default=True)


def _path_of(client: Client, name: str | None) -> str:
    teams = list(client.rows("teams/"))
    match [each for each in teams if name in (None, each["name"])]:
        case [only]:
            return f"teams/{only['id']}/"
    names = ", ".join(each["name"] for each in teams)
    raise InvalidArgumentError(f"Choose a team with --team: {names}." if teams else "You are in no team.")


def _people(teams: list[dict[str, Any]]) -> str:
    rows = [
        [each["name"], member["username"], member["role"]] for each in teams for member in each["members"]
    ]
    return table(["TEAM", "USER", "ROLE"], rows)


@team.add_command
@command("list")
def list_teams() -> None:
    """List your teams and their people."""
    teams = list(connect().rows("teams/"))
    answer(teams, _people(teams))


@team.add_command
@command("role")
@click.argument("username")
@click.argument("role", type=click.Choice([*ROLES, "none"]))
@team_option
def set_role(username: str, role: str, team: str | None) -> None:
    """Add a user or change their role. The role `none` removes them."""
    client = connect()
    changed = client.post(f"{_path_of(client, team)}members/", username=username, role=role)
    answer(changed, _people([changed]))


@team.add_command
@command()
@click.option("--role", type=click.Choice(ROLES), default="member", show_default=True)
@click.option("--for", "label", help="A reminder of whom it is for.")
@click.option("--days", type=int, help="How long it lasts. Default: 7.")
@team_option
def invite(team: str | None, **fields: Any) -> None:
    """Make a link that lets one person in. It is shown this once."""
    client = connect()
    made = client.post(f"{_path_of(client, team)}invitations/", **fields)
    answer(made, made["url"])


@team.add_command
@command()
@click.option("--revoke", type=click.IntRange(1), metavar="ID", help="Revoke this one first.")
@team_option
def invitations(revoke: int | None, team: str | None) -> None:
    """List the open invitations."""
    client = connect()
    path = f"{_path_of(client, team)}invitations/"
    if revoke:
        client.call("DELETE", f"{path}{revoke}/")
    rows = list(client.rows(path))
    lines = [[r["id"], r["label"], r["role"], r["created_by"], r["expires_at"][:16]] for r in rows]
    answer(rows, table(["ID", "FOR", "ROLE", "FROM", "EXPIRES"], lines))


@team.add_command
@command()
@click.argument("link")
def join(link: str) -> None:
    """Use an invitation with the account that you have."""
    joined = connect().post("teams/join/", link=link)
    answer(joined, f"Welcome to {joined['name']}.")


@command()
@click.option("--revoke", type=click.IntRange(1), metavar="ID", help="Revoke this one.")
def tokens(revoke: int | None) -> None:
    """List your API tokens."""
    client = connect()
    if revoke:
        client.call("DELETE", f"tokens/{revoke}/")
        return answer({"id": revoke}, f"Token {revoke} is revoked.")
    rows = list(client.rows("tokens/"))
    lines = [[r["id"], r["name"], r["created_at"][:16], (r["expires_at"] or "never")[:16]] for r in rows]
    return answer(rows, table(["ID", "NAME", "MADE", "EXPIRES"], lines))


@command()
@click.option("--search", "q", help="Text in the target or the detail.")
@click.option("--team")
@click.option("--actor", metavar="USER")
@click.option("--action", help="Its start, such as run or team.set_role.")
@click.option("--since", metavar="YYYY-MM-DD")
@click.option("--until", metavar="YYYY-MM-DD")
@limit_option
def audit(limit: int, **query: Any) -> None:
    """Print the audit trail, newest first."""
    rows = list(itertools.islice(connect().rows("audit/", **query), limit))
    lines = [
        [
            r["at"][:19],
            r["actor"],
            r["action"],
            r["team"],
            " ".join(f"{r['target']} {r['detail']}"[:200].split()),
        ]
        for r in rows
    ]
    answer(rows, table(["WHEN", "WHO", "ACTION", "TEAM", "WHAT"], lines))
