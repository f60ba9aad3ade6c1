from functools import partial

import click

from portal.cli.client import connect
from portal.cli.output import answer, command, confirmed, preview_text
from runs.cli import dry_run_option, run_argument, yes_option


@command()
@click.argument("run_ids", metavar="RUN...", nargs=-1, required=True, type=click.IntRange(1, 10**17))
@click.option("--undo", is_flag=True, help="Put them back on the list.")
def archive(run_ids: tuple[int, ...], undo: bool) -> None:
    """Take runs off the list, keeping all that they hold."""
    client = connect()
    runs = [client.call("PATCH", f"runs/{pk}/", json={"archived": not undo}) for pk in run_ids]
    answer(runs, "\n".join(f"Run {pk} is {'back on the list' if undo else 'archived'}." for pk in run_ids))


@command()
@run_argument
@yes_option
@dry_run_option
def delete(run_id: int, yes: bool, dry_run: bool) -> None:
    """Delete a run from Skerry for good. Nothing is deleted on a cloud or in an imported folder."""
    send = partial(connect().call, "DELETE", f"runs/{run_id}/")
    if dry_run:
        preview = send(params={"dry_run": True})
        return answer(preview, preview_text(preview))
    confirmed(lambda agreed: send(params={"confirm": agreed}), yes=yes)
    return answer(
        {"id": run_id}, f"Run {run_id} is deleted. A running portal frees its space in the background."
    )
