import os

import click

from portal.cli.client import connect
from portal.cli.output import answer, can_ask, command, table
from runs.cli import run_argument, take_action


@command()
def fleet() -> None:
    """Show the workers, their queues, and the evaluations that are running or waiting."""
    now = connect().get("fleet/")
    workers = [
        [w["host"], w["pid"], ",".join(w["queues"]), ",".join(w["labels"]), w["slots"]]
        for w in now["workers"]
    ]
    evaluations = [[e["name"], e["running"], e["waiting"]] for e in now["evaluations"]]
    parts = [
        now["warning"],
        workers and table(["HOST", "PROCESS", "QUEUES", "LABELS", "SLOTS"], workers),
        table(["QUEUE", "WORKERS", "LOAD"], [[q["name"], q["listeners"], q["load"]] for q in now["queues"]]),
        evaluations and table(["EVALUATING", "RUNNING", "WAITING"], evaluations),
    ]
    answer(now, "\n\n".join(str(part) for part in parts if part))


@command()
def sandbox() -> None:
    """Show which protections are in force on each machine that evaluates."""
    machines = list(connect().rows("machines/"))
    rows = [
        [machine["host"], protection["name"], "yes" if protection["in_force"] else "NO", protection["detail"]]
        for machine in machines
        for protection in machine["protections"]
    ]
    text = table(["MACHINE", "PROTECTION", "IN FORCE", "DETAIL"], rows)
    answer(machines, text if rows else "No worker has started yet. Run `skerry serve`.")


@command()
@run_argument
def replace_key(run_id: int) -> None:
    """Resume a run whose private key was refused, with the key in OPENAI_API_KEY."""
    key = os.environ.get("OPENAI_API_KEY")
    if not key and can_ask():
        key = click.prompt("Key", hide_input=True, err=True)
    take_action(run_id, "replace-key", {"api_key": key}, yes=False, dry_run=False, needs_workers=True)
