"""Commands that explain and compare runs."""

from collections.abc import Sequence

import click

from portal.cli.client import connect
from portal.cli.output import answer, command, notice, table
from portal.text import cost_text
from runs.cli import Document, run_argument


def _cost(row: Document) -> str:
    return cost_text(row["cost"], row["unpriced_calls"])


def standings_table(rows: Sequence[Document], warnings: Sequence[str]) -> str:
    for warning in warnings:
        notice(warning)
    names = ("id", "name", "backend", "state", "evaluator", "best_score", "candidates", "call_count")
    header = ["RUN", "NAME", "BACKEND", "STATE", "EVALUATOR", "BEST", "CANDIDATES", "CALLS", "COST"]
    return table(header, [[*(row[name] for name in names), _cost(row)] for row in rows])


@command()
@click.argument("run_ids", metavar="RUN...", nargs=-1, required=True, type=click.IntRange(1, 10**17))
def compare(run_ids: tuple[int, ...]) -> None:
    """Compare runs, and show how the first two differ in setup and in their winners."""
    found = connect().get("compare/", runs=",".join(map(str, run_ids)))
    sections = [standings_table(found["runs"], found["warnings"])]
    if pair := found["pair"]:
        diffs = [*((text["title"], text["diff"]) for text in pair["texts"]), ("Winner", pair["winners_diff"])]
        for title, diff in diffs:
            shown = "Not known for both." if diff is None else diff.rstrip() or "The same."
            sections.append(f"== {title}, from run {pair['a']} to run {pair['b']}\n{shown}")
    answer(found, "\n\n".join(sections))


@command()
@run_argument
def analyse(run_id: int) -> None:
    """Show a run's yield and cost by model, kind of edit and island, and its failures by cause."""
    client = connect()
    yields, failures = client.get(f"runs/{run_id}/yields/"), client.get(f"runs/{run_id}/failures/")
    if yields["covered"] < client.get(f"runs/{run_id}/")["candidates"]:
        notice(f"This is of the first {yields['covered']:,} candidates.")
    islands = [island["tally"] for island in yields["islands"]]
    names = ("candidates", "valid", "improved", "records", "best_score")
    sections = [
        table(
            [title, "CANDIDATES", "VALID", "BEAT PARENT", "RECORDS", "BEST", "COST"],
            [[row["name"] or "not recorded", *(row[name] for name in names), _cost(row)] for row in rows],
        )
        for title, rows in (("MODEL", yields["by_model"]), ("EDIT", yields["by_edit"]), ("ISLAND", islands))
        if rows
    ]
    causes = [[cause["count"], cause["first"], cause["cause"]] for cause in failures["causes"]]
    sections.append(table(["FAILED", "FIRST", "CAUSE"], causes) if causes else "No candidate has failed.")
    answer({"yields": yields, "failures": failures}, "\n\n".join(sections))
