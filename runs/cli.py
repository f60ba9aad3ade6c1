"""Commands for any run."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from portal.cli.client import Client, connect
from portal.cli.output import answer, command, confirmed, notice, plain, preview_text, table, wants_json
from portal.cli.saving import new_folder, output_option, save_new
from portal.errors import ERROR_TYPES
from portal.text import cost_text

ACTIVE = ("queued", "running")
LATER_PURPOSES = ("repeat", "hold-out", "re-score")

Document = dict[str, Any]

run_argument = click.argument("run_id", metavar="RUN", type=click.IntRange(1, 10**17))
yes_option = click.option(
    "--yes", "-y", is_flag=True, help="Answer yes if the backend asks for confirmation."
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show the cost and the changes, and do nothing."
)


@command()
@run_argument
def status(run_id: int) -> None:
    """Show where a run stands."""
    show_run(connect().get(f"runs/{run_id}/"))


@command()
@run_argument
def watch(run_id: int) -> None:
    """Follow a run until it ends. Ctrl-C leaves it running."""
    client = connect(needs_workers=True)
    follow(client, client.get(f"runs/{run_id}/"))


@command()
@run_argument
@click.option("--follow", "-f", "following", is_flag=True, help="Keep printing until the run ends.")
def logs(run_id: int, following: bool) -> None:
    """Print a run's log."""
    client = connect()
    events: list[Document] = []
    while True:
        active = following and client.get(f"runs/{run_id}/")["state"] in ACTIVE
        for event in client.rows(f"runs/{run_id}/events/", after=events[-1]["id"] if events else None):
            events.append(event)
            if not wants_json():
                click.echo(plain(f"{event['at'][:19]} {event['level']:7} {event['message']}"))
        if not active:
            break
        time.sleep(1)
    if wants_json():
        answer(events, "")


@command()
@run_argument
@click.argument("number", type=click.IntRange(0, 10**9))
def show(run_id: int, number: int) -> None:
    """Print one candidate: its code, diff, prompt, reply and evaluator output."""
    candidate = connect().get(f"runs/{run_id}/candidates/{number}/")
    call = candidate["call"] or {}
    first = [it for it in candidate["evaluations"] if it["purpose"] not in LATER_PURPOSES]
    later = [
        [
            it["purpose"],
            it["score"] if it["valid"] else "invalid",
            it["note"] if it["purpose"] == "re-score" else "",
        ]
        for it in candidate["evaluations"]
        if it["purpose"] in LATER_PURPOSES
    ]
    sections = [
        (f"Candidate {number}", f"Score {candidate['score']}" if candidate["valid"] else candidate["error"]),
        (
            f"Flagged {candidate['flag']}",
            candidate["flag"] and (candidate["objection"] or "It is not ranked."),
        ),
        ("Evaluated again", table(["AS", "SCORE", "NOTE"], later) if later else ""),
        *candidate["files"].items(),
        ("Changes to its parent", candidate["diff"]),
        ("Prompt", call.get("prompt")),
        ("Reply", call.get("reply")),
        *[("Evaluator output", evaluation["output"]) for evaluation in first],
    ]
    answer(candidate, "\n\n".join(f"== {title}\n{text.rstrip()}" for title, text in sections if text))


@command()
@run_argument
@click.option("--rank", type=int, help="The program in this place. The default, 1, is the best.")
@click.option("--top", type=int, help="The best N programs.")
@output_option
def results(run_id: int, rank: int | None, top: int | None, output: Path) -> None:
    """Download the best programs."""
    found = connect().get(f"runs/{run_id}/results/", rank=rank, top=top)
    for result in found:
        folder, files = output, result.pop("files")
        if len(files) > 1:  # they refer to each other by name, so it is their folder that gets a new one
            folder = new_folder(output, next(iter(files)).partition("/")[0])
            files = {name.partition("/")[2]: text for name, text in files.items()}
        result["paths"] = [str(save_new(folder, name, [text.encode()])) for name, text in files.items()]
    answer(
        found,
        table(["RANK", "SCORE", "SAVED AS"], [[r["rank"], r["score"], " ".join(r["paths"])] for r in found]),
    )


def action_command(name: str, summary: str, *, needs_workers: bool = False) -> click.Command:
    """A command for a backend's action. Options added to it are sent as the action's fields."""

    @command(name)
    @run_argument
    @yes_option
    @dry_run_option
    def act(run_id: int, yes: bool, dry_run: bool, **fields: Any) -> None:
        take_action(run_id, name, fields, yes=yes, dry_run=dry_run, needs_workers=needs_workers)

    act.help = summary
    return act


def take_action(
    run_id: int, name: str, fields: Document, *, yes: bool, dry_run: bool, needs_workers: bool
) -> None:
    client, path = connect(needs_workers=needs_workers and not dry_run), f"runs/{run_id}/actions/{name}/"
    if dry_run:
        preview = client.post(path, dry_run=True, **fields)
        return answer(preview, preview_text(preview) or "Nothing stands in the way.")
    return show_run(confirmed(lambda agreed: client.post(path, confirm=agreed, **fields), yes=yes))


pause = action_command("pause", "Pause a run.")
resume = action_command("resume", "Resume a paused or failed run.", needs_workers=True)
cancel = action_command("cancel", "End a run early, keeping what it found.")


def show_run(run: Document) -> None:
    left, tokens = run["seconds_left"], run["prompt_tokens"]
    holder = "" if run["best_number"] is None else f" (candidate {run['best_number']})"
    rows = {
        "State": run["state"] + (f" ({run['backend_status']})" if run["backend_status"] else ""),
        "Error": run["error"],
        "Candidates": f"{count_text(run)}, {run['valid_count']:,} valid",
        "Time left": left is not None and f"about {left:,.0f} s",
        "Best score": "none" if run["best_score"] is None else f"{run['best_score']}{holder}",
        "Tokens": tokens is not None and f"{tokens:,} in, {run['completion_tokens'] or 0:,} out",
        "Cost": run["call_count"] and cost_text(run["cost"], run["unpriced_calls"]),
        **run["facts"],
        "Tags": ", ".join(run["tags"]),
        "Note": " ".join(run["note"].split()),
        "Page": run["url"],
    }
    for text in run["notices"]:
        notice(f"Warning: {text}")
    answer(run, table([f"Run {run['id']}", run["name"]], [row for row in rows.items() if row[1]]))


def follow(client: Client, run: Document, until: Callable[[Document], bool] = lambda run: False) -> None:
    """Show progress and warnings until the run stops or `until` holds, then answer with the run."""
    conclude(wait(client, run, until))


def wait(client: Client, run: Document, until: Callable[[Document], bool] = lambda run: False) -> Document:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = [
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    ]
    console = Console(stderr=True)
    last_event = None
    try:
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
            bar = progress.add_task("")
            while True:
                for event in client.rows(f"runs/{run['id']}/events/", after=last_event):
                    last_event = event["id"]
                    if event["level"] == "warning":
                        console.out(plain(f"Warning: {event['message']}"), highlight=False)
                if run["state"] not in ACTIVE or until(run):
                    break
                label = run["state"] if run["best_score"] is None else f"best {run['best_score']:.8g}"
                label = plain(f"{run['headline']} {label}".strip())
                progress.update(bar, description=label, completed=run["candidates"], total=run["planned"])
                time.sleep(0.4)
                run = client.get(f"runs/{run['id']}/")
    except KeyboardInterrupt:
        notice(f"The run goes on. `skerry watch {run['id']}` follows it again.")
    return run


def conclude(run: Document) -> None:
    if run["state"] == "failed":
        raise ERROR_TYPES[run["error_type"] or "API_ERROR"](
            f"Run {run['id']} failed. {run['error']}", run=run["id"]
        )
    show_run(run)


def count_text(run: Document) -> str:
    return f"{run['candidates']:,}" + (f" of {run['planned']:,}" if run["planned"] else "")
