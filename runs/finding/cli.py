"""Commands that find runs and candidates, and that mark them."""

import itertools
from collections.abc import Callable
from typing import Any

import click

from portal.cli.client import connect, given
from portal.cli.output import answer, command, table
from portal.cli.teams import limit_option
from runs.cli import Document, count_text, run_argument

Command = Callable[..., None]


def _options(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(function: Command) -> Command:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


_tag = click.option("--tag", metavar="TAGS", help="Only those with all these tags, separated by commas.")
_starred = click.option("--starred", is_flag=True, default=None)
run_filters = _options(
    click.option("--search", "q", help="Words in the name, notes or tags."),
    click.option("--state", help="Only runs in this state."),
    click.option("--backend", help="Only runs on this backend."),
    click.option("--team"),
    click.option("--by", "created_by", metavar="USER"),
    click.option("--since", metavar="YYYY-MM-DD"),
    click.option("--until", metavar="YYYY-MM-DD"),
    _tag,
    _starred,
    click.option("--archived", type=click.Choice(["false", "true", "any"]), help="Default: false."),
    click.option("--sort", "ordering", help="Such as name, -best_score, -candidates or -cost. Default: -id."),
)
candidate_filters = _options(
    click.option("--search", "q", help="Words, or their starts, in the text, error, note or tags."),
    click.option("--valid/--invalid", default=None),
    click.option("--min-score", type=float),
    click.option("--max-score", type=float),
    click.option("--island", type=int),
    click.option("--generation", type=int),
    click.option("--origin", help="What proposed it: a model, or seed."),
    click.option("--edit", help="diff, rewrite, crossover or repair."),
    click.option("--records", is_flag=True, default=None, help="Only those that beat all before them."),
    click.option("--flagged", is_flag=True, default=None, help="Only those that are set aside."),
    _tag,
    _starred,
    click.option("--sort", "ordering", help="number (the default), -number, -score or score."),
)


def _line(text: str, length: int) -> str:
    return " ".join(text[:length].split()) + "…" * (len(text) > length)


def _marks(row: Document) -> str:
    return " ".join(["★"] * row["starred"] + row["tags"])


@command("list")
@run_filters
@limit_option
def list_runs(limit: int, **query: Any) -> None:
    """List runs, newest first."""
    runs = list(itertools.islice(connect().rows("runs/", **query), limit))
    rows = [
        [r["id"], _line(r["name"], 80), r["backend"], r["state"], count_text(r), r["best_score"], _marks(r)]
        for r in runs
    ]
    answer(runs, table(["RUN", "NAME", "BACKEND", "STATE", "CANDIDATES", "BEST", "TAGS"], rows))


@command()
@run_argument
@candidate_filters
@limit_option
def candidates(run_id: int, limit: int, **query: Any) -> None:
    """List a run's candidates."""
    client = connect()
    found: list[Document] = []
    while len(found) < limit:
        after = found[-1]["number"] if found else None
        page = client.get(f"runs/{run_id}/candidates/", limit=limit - len(found), after=after, **query)
        found += page["results"]
        if not page["next"]:
            break
    rows = [
        [
            c["number"],
            c["score"],
            c["island"],
            _line(c["origin"], 40),
            _marks(c),
            _line(c["note"] or c["error"], 60),
        ]
        for c in found
    ]
    answer(found, table(["NUMBER", "SCORE", "ISLAND", "FROM", "TAGS", "NOTE"], rows))


@command()
@run_argument
@click.argument("number", type=click.IntRange(0, 10**9), required=False)
@click.option("--text", "note", help="Replaces the note. An empty one removes it.")
@click.option("--star/--unstar", "starred", default=None)
@click.option("--tag", "add_tags", multiple=True, help="A tag to add. Repeat it for several.")
@click.option("--untag", "remove_tags", multiple=True, help="A tag to take away.")
def note(run_id: int, number: int | None, add_tags: Any, remove_tags: Any, **fields: Any) -> None:
    """Show or change the note, star and tags of a run, or of its candidate NUMBER."""
    path = f"runs/{run_id}/" + ("" if number is None else f"candidates/{number}/")
    changes = given({**fields, "add_tags": add_tags or None, "remove_tags": remove_tags or None})
    row = connect().call("PATCH", path, json=changes) if changes else connect().get(path)
    answer(row, f"{_marks(row)}\n{row['note']}".strip() or "No note, star or tag.")
