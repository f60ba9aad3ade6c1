import time
from pathlib import Path
from typing import Any

import click

from experiments.cli import FleetLaunch, folder_options, launch_options, upload
from fleet.money.cli import CAP_OPTIONS
from portal.cli.client import connect
from portal.cli.output import answer, command, confirmed, notice, preview_text, table
from portal.text import cost_text
from runs.cli import ACTIVE, Document


@command()
@folder_options
@click.option("--name", help="The group's name.")
@click.option(
    "--model", "models", multiple=True, required=True, metavar="NAME", help="Each gets runs of its own."
)
@click.option("--seeds", type=int, metavar="N", help="Runs for each model. Default: 3.")
@launch_options
def group(
    folder: Path,
    config: str | None,
    team: str | None,
    experiment: str | None,
    no_wait: bool,
    yes: bool,
    **options: Any,
) -> None:
    """Run FOLDER several times with each model, and compare their spread. Ctrl-C leaves the runs going."""
    FleetLaunch.add_own_key(options)
    client, version = upload(folder, config, team, experiment, needs_workers=not options["dry_run"])
    options |= {"experiment": version["experiment"], "version": version["number"]}
    found = confirmed(lambda agreed: client.post("groups/", confirm=agreed, **options), yes=yes)
    if options["dry_run"]:
        return answer(found, f"Dry run\n{preview_text(found)}")
    notice(f"Group {found['id']}: {found['url']}")
    try:
        while not no_wait and any(run["state"] in ACTIVE for each in found["models"] for run in each["runs"]):
            time.sleep(1)
            found = client.get(f"groups/{found['id']}/")
    except KeyboardInterrupt:
        notice(f"The runs go on. `skerry groups {found['id']}` shows where they stand.")
    return _show(found)


group.params += CAP_OPTIONS


@command()
@click.argument("group_id", metavar="[GROUP]", required=False, type=click.IntRange(1, 10**17))
def groups(group_id: int | None) -> None:
    """List groups of runs, or show one group's spread."""
    if group_id:
        return _show(connect().get(f"groups/{group_id}/"))
    rows = list(connect().rows("groups/"))
    return answer(rows, table(["GROUP", "NAME", "PAGE"], [[it["id"], it["name"], it["url"]] for it in rows]))


def _show(group: Document) -> None:
    figures = ("median", "mean", "deviation", "lowest", "highest")
    rows = [
        [
            each["model"],
            f"{each['completed']} of {len(each['runs'])}",
            *(None if each[name] is None else f"{each[name]:.8g}" for name in figures),
            cost_text(each["cost"], each["unpriced_calls"]),
        ]
        for each in group["models"]
    ]
    answer(group, table(["MODEL", "COMPLETED", *map(str.upper, figures), "COST"], rows))
